// The list of runs, beside the ways to start one.

import { get } from "./api.js";
import { empty, fill, h, icon, notice, onChange, prose } from "./dom.js";
import { waysToStart } from "./start.js";
import { badge, cost, counted, duration, folderName, standing, when } from "./words.js";

const REFRESH_MS = 3000;

function row(run) {
  const where = run.command === "demo" ? "" : folderName(run.repo);
  return h("li", h("a.run-row", { href: `#/runs/${run.id}` },
    h("span.state", badge(standing(run))),
    h("span.what", h("strong", run.title), h("span.facts", [run.command, where, when(run.started)].map((x) => x && h("span", x)))),
    h("span.figure", duration(run.seconds)),
    h("span.figure.cost", cost(run))));
}

export function homePage(signal) {
  const search = h("input", { type: "search", placeholder: "Search runs", "aria-label": "Search runs", maxlength: 200, oninput: load });
  const list = h(".card.runs");
  const count = h("span.muted", { role: "status" });
  let asked = 0;

  const draw = onChange((json, query) => {
    const { runs, total, error } = JSON.parse(json);
    const focused = list.contains(document.activeElement) && document.activeElement.hash;
    fill(count, total > 0 && (total > runs.length ? `${runs.length} of ${total}` : counted(total, "run")));
    if (error) fill(list, notice("bad", prose(error)));
    else if (runs.length) fill(list, h("ul", runs.map(row)));
    else if (query) fill(list, empty("search", "No run matches", "Search by title, outcome, model, repo or id."));
    else fill(list, empty("logo", "No runs yet", prose("Start one here, or try a demo. Runs of `autodebugger debug` in this folder appear too.")));
    [...list.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
  });

  async function load() {
    const [mine, query] = [++asked, search.value.trim()];
    const answer = await get(`runs?q=${encodeURIComponent(query)}`, signal).catch((error) => ({ error: error.message }));
    if (mine === asked) draw(JSON.stringify(answer), query);
  }

  const timer = setInterval(() => document.hidden || load(), REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  load();
  const head = h(".list-head", h("h1", "Runs"), count, h("label.search", icon("search"), search));
  return { element: h(".home", h("section.list", head, list), waysToStart(signal)) };
}
