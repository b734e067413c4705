// Each series that the run read, as a plot with its change point and the deploys.

import { about } from "./api.js";
import { empty, fill, h, notice, onChange, svg } from "./dom.js";
import { eventLink } from "./inspector.js";
import { clock, duration, shorten, spaced } from "./words.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 170, 54, 12, 24, 22];
const seconds = (moment) => new Date(moment) / 1000;
const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3, notation: Math.abs(value) >= 1e5 ? "compact" : "standard" });

function amount(value, unit) {
  if (unit === "seconds") return value && value < 0.01 ? `${figure(value * 1000)} ms` : duration(value);
  if (unit === "ratio") return `${figure(value * 100)}%`;
  if (unit !== "bytes") return `${figure(value)}${unit === "per second" ? "/s" : ""}`;
  const power = Math.min(4, Math.floor(Math.log10(Math.abs(value) || 1) / 3));
  return `${figure(value / 1000 ** Math.max(0, power))} ${["B", "kB", "MB", "GB", "TB"][Math.max(0, power)]}`;
}

/** Round values from 0, or from below the lowest, to past the highest. */
function ticks(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = (high - low || 1) / 3;
  const size = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  const from = Math.floor(low / size);
  return Array.from({ length: Math.max(1, Math.ceil(high / size) - from) + 1 }, (_, n) => (from + n) * size);
}

function verdict({ trend, unit }) {
  if (trend.leak) return `Grows by ${amount(trend.leak.per_second * 60, unit)} a minute`;
  if (trend.change) return `${amount(trend.change.before, unit)} → ${amount(trend.change.after, unit)}`;
  return "No change point";
}

function plot(series, deploys) {
  const { points, trend, unit } = series;
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const levels = ticks(points.map(([, value]) => value));
  const x = (time) => LEFT + ((time - start) / (end - start || 1)) * (WIDTH - LEFT - RIGHT);
  const y = (value) => HEIGHT - BOTTOM - ((value - levels[0]) / (levels.at(-1) - levels[0])) * (HEIGHT - TOP - BOTTOM);
  const moment = (time) => clock(time * 1000, end - start > 86400 ? { month: "short", day: "numeric" } : { timeStyle: end - start < 900 ? "medium" : "short" });
  const text = (left, top, anchor, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const marker = (kind, time, words, anchor, tip) => time >= start && time <= end && svg("g", { class: kind },
    svg("title", {}, `${tip} at ${moment(time)}`),
    svg("path", { d: `M${x(time)} ${TOP - 16}V${HEIGHT - BOTTOM}` }),
    words && text(x(time) + (anchor === "end" ? -5 : 5), TOP - 8, anchor, words));
  const within = deploys.filter((deploy) => seconds(deploy.at) >= start && seconds(deploy.at) <= end);
  const changed = trend.leak?.since ?? trend.change?.at;
  const path = points.map(([time, value], n) => `${n ? "L" : "M"}${x(time).toFixed(1)} ${y(value).toFixed(1)}`).join("");
  const nearest = within.findLast((deploy) => !changed || seconds(deploy.at) <= seconds(changed)) ?? within[0];
  const side = nearest && changed && seconds(nearest.at) > seconds(changed) ? ["start", "end"] : ["end", "start"];
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "plot", role: "img", "aria-label": `${series.metric}: ${verdict(series)}` },
    levels.map((level) => [svg("path", { class: "grid", d: `M${LEFT} ${y(level)}H${WIDTH - RIGHT}` }), text(LEFT - 8, y(level) + 3.5, "end", level ? amount(level, unit) : "0")]),
    text(LEFT, HEIGHT - 5, "start", moment(start)), text(WIDTH - RIGHT, HEIGHT - 5, "end", moment(end)),
    svg("path", { class: "area", d: `${path}V${y(0)}H${LEFT}z` }), svg("path", { class: "curve", d: path }),
    within.map((deploy) => marker("deploy", seconds(deploy.at), deploy === nearest && "deploy", side[0], deploy.label)),
    changed && marker("change", seconds(changed), trend.leak ? "growth" : "change", side[1], "Change point"));
}

export function metricsView({ id, journal }) {
  const element = h(".view");

  const draw = onChange(async () => {
    const { plots, deploys, error } = await about(id, "metrics").catch((failure) => ({ error: failure }));
    if (error) return fill(element, notice("bad", error.message));
    const shown = deploys.filter(({ at }) => plots.some(({ series }) => seconds(at) >= series.points[0][0] && seconds(at) <= series.points.at(-1)[0]));
    fill(element,
      !plots.length && h(".card", empty("skip", "No metrics", "This run has read no series with samples in it.")),
      shown.length > 0 && h("ul.deploys", shown.slice(-5).map((deploy) => h("li", h("span.tag", "Deploy"), h("span.muted", clock(deploy.at)), shorten(deploy.label, 120)))),
      h(".plots", plots.map(({ event, series }) => h("figure.card",
        h("figcaption",
          h("", h("strong", spaced(series.metric)), h("span.muted", Object.values(series.labels).join(" "))),
          h(series.trend.change || series.trend.leak ? "span.badge.warn" : "span.muted", verdict(series)), eventLink(journal, event)),
        plot(series, deploys)))));
  });

  const update = () => draw(journal.giving("series").length, journal.giving("commits").length, journal.latest("surveyed"));
  return { element, update, applies: () => journal.giving("series").length > 0 };
}
