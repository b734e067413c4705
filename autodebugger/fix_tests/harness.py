"""Tests as the requests of a service, which is all that recording and the search know of."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autodebugger.fix_tests.assertions import computed_side, expected_by, inputs_of
from autodebugger.problem.exchange import Expectation, Request, Response, Scenario
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.start_command import PORT, REPO
from autodebugger.replica.test_reports import Case
from autodebugger.replica.test_runner import with_plugins

PASSED = Response(200, "true")
_MAX_OPERAND = 8000
_HARNESS = Path(__file__).with_name("plugins") / "_autodebugger_harness.py"


@dataclass(frozen=True)
class RunTests(Request):
    """Its body names the tests, and holds their literals as a request's holds its input."""

    def __str__(self) -> str:
        first, *rest = json.loads(self.body)["tests"]
        return f"{first} and {len(rest)} like it" if rest else str(first)


@dataclass(frozen=True)
class Goal:
    """Failing tests as one request, with the answer that it gets and the one that it should."""

    request: Request
    answer: Response
    expect: Expectation


def serving(snapshot: TreeSnapshot, files: Iterable[str]) -> TreeSnapshot:
    """From a snapshot whose command is pytest, one whose replicas serve the tests in `files`."""
    command = snapshot.origin.command
    order = json.dumps({"port": PORT, "files": sorted(set(files))})
    env = with_plugins(command.env, REPO, _HARNESS)
    command = replace(command, env=env | {"AUTODEBUGGER_TESTS_HARNESS": order})
    return replace(snapshot, origin=replace(snapshot.origin, command=command))


def request_for(*cases: Case, inputs: Sequence[Any] = (), goal: Any = None) -> Request:
    """With no `goal`, it answers `PASSED`, or else 500."""
    body = json.dumps({"tests": [case.name for case in cases], "inputs": inputs})
    headers = (("X-Goal", json.dumps(goal)),) if goal else ()
    return RunTests("POST", "/", headers, body.encode())


def goal_of(cases: Sequence[Case], tree: Path, *, asserted: bool, past: bool = False) -> Goal:
    """All of `cases` are to pass; with `past`, only to get beyond the line where they fail.

    If the first failed in an assertion of its own, the answer is the value that was asserted on,
    so that a wrong value is followed back, and a closer one is noticed, as in any other answer.
    """
    first = cases[0]
    side, got, wanted = None, False, True
    operands = first.operands if asserted and len(str(first.operands)) < _MAX_OPERAND else ()
    if operands and first.frames and operands[0] != operands[1]:
        side = computed_side(first, tree)
        got, wanted = operands[side], operands[1 - side]
    goal = {"frames": first.frames, "asserted": asserted, "got": side, "wanted": wanted}
    inputs = [value for case in cases for value in inputs_of(case, tree)]
    return Goal(
        request_for(*cases, inputs=inputs, goal=goal | {"past": past}),
        Response(200, json.dumps(got)) if asserted else Response(500, first.error),
        Expectation(status=200, json=json.dumps(wanted)),
    )


def as_scenarios(case: Case, tree: Path) -> list[Scenario]:
    """One for each value that a test expects, to tell a patch that merely spells it out."""
    request = request_for(case, inputs=inputs_of(case, tree))
    answers = map(json.dumps, [*expected_by(case, tree), None])
    return [Scenario(request, Expectation(json=answer)) for answer in dict.fromkeys(answers)]
