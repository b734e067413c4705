"""The report's sections on the protocol: what was supposed, tested, ruled out and left open."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from autodebugger.investigation.markdown import bullets, code, prose, table
from autodebugger.journal.events import Event
from autodebugger.journal.facts.protocol import Calibration, Reading, Remedy
from autodebugger.journal.findings import Findings
from autodebugger.journal.hypothesis_state import Examination
from autodebugger.journal.log import latest
from autodebugger.support.plaintext import counted, one_line

_SHOWN = 200
_UNCHECKED = " (the model's words, unchecked)"


def hypotheses(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    yield table(
        ("Id", "Statement", "State", "Probability", "Evidence"),
        (
            (prose(h.id), prose(h.statement), h.state, f"{h.probability:.2f}", prose(h.evidence))
            for h in found.hypotheses
        ),
    )
    order = {event.id: n for n, event in enumerate(events)}
    changes = [
        (tracked, n, change) for tracked in found.hypotheses for n, change in enumerate(tracked.log)
    ]
    yield table(
        ("After", "Id", "Became", "By", "Why"),
        (
            (
                f"{(change.at - found.began).total_seconds():.1f} s",
                prose(tracked.id),
                f"{change.state}, {change.probability:.2f}",
                prose(change.by),
                prose(change.why or ("" if n else f"Proposed, from {_ORIGINS[tracked.origin]}.")),
            )
            for tracked, n, change in sorted(changes, key=lambda each: order[each[2].event])
        ),
    )


_ORIGINS = {
    "evidence": "the evidence",
    "memory": "a similar run",
    "model": "the model's reasoning",
    "patch": "a patch",
}


def tests(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    for test in found.hypothesis_state.tests.values():
        plan, ran = test.plan, test.ran
        call = one_line(f"{plan.tool} {json.dumps(plan.arguments, ensure_ascii=False)}", _SHOWN)
        kind = " A minimal reproduction." if plan.reproduces else ""
        yield f"**{prose(plan.id)}.** {prose(plan.question)}{kind} {code(call)}"
        readings = {reading.hypothesis: reading for reading in test.readings}
        unread = prose(f"Not run. {ran.detail if ran else ''}")
        yield table(
            ("Of", "If true", "If false", "Result"),
            (
                (
                    prose(each.hypothesis),
                    code(str(each.if_true)),
                    code(str(each.if_false)),
                    _result(readings[each.hypothesis], test) if readings else unread,
                )
                for each in plan.predictions
            ),
        )


def _result(reading: Reading, test: Examination) -> str:
    seen = code(one_line(json.dumps(reading.seen, ensure_ascii=False), _SHOWN))
    where = f"in {prose(test.ran.result)}" if test.ran else ""
    saw = f"saw {seen} {where}." if reading.path else f"nothing there {where}."
    return f"**{reading.says}**: {saw} {prose(reading.note)}".strip()


def ruled_out(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    yield table(
        ("Id", "Hypothesis", "Ruled out by"),
        (
            (prose(tracked.id), prose(tracked.statement), prose(tracked.evidence))
            for tracked in found.hypothesis_state.in_state("rejected")
        ),
    )


def verification(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    """The reproduction is the test of any fix."""
    shown, steps = found.hypothesis_state.reproduction, []
    if shown:
        yield f"Minimal reproduction: **{shown.status}**. {prose(shown.detail)}"
    repro = (found.started.problem or {}).get("repro")
    if found.verdict:
        where = f"Check out {code(found.commit.branch)}" if found.commit else "Apply the patch"
        steps.append(f"{where}{', and restart the service' * bool(repro)}.")
    elif found.cause:
        steps.append("Mend the cause.")
    if steps and repro:
        request = code(f"{repro.get('method', 'GET')} {repro.get('path')}")
        steps.append(f"Send {request} again: it should give the right answer.")
    if test := _regression_test(found):
        steps.append(f"Run {code(test)}, which fails without the patch.")
    causes = found.cause.hypotheses if found.cause and not (repro or found.verdict) else ()
    for done in found.hypothesis_state.tests.values():
        if any(done.says(name) == "supports" for name in causes):
            steps.append(f"Repeat {prose(done.plan.id)}: {prose(done.plan.question)}")
    yield "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)) if steps[1:] else ""


def remedy(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    """The part of the fix that is in words."""
    said = latest(events, Remedy) or Remedy()
    now, lasting, risk = (
        prose(text) + _UNCHECKED * (said.by_model and bool(text))
        for text in (said.immediate, said.lasting, said.risk)
    )
    if verdict := found.verdict:
        lines = verdict.diff.splitlines()
        files = sum(line.startswith("+++ ") for line in lines)
        added, removed = (sum(line.startswith(mark) for line in lines) - files for mark in "+-")
        gaps = [prose(check.name) for check in verdict.checks if check.result != "passed"]
        level = "high" if verdict.outcome != "fixed" else "medium" if gaps or files > 1 else "low"
        size = f"It adds {counted(added, 'line')} and removes {removed} in {counted(files, 'file')}"
        unchecked = f"not checked: {', '.join(gaps)}" if gaps else "every check passed"
        risk = f"{level}. {size}; {unchecked}. {risk}".strip()
        now = now or "Apply the patch."
        lasting = lasting or (
            "Merge it with its regression test." if _regression_test(found) else ""
        )
    parts = {"Immediate": now, "Lasting": lasting, "Risk": risk}
    yield bullets(f"**{name}:** {text}" for name, text in parts.items() if text)


def prevention(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    said = latest(events, Remedy) or Remedy()
    lines = [prose(text) + _UNCHECKED * said.by_model for text in said.prevention]
    if test := _regression_test(found):
        lines.append(f"Keep {code(test)} in the tests that run on every change.")
    yield bullets(lines)


def open_questions(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    state, said = found.hypothesis_state, latest(events, Remedy) or Remedy()
    lines = [*said.open_questions]
    for tracked in state.live:
        lines.append(
            f"{tracked.id} is not ruled out, at {tracked.probability:.2f}. {tracked.statement}"
        )
    if confirmed := state.in_state("confirmed"):
        left = state.unexplained(confirmed)
        lines += (f"No confirmed cause accounts for this: {state.symptoms[name]}" for name in left)
    if found.verdict and found.verdict.reason:
        lines.append(f"Is the patch right? {found.verdict.reason}")
    yield bullets(map(prose, lines))


def post_mortem(found: Findings) -> list[str]:
    """Why a run that got stuck found no cause; nothing for any other."""
    state = found.hypothesis_state
    if found.cause or found.verdict or not state.stuck:
        return []
    tests = state.tests.values()
    says = Counter(reading.says for test in tests for reading in test.readings)
    lines = [f"{stuck.detail} {stuck.advice}" for stuck in state.stuck]
    if tests:
        results = ", ".join(f"{n} {word}" for word, n in sorted(says.items())) or "none"
        lines.append(f"{counted(len(tests), 'test')} had these readings: {results}.")
    if unrun := [test.plan.id for test in tests if not test.readings]:
        lines.append(f"These could not be run, so their evidence is missing: {', '.join(unrun)}.")
    tested = {reading.hypothesis for test in tests for reading in test.readings}
    if untested := [tracked.id for tracked in state.live if tracked.id not in tested]:
        lines.append(f"These were never tested: {', '.join(untested)}.")
    if found.reproduction and found.reproduction.status in ("failed", "skipped"):
        lines.append("No replica showed the symptom, so no experiment was possible.")
    return lines


def why_it_failed(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    yield bullets(map(prose, post_mortem(found)))


def agreement(done: Calibration) -> str:
    agreeing = sum(repeat.cause == done.cause for repeat in done.repeats)
    found = f"{agreeing} of {len(done.repeats)} repeats found {done.cause}"
    words = (
        f"{found if done.cause else 'No repeat found a cause'}. Agreement {done.agreement:.0%}, "
        f"mean confidence {done.mean:.2f}, spread {done.spread:.2f}."
    )
    if failed := sum(bool(repeat.error) for repeat in done.repeats):
        words += f" {counted(failed, 'repeat')} ended in an error."
    if tokens := sum(repeat.tokens for repeat in done.repeats):
        costs = [repeat.cost for repeat in done.repeats if repeat.cost is not None]
        price = f" and ${sum(costs):.4f}" if len(costs) == len(done.repeats) else ""
        words += f" The repeats took {tokens:,} tokens{price}, besides the run's own."
    return words


def calibration(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    if done := latest(events, Calibration):
        yield prose(agreement(done))
        yield table(
            ("Seed", "Outcome", "Cause", "Confidence", "Tokens"),
            (
                (
                    str(r.seed),
                    r.outcome,
                    f"{code(r.cause)} {prose(r.error)}".strip(),
                    f"{r.confidence:.2f}",
                    f"{r.tokens:,}",
                )
                for r in done.repeats
            ),
        )


def _regression_test(found: Findings) -> str:
    checks = found.verdict.checks if found.verdict else ()
    passed = (c for c in checks if c.name == "regression test" and c.result == "passed")
    return next((check.detail.partition(" fails before")[0] for check in passed), "")
