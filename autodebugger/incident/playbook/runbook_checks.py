"""The causes that runbooks name, each tested by the runbook's own checks."""

import time
from collections.abc import Iterator, Mapping, Sequence
from string import Template
from typing import Any

from autodebugger.incident.knowledge.runbooks import Runbook, RunbookCause, RunbookCheck
from autodebugger.incident.playbook.tester import STRONG, WEAK, HypothesisTester
from autodebugger.investigation.protocol.checks import validate
from autodebugger.journal.facts.protocol import Check, Prediction
from autodebugger.support.errors import InputError
from autodebugger.tools.registry import find_tool

_READING_PLUGINS = ("Logs", "Metrics", "Diagnostics", "Timeline")
"""A runbook is a document, and may come from anybody: its checks only ever read."""

_MOST = 8


def test_runbooks(
    tester: HypothesisTester, runbooks: Sequence[Runbook], values: Mapping[str, str], parent: str
) -> Iterator[tuple[str, Runbook, RunbookCause]]:
    """Yield each hypothesis that they confirm. `values` fill in `$onset` and its kin."""
    causes = [(state, cause) for state in runbooks for cause in state.causes if cause.checks]
    for state, cause in causes[:_MOST]:
        if time.monotonic() > tester.deadline:
            tester.session.run.say("The budget ran out before the runbooks did.", warning=True)
            break
        try:
            checks = [(each, _expectation(each)) for each in cause.checks]
        except InputError as error:
            tester.session.run.say(f"A check in {state.path} was left out. {error}", warning=True)
            continue
        statement = f"{cause.statement.rstrip('.')}."
        # Ours know only the signs of a cause, and so can rule one out but never confirm it.
        prior, last = (0.2, WEAK) if state.builtin else (0.5, STRONG)
        why = f"The runbook {state.title} names it."
        if not (hypothesis := tester.propose(statement, prior, parent, kind="runbook", why=why)):
            continue
        for n, (each, check) in enumerate(checks, 1):
            says = each.says.rstrip(".") or f"{each.tool} gives `{check}`"
            tested = tester.test(
                hypothesis,
                f"As its runbook expects: {says}?",
                each.tool,
                _filled(each.args, values),
                check,
                # They all have to hold, so only the last may confirm.
                weight=last if n == len(checks) else WEAK,
            )
            if not tested.supports:
                break
            tester.cite(hypothesis, f"{says}.", tested.result)
        else:
            if tester.hypothesis(hypothesis).state == "confirmed":
                yield hypothesis, state, cause


def _expectation(given: RunbookCheck) -> Check:
    if find_tool(given.tool).plugin not in _READING_PLUGINS:
        raise InputError(f"{given.tool} is not one of the tools that only read.")
    check = Check.model_validate(given.expect)
    validate(Prediction.that("its cause", check))
    return check


def _filled(data: Any, values: Mapping[str, str]) -> Any:
    if isinstance(data, str):
        return Template(data).safe_substitute(values)
    if isinstance(data, list):
        return [_filled(item, values) for item in data]
    if isinstance(data, dict):
        return {name: _filled(item, values) for name, item in data.items()}
    return data
