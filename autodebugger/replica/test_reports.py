"""What a run of tests showed: from our pytest plugin, else JUnit XML, else its output."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

from autodebugger.support.userfiles import decode

WHOLE_COMMAND = "the command"
"""The name of the failure of a command that says nothing which we can read."""

_RAISED = re.compile(r"^(?:\w++\.)*+(\w+)", re.M)
_EXCEPTION = re.compile("Error|Exception|Warning|Exit|Failed")


class CallSite(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Case:
    """A test, or a finding of a linter. Paths are relative to the repo."""

    name: str
    outcome: Literal["passed", "failed", "skipped"] = "failed"
    error: str = ""
    """The type of the exception, or the rule's code."""
    message: str = ""
    details: str = ""
    file: str = ""
    """Where pytest found the test."""
    is_finding: bool = False
    """Whether it is listed only while it fails, so that going away is how it passes."""
    seconds: float = 0.0
    asserted: bool = False
    frames: tuple[CallSite, ...] = ()
    """The repo's own, outermost first."""
    operands: tuple[Any, ...] = ()
    """The two sides of the equality that did not hold, as JSON data."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    is_test: bool = True
    """False for a linter's line, for the whole command, and for a test that we cut short."""


@dataclass(frozen=True)
class Session:
    """How a pytest was really started, whatever the command wraps it in."""

    python: str
    arguments: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class CommandRun:
    status: int | None
    """`None` when it was stopped for taking too long."""
    cases: Mapping[str, Case]
    output: str
    sessions: tuple[Session, ...] = ()
    deselected: bool = False
    seconds: float = 0.0
    loaded: Mapping[str, str] = field(default_factory=dict)
    """In a copy: the SHA-256 of each source file that was run from it."""
    loaded_original: tuple[str, ...] = ()
    refusal: str = ""
    """In a copy: what confinement refused, with the flag that would allow it."""

    @property
    def failing(self) -> dict[str, Case]:
        return {name: case for name, case in self.cases.items() if case.outcome == "failed"}

    @property
    def passed(self) -> dict[str, Case]:
        return {name: case for name, case in self.cases.items() if case.outcome == "passed"}

    @property
    def cut_short(self) -> bool:
        return self.status is None

    @property
    def failed_tests(self) -> dict[str, str]:
        """Why each failed, by its name."""
        return {n: case.message or "failed" for n, case in self.failing.items() if case.is_test}

    @property
    def passes(self) -> int:
        """How many tests passed. `unittest` counts them, and does not name them."""
        if self.sessions or self.passed or not (ran := _UNITTEST_TOTAL.search(self.output)):
            return len(self.passed)
        return max(0, int(ran[1]) - int(ran[2] or 0) - len(self.failed_tests))


def error_in(text: str) -> str:
    """The type of the last exception that a traceback or a message names, if any."""
    names: list[str] = [name for name in _RAISED.findall(text) if _EXCEPTION.search(name)]
    return names[-1] if names else ("AssertionError" if text.startswith("assert") else "")


LONGEST_LINE = 2000
"""Of the output, a longer line is read only this far."""

_RANK = ("passed", "skipped", "failed")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[mK]|\x1b\]8;[^\x07\x1b]*(?:\x1b\\|\x07)|\r")
_BEYOND_LONGEST = re.compile(rf"^(.{{{LONGEST_LINE}}}).+", re.M)
_UNITTEST = re.compile(r"(?:FAIL|ERROR): (.*)\n")
_UNITTEST_TOTAL = re.compile(r"^Ran (\d+) tests?.*\n\n(?:.*skipped=(\d+))?", re.M)
_PYTEST = re.compile(r"^(?:FAILED|ERROR) (\S+\.py(?:::.+?)?)(?: - (.*))?$", re.M)
_FILE = r"(?P<file>(?:[A-Z]:\\)?[^\s:][^:\n]{0,300}\.\w++)"
_FINDINGS = (
    # As compilers write it: flake8, pylint, mypy, pyright, and ruff when it is concise.
    re.compile(rf"^ *{_FILE}:(?P<line>\d+)(?::\d+)?(?::| -) (?!note:)(?P<text>\S.*)$", re.M),
    # With an arrow under the message, as ruff and ty write it.
    re.compile(rf"^(?P<text>\S.*)\n *--> {_FILE}:(?P<line>\d+)", re.M),
    re.compile(r"^(?P<text>[Ww]ould reformat):? (?P<file>.+)(?P<line>)$", re.M),
)
_CODES = (r"^([A-Z]+\d+)\b", r"^\w+\[([\w-]+)\]", r"[\[(]([\w-]+)[\])]$", r"^([\w-]+):")
_ROOT = re.compile(r"<(testsuites?)[\s>]")
# Runners copy a test's output into the report, with characters that XML forbids.
_FORBIDDEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
    r"|&#(?:[0-8]|1[124-9]|2\d|3[01]|x0?[0-8bcef]|x1[\da-f]);",
    re.I,
)


def read_run(status: int | None, output: str, notes: str, xml: Iterable[bytes]) -> CommandRun:
    """`notes` are the plugin's lines, and `xml` the files that the command wrote."""
    output = _ESCAPES.sub("", output)
    lines = list(_notes(notes))
    sessions = tuple(
        Session(line["python"], tuple(line["arguments"]), line["cwd"], line["env"])
        for line in lines
        if line["kind"] == "session"
    )
    cases = _from_pytest(lines, cut_short=status is None)
    if not lines:
        reports = (_ESCAPES.sub("", decode(data)) for data in xml)
        cases = _by_name(case for text in chain(reports, [output]) for case in _junit_cases(text))
    if status != 0 and all(case.outcome != "failed" for case in cases.values()):
        error = "Timeout" if status is None else f"exit status {status}"
        last = output.strip().rpartition("\n")[2][:LONGEST_LINE]
        whole = Case(
            WHOLE_COMMAND, "failed", error, last, output[-4000:], is_finding=True, is_test=False
        )
        cases |= _by_name(_from_output(output)) or {WHOLE_COMMAND: whole}
    deselected = any(line["kind"] == "deselected" for line in lines)
    return CommandRun(status, cases, output, sessions, deselected)


def _notes(text: str) -> Iterator[dict[str, Any]]:
    for line in text.splitlines():
        with suppress(ValueError):  # A kill or a full disk has cut it short.
            yield json.loads(line)


def _from_pytest(lines: list[dict[str, Any]], cut_short: bool) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for line in (line for line in lines if line["kind"] == "test" and line["outcome"] in _RANK):
        case = Case(
            line["name"],
            line["outcome"],
            line.get("error", "Failed" if line["outcome"] == "failed" else ""),
            line.get("message", ""),
            line.get("details", ""),
            line["file"],
            line.get("collecting", False),
            line.get("seconds", 0.0),
            line.get("asserted", False),
            tuple(CallSite(*frame) for frame in line.get("frames", ())),
            tuple(line.get("operands", ())),
            line.get("parameters", {}),
        )
        known = cases.get(case.name)
        if known is None or _RANK.index(case.outcome) > _RANK.index(known.outcome):
            cases[case.name] = case
    for line in lines:
        if line["kind"] == "start" and line["name"] not in cases:
            error = "Timeout" if cut_short else "Died"
            ended = Case(
                line["name"],
                "failed",
                error,
                "It did not end.",
                file=line["file"],
                is_test=not cut_short,
            )
            cases[ended.name] = ended
    return cases


def _from_output(output: str) -> list[Case]:
    output = _BEYOND_LONGEST.sub(r"\1", output)
    tests = [*_from_unittest(output)] or [(n, text, text) for n, text in _PYTEST.findall(output)]
    if tests:
        return [
            Case(name, "failed", error_in(trace) or "failure", last, trace[-4000:], is_finding=True)
            for name, last, trace in tests
        ]
    found = sorted((m for kind in _FINDINGS for m in kind.finditer(output)), key=re.Match.start)
    return [_finding(match) for match in found]


def _from_unittest(output: str) -> Iterator[tuple[str, str, str]]:
    """The name, last line and traceback of each failure."""
    rule = f"\n{'-' * 70}\n"
    for block in f"\n{output}".split(f"\n{'=' * 70}\n")[1:]:
        if (named := _UNITTEST.match(block)) and rule in block:
            trace = block.partition(rule)[2].partition(f"{rule}Ran ")[0].strip()
            yield named[1], trace.rpartition("\n")[2], trace


def _finding(match: re.Match[str]) -> Case:
    """Its name has no line number, since an edit elsewhere moves that."""
    file, text = match["file"].removeprefix("./"), match["text"].replace("[*] ", "").strip()
    code = next((found[1] for pattern in _CODES if (found := re.search(pattern, text))), "finding")
    place = ":".join(filter(None, (file, match["line"])))
    return Case(
        f"{file}: {text}", "failed", code, f"At {place}.", match[0], is_finding=True, is_test=False
    )


def _by_name(cases: Iterable[Case]) -> dict[str, Case]:
    named: dict[str, Case] = {}
    seen: Counter[str] = Counter()
    for case in cases:
        seen[case.name] += 1
        name = case.name if seen[case.name] == 1 else f"{case.name} ({seen[case.name]})"
        named[name] = replace(case, name=name)
    return named


def _junit_cases(text: str) -> Iterator[Case]:
    """None for other XML, or for a report that was cut off."""
    if not (start := _ROOT.search(text)):
        return
    # From the root on, so that no declaration of an encoding or of an entity is read.
    report = "".join(text[start.start() :].rpartition(f"</{start[1]}>")[:2])
    try:
        root = ElementTree.fromstring(f"<reports>{_FORBIDDEN.sub('', report)}</reports>")
    except ElementTree.ParseError:
        return
    tests = [(suite, test) for suite in root.iter() for test in suite.findall("testcase")]
    # A report that lists nothing which passes is a linter's.
    lists_passes = any(_result(test) is None for _, test in tests)
    for suite, test in tests:
        parts = (test.get("classname") or suite.get("name"), test.get("name"))
        name, result = "::".join(filter(None, parts)), _result(test)
        if result is None or result.tag == "skipped":
            yield Case(name, "passed" if result is None else "skipped", is_finding=len(tests) == 1)
            continue
        details = (result.text or "").strip()
        message = result.get("message") or details.rpartition("\n")[2]
        error = result.get("type") or error_in(message) or error_in(details) or "failure"
        yield Case(name, "failed", error, message, details[-4000:], is_finding=not lists_passes)


def _result(test: ElementTree.Element) -> ElementTree.Element | None:
    results = (each for tag in ("failure", "error", "skipped") for each in test.findall(tag))
    return next(results, None)
