// Below the thread: what the run is asking, and the box to answer or add to it.

import { post } from "./api.js";
import { action, fill, h, icon, onChange, prose } from "./dom.js";
import { approvalParts } from "./words.js";

const TITLES = { approval: "Approve this?", question: "The run has a question", pause: "Paused between rounds" };

function placeholder(run) {
  if (run.question?.kind === "question") return "Your answer";
  if (run.has_rounds) return "Add evidence for the panel";
  return run.model === "none" && !run.tokens ? "Add a note" : "Ask a follow-up, or add evidence";
}

export function composer(id) {
  const question = h(".asking", { role: "alert" });
  const queued = h("ul.queued");
  const box = h("textarea", { rows: 1, "aria-label": "Message", maxlength: 50_000, onkeydown });
  const send = action(".primary.send", icon("send"), say, { "aria-label": "Send" });

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send.click();
  }

  async function say() {
    const text = box.value;
    if (!text.trim()) return;
    await post(`runs/${id}/comment`, { text });
    if (box.value === text) box.value = "";
  }

  function card({ id: asked, kind, text }) {
    const decide = (approve) => () => post(`runs/${id}/approval`, { question: asked, approve });
    const buttons = kind === "approval"
      ? [action("", "Refuse", decide(false)), action(".primary", "Approve", decide(true))]
      : action("", kind === "pause" ? "Go on" : "Skip", () => post(`runs/${id}/comment`, { text: "" }));
    const words = kind === "approval" ? h(".asked", { tabindex: 0 }, approvalParts(text).map(part)) : h("p", prose(text.replace(/:$/, ".")));
    return h(".question", h("h3", icon(kind === "pause" ? "pause" : "ask"), TITLES[kind]), words, h(".buttons", buttons));
  }

  let run;
  const ask = onChange(() => fill(question, run.question && card(run.question)));
  const queue = onChange(() => fill(queued, run.queued.map((text) => h("li", h("span.tag", "Queued"), text))));

  function update(state) {
    run = state;
    ask(run.question?.id);
    queue(run.queued.join("\n"));
    box.placeholder = placeholder(run);
  }

  return { question, element: h(".composer", queued, h(".box", box, send)), update };
}

/** Each word is kept whole where it fits, since `--force` that breaks after its dashes reads as `-- force`. */
function part({ exact, text }) {
  return exact ? h("pre", text.split(/(\s+)/).map((word, n) => (n % 2 ? word : h("span", word)))) : h("p", text);
}
