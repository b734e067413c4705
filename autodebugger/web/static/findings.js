// What the run has found: the cause, how it leads to the symptom, what to do, and the suspects.

import { activityPart, standingActivity } from "./activity.js";
import { bisection, commitLine } from "./describe.js";
import { empty, fill, h, icon, onChange, prose, section } from "./dom.js";
import { standingVerdict } from "./fix.js";
import { eventLink } from "./inspector.js";
import { chainList, diffView, highlight, placeLink } from "./source.js";
import { clock, counted, isWorking, percent } from "./words.js";

const SUSPECTS = 8;
const CHANGES = ["bisected", "compared", "repeated", "history"];
const REMEDIES = { immediate: "Now", lasting: "For good", risk: "Risk", prevention: "Prevention", open_questions: "Still open" };

export const meter = (share) => h("span.meter", { "aria-hidden": "true" }, h("span", { style: { width: percent(Math.min(1, share)) } }));

function causePart(page, event) {
  const cause = event.payload;
  return h("section.card.cause",
    h(".eyebrow", h("h2", "Root cause"), cause.file && placeLink(page, cause),
      h("span.confidence", meter(cause.confidence), `${percent(cause.confidence)} confidence`), eventLink(page.journal, event.id)),
    h(cause.summary.length > 200 ? "p" : "p.summary", prose(cause.summary)),
    cause.model_words && h("p.muted", "In the model's words, which no check covers: ", prose(cause.model_words)));
}

function chainPart(page, cause) {
  return [
    cause.chain?.length > 0 && section("From the cause to the symptom", chainList(page, cause.chain)),
    cause.steps?.length > 0 && section("How it leads to the symptom", h("ol.chain", cause.steps.map((step) => h("li", h("p", prose(step)))))),
  ];
}

function noCause({ run, journal }) {
  const reproduction = journal.latest("reproduction")?.payload;
  if (isWorking(run)) return empty("busy", "Investigating", "The cause appears here once a check has confirmed it.");
  if (reproduction?.status === "not_reproduced") return empty("skip", "The symptom did not show", prose(reproduction.detail));
  const stuck = journal.latest("stuck")?.payload;
  return empty("ask", "No cause was confirmed", prose(stuck ? `${stuck.detail} ${stuck.advice}` : "The thread shows how far the run got."));
}

function fixPart(page, { payload: verdict }) {
  const passed = verdict.checks.filter((check) => check.result === "passed").length;
  const review = h("a.more", { href: `#/runs/${page.id}/fix` }, `${passed} of ${counted(verdict.checks.length, "check")} passed`, icon("next"));
  return section([verdict.outcome === "fixed" ? "The fix" : "The proposed fix", review], diffView(verdict.diff));
}

function remedyPart(remedy) {
  const rows = Object.entries(REMEDIES).filter(([name]) => remedy[name]?.length);
  return rows.length > 0 && section("What to do",
    h("dl.card.remedy", rows.map(([name, label]) => h("", h("dt", label), h("dd", [remedy[name]].flat().map((text) => h("p", prose(text))))))));
}

/** Sentences that each cite the tool result which shows them. */
function citedPart({ journal }, title, items = []) {
  return items.length > 0 && section(title, h("ol.card.cited", items.map((item) =>
    h("li.line", item.time && h("span.muted.clock", clock(item.time)), item.source && h("span.tag", item.source), h(".text", prose(item.text)), eventLink(journal, item.evidence)))));
}

/** The events of `--bisect`, `--against` and `--repeat`, and the history that every run has. */
function changesPart(page, [bisected, compared, repeated, history]) {
  const said = (event, source, texts) => (event ? texts(event.payload).map((text) => ({ source, text, evidence: event.id })) : []);
  const difference = (each) => `The ${each.kind} \`${each.name}\` is \`${each.failing}\` here, and \`${each.working}\` where it works.`;
  return citedPart(page, "What changed", [
    ...said(bisected, "bisect", (p) => [bisection(p)]),
    ...said(compared, "against", (p) => [p.detail, ...p.differences.map(difference)].filter(Boolean)),
    ...said(repeated, "repeat", (p) => [p.detail]),
    ...said(history, "earlier", (p) => p.earlier.slice(-3).map((run) => `Run ${run.run} saw the same failure.`)),
    ...said(history, "commit", (p) => p.commits.map((commit) => `${commitLine(commit)}. ${commit.why}`)),
  ]);
}

function suspectsPart(page, suspects) {
  return section("Suspects", h("ol.card.suspects", suspects.slice(0, SUSPECTS).map((suspect) => h("li",
    h("span.score", { title: "Score" }, meter(suspect.score), suspect.score.toFixed(2)),
    h("", h(".did", placeLink(page, suspect), h("code.code", highlight([suspect.source]))),
      h("p.muted", prose(suspect.reasons.join("; "))))))));
}

export function findingsView(page) {
  const element = h(".view");
  const draw = onChange((cause, verdict, remedy, ranking, activity, explained, surveyed, ...changes) => fill(element,
    cause ? causePart(page, cause) : h(".card", noCause(page)),
    verdict && fixPart(page, verdict),
    cause && chainPart(page, cause.payload),
    activity && activityPart(page, activity.payload),
    citedPart(page, "Evidence", explained?.payload.evidence),
    remedy && remedyPart(remedy.payload),
    citedPart(page, "Timeline", surveyed?.payload.timeline),
    changesPart(page, changes),
    ranking?.payload.suspects.length > 0 && suspectsPart(page, ranking.payload.suspects)));
  const { latest } = page.journal;
  const update = () => draw(latest("root_cause"), standingVerdict(page), latest("remedy"), latest("ranking"), standingActivity(page.journal), latest("incident_explained"), latest("surveyed"), ...CHANGES.map((type) => latest(type)), isWorking(page.run));
  return { element, update };
}
