"""What failed: from our pytest plugin, else from JUnit XML, else from the command's output."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from autodebugger.service.suite.cases import WHOLE_COMMAND, CallSite, Case, CommandRun, Session

_RANK = ("passed", "skipped", "failed")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[mK]|\x1b\]8;.*?\x1b\\|\r")
_EXCEPTION = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception|Warning|Exit|Failed)\w*)\b", re.M)
_UNITTEST = re.compile(
    r"^={70}\n(?:FAIL|ERROR): (.*?)\n.*?^-{70}\n(.*?)(?=^={70}|^-{70}\nRan )", re.M | re.S
)
_PYTEST = re.compile(r"^(?:FAILED|ERROR) (\S+\.py(?:::.+?)?)(?: - (.*))?$", re.M)
_FILE = r"(?P<file>[^\s:][^:\n]{0,300}\.\w+)"
_FINDINGS = (
    # As compilers write it: flake8, pylint, mypy, pyright, and ruff when it is concise.
    re.compile(rf"^ *{_FILE}:(?P<line>\d+)(?::\d+)?(?::| -) (?!note:)(?P<text>\S.*)$", re.M),
    # With an arrow under the message, as ruff and ty write it.
    re.compile(rf"^(?P<text>\S.*)\n *--> {_FILE}:(?P<line>\d+)", re.M),
    re.compile(r"^(?P<text>[Ww]ould reformat):? (?P<file>.+)(?P<line>)$", re.M),
)
_CODES = (r"^([A-Z]+\d+)\b", r"^\w+\[([\w-]+)\]", r"[\[(]([\w-]+)[\])]$", r"^([\w-]+):")


def read_run(status: int | None, output: str, notes: str, xml: Iterable[bytes]) -> CommandRun:
    """`notes` are the plugin's lines, and `xml` the files that the command wrote."""
    output = _ESCAPES.sub("", output)
    lines = [json.loads(line) for line in notes.split("\n")[:-1]]
    sessions = tuple(
        Session(line["python"], tuple(line["arguments"]), line["cwd"], line["env"])
        for line in lines
        if line["kind"] == "session"
    )
    cases = _from_pytest(lines, "Timeout" if status is None else "Died")
    if not lines:
        cases = _by_name(case for data in (*xml, output.encode()) for case in _from_junit(data))
    if status != 0 and all(case.outcome != "failed" for case in cases.values()):
        error = "Timeout" if status is None else f"exit status {status}"
        last = output.strip().rpartition("\n")[2]
        whole = Case(WHOLE_COMMAND, "failed", error, last, output[-4000:], is_finding=True)
        cases |= _by_name(_from_output(output)) or {WHOLE_COMMAND: whole}
    deselected = any(line["kind"] == "deselected" for line in lines)
    return CommandRun(status, cases, output, sessions, deselected)


def _from_pytest(lines: list[dict[str, Any]], unfinished: str) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for line in (line for line in lines if line["kind"] == "test" and line["outcome"] in _RANK):
        case = Case(
            line["name"],
            line["outcome"],
            line.get("error", "Failed" * (line["outcome"] == "failed")),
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
            ended = Case(line["name"], "failed", unfinished, "It did not end.", file=line["file"])
            cases[ended.name] = ended
    return cases


def _from_junit(data: bytes) -> Iterator[Case]:
    from junitparser import Error, Failure, JUnitXml, JUnitXmlError

    found = re.search(rb"(<\?xml[^>]*>\s*)?<testsuite.*(</testsuites?>|/>)", data, re.S)
    try:
        suites = list(JUnitXml.fromstring(found[0])) if found else []
    except (SyntaxError, ValueError, JUnitXmlError):
        return  # Some other XML, or a report that was cut off.
    tests = [(suite.name, test) for suite in suites for test in suite]
    # A report that lists nothing which passes is a linter's.
    lists_passes = any(not test.result for _, test in tests)
    for suite, test in tests:
        name = "::".join(filter(None, (test.classname or suite, test.name)))
        fault = next((each for each in test.result if isinstance(each, Failure | Error)), None)
        if fault is None:
            yield Case(name, "skipped" if test.result else "passed", is_finding=len(tests) == 1)
            continue
        details = (fault.text or "").strip()
        message = fault.message or details.rpartition("\n")[2]
        error = fault.type or _error_in(message) or _error_in(details) or "failure"
        yield Case(name, "failed", error, message, details[-4000:], is_finding=not lists_passes)


def _from_output(output: str) -> list[Case]:
    tests = [
        (name, trace.strip().rpartition("\n")[2], trace)
        for name, trace in _UNITTEST.findall(output)
    ] or [(name, message, message) for name, message in _PYTEST.findall(output)]
    if tests:
        return [
            Case(name, "failed", _error_in(trace) or "failure", last, trace, is_finding=True)
            for name, last, trace in tests
        ]
    found = sorted((m for kind in _FINDINGS for m in kind.finditer(output)), key=re.Match.start)
    return [_finding(match) for match in found]


def _finding(match: re.Match[str]) -> Case:
    """Its name has no line number, since an edit elsewhere moves that."""
    file, text = match["file"].removeprefix("./"), match["text"].replace("[*] ", "").strip()
    code = next((found[1] for pattern in _CODES if (found := re.search(pattern, text))), "finding")
    place = ":".join(filter(None, (file, match["line"])))
    return Case(f"{file}: {text}", "failed", code, f"At {place}.", match[0], is_finding=True)


def _error_in(text: str) -> str:
    names = _EXCEPTION.findall(text)
    return str(names[-1]) if names else "AssertionError" * text.startswith("assert")


def _by_name(cases: Iterable[Case]) -> dict[str, Case]:
    named: dict[str, Case] = {}
    seen: Counter[str] = Counter()
    for case in cases:
        seen[case.name] += 1
        name = case.name if seen[case.name] == 1 else f"{case.name} ({seen[case.name]})"
        named[name] = replace(case, name=name)
    return named
