// One event in full, and the causal slice behind it.

import { describe } from "./describe.js";
import { fill, fold, h, icon, prose, section } from "./dom.js";
import { jsonTree } from "./tree.js";
import { clock, counted, shorten, spaced } from "./words.js";

const AT_ONCE = 100;

/** A small button that opens an event. */
export function eventLink(journal, id) {
  const onclick = (click) => {
    click.preventDefault();
    inspect(journal, journal.get(id));
  };
  return journal.get(id) && h("button.event-link", { onclick, title: "What this rests on", "aria-label": `Inspect ${id}` }, id);
}

function sliceList(events, direct, open) {
  const more = events.length > AT_ONCE && h("button.link", { onclick: () => more.replaceWith(...sliceList(events.slice(AT_ONCE), direct, open)) }, `${events.length - AT_ONCE} more`);
  const rows = events.slice(0, AT_ONCE).map((event) => {
    const { text, mark, tone } = describe(event);
    return h("li", h("button.slice-row", { onclick: () => open(event), "data-event": event.id },
      h(`span.tone.${tone}`, icon(mark)),
      h("span.text", prose(shorten(text, 180)), direct.has(event.id) && h("span.tag", direct.get(event.id))),
      h("span.id", `${event.agent_id} · ${event.id}`)));
  });
  return [h("ol.slice", rows), more].filter(Boolean);
}

export function inspect(journal, first) {
  const dialog = h("dialog.drawer", {
    "aria-label": "Event",
    onclose: () => dialog.remove(),
    onclick: (click) => click.target === dialog && dialog.close(),
  });
  const trail = [];

  function open(event) {
    trail.push(event);
    const slice = journal.slice(event);
    const { causal, ...payload } = event.payload;
    const direct = new Map(event.causal_parent_ids.map((id) => [id, "direct"]));
    for (const [port, reference] of Object.entries(causal?.ports ?? {})) direct.set(reference.split(".")[0], port);
    const back = () => open(trail.splice(-2)[0]);
    const close = h("button.quiet", { "aria-label": "Close", onclick: () => dialog.close() }, icon("no"));
    fill(dialog, h(".drawer-body",
      h("header",
        trail.length > 1 && h("button.quiet", { "aria-label": "Back", onclick: back }, icon("back")),
        h("", h("h2", spaced(event.event_type)), h("span.muted", `${event.id} · ${event.agent_id} · ${clock(event.timestamp)}`)),
        close),
      h("p.said", prose(shorten(describe(event).text, 600))),
      fold(".card.payload", "Everything it holds", () => jsonTree(payload), event.event_type === "tool_result"),
      section(slice.length ? `Rests on ${counted(slice.length, "event")}` : "Rests on no earlier event", sliceList(slice, direct, open))));
    close.focus();
  }

  open(first);
  document.body.append(dialog);
  addEventListener("hashchange", () => dialog.close(), { once: true });
  dialog.showModal();
}
