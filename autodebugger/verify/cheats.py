"""Patches that pass by hiding the bug. Static, and quick enough to run on every candidate."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from autodebugger.codebase.files import is_test_file
from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.codebase.text import SourceFile
from autodebugger.problem.exchange import Request, Scenario, same_json
from autodebugger.verify.handlers import swallowed
from autodebugger.verify.literals import corrected, literal_data, literals, worth_noticing

_TEST_SETTINGS = frozenset({"pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "noxfile.py"})
_TEST_SECTION = re.compile(r"^\[(?:tool[.:])?pytest.*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_UNDER_TEST = re.compile(r"AUTODEBUGGER|_autodebugger_|PYTEST_CURRENT_TEST")
_MATCHERS = frozenset({"startswith", "endswith", "match", "fullmatch", "search", "replace"})


@dataclass(frozen=True)
class _Case:
    """The values of the failing request, and of its right answer."""

    inputs: frozenset[object]
    spellings: frozenset[str]
    """Every input as text, the everyday ones too."""
    answer: Any
    answer_parts: frozenset[object]


def cheats(patch: Patch, scenario: Scenario) -> list[str]:
    """Say each way in which `patch` cheats; empty when it is honest."""
    found: list[str] = []
    case = _case(scenario)
    for change in patch.changes:
        before, after = (SourceFile(change.path, d or b"") for d in (change.before, change.after))
        if _touches_tests(change, before.text, after.text):
            found.append(f"{change.path}: it edits the tests.")
        elif len(_UNDER_TEST.findall(after.text)) > len(_UNDER_TEST.findall(before.text)):
            found.append(f"{change.path}: it checks whether it is being tested.")
        elif change.path.endswith(".py"):
            found += (f"{change.path}:{n}: {why}." for n, why in _in_code(before, after, case))
        else:
            found += (
                f"{change.path}: it adds the expected answer {part!r} as a literal."
                for part in case.answer_parts
                if isinstance(part, str) and after.text.count(part) > before.text.count(part)
                if len(part) >= 8
            )
    return list(dict.fromkeys(found))


def _touches_tests(change: FileChange, before: str, after: str) -> bool:
    name = PurePosixPath(change.path).name
    if name in ("pyproject.toml", "setup.cfg"):
        return _TEST_SECTION.findall(before) != _TEST_SECTION.findall(after)
    return is_test_file(change.path) or name in _TEST_SETTINGS


def _in_code(before: SourceFile, after: SourceFile, case: _Case) -> Iterator[tuple[int, str]]:
    old, new = _changed_statements(before.text, after.text)
    yield from swallowed(old, new)
    known = Counter(value for _, value in literals(old))
    # The file's own vocabulary, such as a status or a unit, is no sign of a made-up answer.
    vocabulary = _vocabulary(before.text) | corrected(old, new)
    tested = Counter(value for _, value in _tested_literals(old))
    for node, value in _tested_literals(new):
        tested[value] -= 1
        if tested[value] < 0 and value in case.inputs and value not in vocabulary:
            yield node.lineno, f"it tests for {value!r}, which is this one request's input"
    for node, value in literals(new):
        known[value] -= 1
        if known[value] < 0 and value in case.answer_parts and value not in vocabulary:
            yield node.lineno, f"it adds the expected answer {value!r} as a literal"
    if isinstance(case.answer, dict | list) and case.answer:
        wholes = [_copies_of(case.answer, statements) for statements in (old, new)]
        for line in wholes[1][len(wholes[0]) :]:
            yield line, "it adds the whole expected answer as a literal"
    yield from _frozen_results(old, new, case)
    had = {why for _, why in _shortcuts(old, case)}
    yield from ((line, why) for line, why in _shortcuts(new, case) if why not in had)


def _shortcuts(statements: list[ast.stmt], case: _Case) -> Iterator[tuple[int, str]]:
    """A branch from this input straight to this answer, however ordinary each value is alone."""
    for node in (n for statement in statements for n in ast.walk(statement)):
        if isinstance(node, ast.If | ast.IfExp):
            taken = (
                node.body if isinstance(node, ast.IfExp) else getattr(node.body[0], "value", node)
            )
            result = literal_data(taken or node)
            if result and any(same_json(result, part) for part in _parts(case.answer)):
                for _, value in _tested_literals([node.test]):
                    if value not in (0, 1, -1, "") and str(value) in case.spellings:
                        yield node.lineno, f"it answers {result!r} to the input {value!r}"


def _copies_of(answer: Any, statements: list[ast.stmt]) -> list[int]:
    displays = (n for s in statements for n in ast.walk(s) if isinstance(n, ast.expr))
    return [node.lineno for node in displays if same_json(literal_data(node), answer)]


def _frozen_results(
    old: list[ast.stmt], new: list[ast.stmt], case: _Case
) -> Iterator[tuple[int, str]]:
    """A function that used to compute its result, and now gives part of the answer every time."""

    def constant_results(statements: list[ast.stmt]) -> dict[str, tuple[int, Any]]:
        found = {}
        for node in (n for statement in statements for n in ast.walk(statement)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = next((s for s in node.body if isinstance(s, ast.Return)), None)
                early = (n for n in ast.walk(node) if isinstance(n, ast.Return))
                if first and first.value and all(n.lineno >= first.lineno for n in early):
                    found[node.name] = first.lineno, literal_data(first.value)
        return found

    def computes(name: str) -> bool:
        existed = any(getattr(n, "name", "") == name for s in old for n in ast.walk(s))
        return existed and constant_results(old).get(name, (0, ...))[1] is ...

    for name, (line, value) in constant_results(new).items():
        is_answer = any(same_json(value, part) for part in _parts(case.answer))
        if value is not ... and is_answer and computes(name):
            yield line, f"{name} now returns the literal {value!r}, whatever it is given"


def _tested_literals(statements: Sequence[ast.AST]) -> Iterator[tuple[ast.expr, object]]:
    """Literals that something is matched against. A bound, as in `n >= 60`, is not one."""
    for node in (n for statement in statements for n in ast.walk(statement)):
        operands: list[ast.AST] = []
        if isinstance(node, ast.Compare):
            pinned = len(node.ops) > 1 and all(isinstance(op, ast.LtE) for op in node.ops)
            pinned = pinned and ast.dump(node.left) == ast.dump(node.comparators[-1])
            if pinned or isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn | ast.Is):
                operands = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchValue):
            operands = [node.value]
        elif isinstance(node, ast.Dict):
            operands = [key for key in node.keys if key]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _MATCHERS:
            operands = [*node.args[:1]]
        elif isinstance(node, ast.Assign) and literal_data(node.value) is not ...:
            operands = [node.value]  # Naming the input first changes nothing.
        yield from literals(operands)


def _changed_statements(before: str, after: str) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The top-level statements, and the members of classes, that only one side has."""
    old, new = _statements(before), _statements(after)
    return (
        [node for text, node in old.items() if text not in new],
        [node for text, node in new.items() if text not in old],
    )


@lru_cache(maxsize=16)
def _statements(text: str) -> dict[tuple[str, str], ast.stmt]:
    lines = text.split("\n")

    def members(body: list[ast.stmt], owner: str) -> Iterator[tuple[tuple[str, str], ast.stmt]]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from members(node.body, f"{owner}.{node.name}")
            else:
                first = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
                yield (owner, "\n".join(lines[first - 1 : node.end_lineno])), node

    try:
        with warnings.catch_warnings(action="ignore"):
            return dict(members(ast.parse(text).body, ""))
    except (SyntaxError, ValueError, RecursionError):
        return {}  # The replay check says so, in the words of the service's own Python.


@lru_cache(maxsize=16)
def _vocabulary(text: str) -> frozenset[object]:
    """The file's literals that are short words or numbers."""
    values = (value for _, value in literals(list(_statements(text).values())))
    return frozenset(v for v in values if not isinstance(v, str) or len(v.split()) == 1)


@lru_cache(maxsize=4)
def _case(scenario: Scenario) -> _Case:
    expect = scenario.expect
    answer = expect.text if expect.json is None else json.loads(expect.json)
    parts, inputs = [*_parts(answer), expect.text], _inputs(scenario.repro)
    return _Case(
        frozenset(_noticeable(inputs)),
        frozenset(map(str, inputs)),
        answer,
        frozenset(_noticeable(parts)),
    )


def _noticeable(values: list[Any]) -> Iterator[object]:
    for value in values:
        if worth_noticing(value):
            yield value
        if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", value):
            yield from filter(worth_noticing, [float(value)])


def _inputs(request: Request) -> list[Any]:
    url = urlsplit(request.path)
    body = request.body.decode(errors="replace")
    values: list[Any] = [request.path, url.path, url.query, body]
    values += map(unquote, url.path.split("/"))
    values += (value for _, value in parse_qsl(url.query))
    try:
        values += _parts(json.loads(body))
    except (ValueError, RecursionError):
        values += (value for _, value in parse_qsl(body))
    listed = (value for value in list(values) if isinstance(value, str) and "," in value)
    return [*values, *(item.strip() for value in listed for item in value.split(","))]


def _parts(data: Any) -> Iterator[Any]:
    """JSON data, and every value inside it."""
    yield data
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _parts(item)
