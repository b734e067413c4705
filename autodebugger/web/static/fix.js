// The patch, the verifier's checks, and the button that commits it.

import { exported, post } from "./api.js";
import { action, empty, fill, fold, h, icon, notice, onChange, prose, section } from "./dom.js";
import { eventLink } from "./inspector.js";
import { diffView } from "./source.js";
import { badge, isWorking, spaced } from "./words.js";

/** The verdict on the patch that the server names as the best. */
export const standingVerdict = ({ journal, run }) => journal.all("verdict").findLast((event) => event.payload.patch === run.patch);

function checkList(checks) {
  return h("ol.card.checks", checks.map((check) => h("li", badge(check.result), h("strong", spaced(check.name)), h("p", prose(check.detail)))));
}

function delivery({ id, run }, commit) {
  if (commit) return notice("good", prose(`Committed as \`${commit.commit.slice(0, 7)}\` on the branch \`${commit.branch}\`.`));
  if (exported) return null;
  const ready = run.status === "finished";
  const why = isWorking(run) ? "It can be committed when the run has finished." : "Resume the run to commit it.";
  return h(".card.deliver",
    h("p", ready ? "The patch goes on a new branch. Your branch, index and working tree stay as they are." : why),
    action(".primary", [icon("commit"), "Commit"], () => post(`runs/${id}/commit`), { disabled: !ready }));
}

export function fixView(page) {
  const { journal } = page;
  const element = h(".view");

  const draw = onChange((event, commit) => {
    const verdict = event?.payload;
    const standing = new Map(journal.all("verdict").map(({ payload }) => [payload.patch, payload]));
    const rejected = [...standing.values()].filter((each) => each.outcome === "rejected");
    const none = isWorking(page.run)
      ? empty("busy", "No patch yet", "One appears here when the verifier has passed it.")
      : empty("commit", "No patch", "The verifier passed no patch in this run.");
    fill(element,
      verdict ? [
        verdict.outcome === "proposed" && notice("warn", "Proposed, not proved. ", prose(verdict.reason)),
        delivery(page, commit?.payload),
        section(["Patch ", h("code", verdict.patch), eventLink(journal, event.id)], diffView(verdict.diff)),
        section("What the verifier checked", checkList(verdict.checks)),
      ] : h(".card", none),
      rejected.length > 0 && section("Rejected patches", rejected.map((each) =>
        fold(".card.rejected", [h("code", each.patch), h("span", prose(each.reason))], () => [diffView(each.diff), checkList(each.checks)]))));
  });

  function update() {
    const commit = journal.all("committed").findLast((event) => event.payload.patch === page.run.patch);
    draw(standingVerdict(page), commit, journal.latest("verdict"), page.run.status);
  }

  return { element, update, applies: () => Boolean(page.run.url || journal.latest("verdict")) };
}
