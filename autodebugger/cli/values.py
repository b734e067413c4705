"""A snapshot as people read it: a tree of values beside the source that they came from.

A snapshot may come from a log or from another tool, so no part of it is taken for granted.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from autodebugger.cli import styles
from autodebugger.codebase.files import inside_repo
from autodebugger.codebase.text import SourceFile
from autodebugger.errors import InputError
from autodebugger.plaintext import counted, one_line
from autodebugger.redaction import MARK, Redactor

SIDE_BY_SIDE = 120
LINES_AROUND = 5
MOST_FRAMES = 6
MOST_CHILDREN = 25
DEEPEST = 25
INLINE_WIDTH = 56

_REASONS = {
    "depth": "deeper than the probe's limit",
    "cycle": "contains itself",
    "snapshotSize": "the snapshot was full",
    "fieldCount": "more fields than the probe's limit",
}
_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}", "dict": "{}"}
_SELF_EVIDENT = ("int", "float", "bool", "bytes", "complex")


def render_snapshot(
    snapshot: dict[str, Any], repo: Path, redactor: Redactor | None = None
) -> RenderableType:
    """Takes a snapshot file's content or its `snapshot` member. `redactor` is for the source."""
    body = {**snapshot, **_members(snapshot.get("snapshot"))}
    file, line = _place(body, repo)
    parts: list[RenderableType] = [_title(body, file, line)]
    if body.get("message"):
        parts.append(Text(f"  {one_line(str(body['message']))}", "bold"))
    values = Group(*_captures(_members(body.get("captures"))))
    source = _source(repo, file, line, redactor or Redactor())
    if values.renderables:
        parts.append(styles.indented(_Beside(source, values) if source else values))
    for failure in map(_members, _items(body.get("evaluationErrors"))):
        text = one_line(f"{failure.get('expr')}: {failure.get('message')}")
        parts.append(Text.assemble("  ", styles.MARKS["warning"], " ", text))
    if values.renderables:
        callers = _frames(_items(body.get("stack"))[1:], repo)
        parts += [Text(f"  from {frame}", "dim") for frame in callers]
    return Group(*parts)


@dataclass
class _Beside:
    """The source on the left where the terminal is wide, and above where it is not."""

    source: Table
    values: Group

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if options.max_width < SIDE_BY_SIDE - 2:
            yield from (self.source, Text(), self.values)
            return
        grid = Table.grid(padding=(0, 3, 0, 0))
        grid.add_column(max_width=options.max_width // 2)
        grid.add_column()
        grid.add_row(self.source, self.values)
        yield grid


def _members(data: Any) -> dict[str, Any]:
    return data if isinstance(data, dict) else {}


def _items(data: Any) -> list[Any]:
    return data if isinstance(data, list) else []


def _place(body: dict[str, Any], repo: Path) -> tuple[str, int]:
    location = _members(_members(body.get("probe")).get("location"))
    top = _members(next(iter(_items(body.get("stack"))), None))
    line = str(next(iter(_items(location.get("lines"))), top.get("lineNumber")))
    file = _relative(location.get("file") or top.get("fileName") or "", repo)
    return file, int(line) if re.fullmatch("[0-9]{1,9}", line) else 0


def _relative(file: object, repo: Path) -> str:
    return str(file).removeprefix(f"{repo}/").rpartition("site-packages/")[2]


def _title(body: dict[str, Any], file: str, line: int) -> Text:
    about: list[str | Text] = []
    if file:
        about.append(Text(one_line(f"{file}:{line}" if line else file), styles.PLACE))
    if function := _members(next(iter(_items(body.get("stack"))), None)).get("function"):
        about.append(f"in {function}")
    try:
        about.append(f"{datetime.fromtimestamp(body['timestamp'] / 1000):%H:%M:%S.%f}"[:-3])
        if body.get("duration"):
            about.append(f"took {body['duration'] / 1e6:,.3f} ms")
    except (KeyError, TypeError, ValueError, OverflowError, OSError):
        pass
    process = _members(body.get("process")) or body
    about += [f"{key} {process[key]}" for key in ("host", "pid") if process.get(key)]
    return styles.heading(one_line(str(_members(body.get("probe")).get("id", "snapshot"))), *about)


def _source(repo: Path, file: str, line: int, redactor: Redactor) -> Table | None:
    try:
        lines = SourceFile.read(repo, inside_repo(repo, file)).lines
    except InputError:
        return None
    if not 0 < line <= len(lines):
        return None
    at_definition = re.match(r"\s*(?:@|def |async def )", lines[line - 1])
    first = line if at_definition else max(1, line - LINES_AROUND)
    grid = styles.columns(3, gap=1)
    for number, text in enumerate(lines[first - 1 : first + 2 * LINES_AROUND], first):
        grid.add_row(
            Text(">" if number == line else " ", styles.VALUE),
            Text(str(number), "bold" if number == line else "dim", justify="right"),
            styles.python(redactor.text(text[:500])),
        )
    return grid


def _captures(captures: dict[str, Any]) -> Iterator[Tree]:
    points = {
        "on entry": captures.get("entry"),
        **{f"before line {n}": point for n, point in _members(captures.get("lines")).items()},
        "on exit": captures.get("return"),
    }
    entered = _members(_members(captures.get("entry")).get("arguments"))
    for title, point in points.items():
        if not isinstance(point, dict):
            continue
        tree = Tree(Text(one_line(title), "bold"), guide_style="dim")
        for group in ("watches", "arguments", "locals"):
            for name, value in _members(point.get(group)).items():
                if title == "on exit" and group == "arguments" and entered.get(name) == value:
                    continue
                _add(tree, Text(one_line(name), "magenta" if group == "watches" else ""), value, 0)
        _add_throwable(tree, "raised", _members(point.get("throwable")), 0)
        if tree.children:
            yield tree


def _add_throwable(tree: Tree, verb: str, error: dict[str, Any], depth: int) -> None:
    if not error or depth > DEEPEST:
        return
    text = f"{verb} {error.get('type')}: {error.get('message') or ''}".removesuffix(": ")
    branch = tree.add(Text(one_line(text), "red"))
    for frame in _frames(_items(error.get("stacktrace"))[:1], None):
        branch.add(Text(f"at {frame}", "dim"))
    for name, value in _members(error.get("fields")).items():
        _add(branch, Text(one_line(name)), value, depth + 1)
    _add_throwable(branch, "after", _members(error.get("cause")), depth + 1)


def _frames(stack: list[Any], repo: Path | None) -> Iterator[str]:
    for frame in map(_members, stack[:MOST_FRAMES]):
        file = str(frame.get("fileName"))
        file = _relative(file, repo) if repo else file.rpartition("/")[2]
        yield one_line(f"{frame.get('function')} ({file}:{frame.get('lineNumber')})")
    if len(stack) > MOST_FRAMES:
        yield counted(len(stack) - MOST_FRAMES, "more frame")


def _add(tree: Tree, name: Text, value: Any, depth: int) -> None:
    value = _members(value)
    children = _children(value, depth)
    text = _inline(value, depth)
    if not children or len(text) <= INLINE_WIDTH or depth > DEEPEST:
        tree.add(Text.assemble(name, " = ", text, overflow="fold"))
        return
    kind = Text(one_line(str(value.get("type"))), styles.PLACE)
    size = value.get("size")
    about = f" ({counted(size, 'item')})" if isinstance(size, int) else ""
    branch = tree.add(Text.assemble(name, " = ", kind, (about, "dim")))
    for label, child in children[:MOST_CHILDREN]:
        _add(branch, label, child, depth + 1)
    if len(children) > MOST_CHILDREN:
        branch.add(Text(f"… {len(children) - MOST_CHILDREN} more in --format json", "dim"))
    if omitted := _omitted(value, len(children)):
        branch.add(Text(f"… {omitted}", "dim"))


def _children(value: dict[str, Any], depth: int) -> list[tuple[Text, Any]]:
    if depth > DEEPEST:
        return []
    pairs = [pair for pair in map(_items, _items(value.get("entries"))) if len(pair) == 2]
    return [
        *((Text(one_line(name)), field) for name, field in _members(value.get("fields")).items()),
        *((Text(f"[{n}]", "dim"), item) for n, item in enumerate(_items(value.get("elements")))),
        *((_inline(_members(key), depth + 1), item) for key, item in pairs),
    ]


def _omitted(value: dict[str, Any], shown: int) -> str:
    reason, size = value.get("notCapturedReason"), value.get("size")
    if reason == "collectionSize" and isinstance(size, int):
        return f"{size - shown:,} more not captured"
    return _REASONS.get(str(reason), one_line(str(reason))) if reason else ""


def _inline(value: dict[str, Any], depth: int) -> Text:
    """A value on one line. That of a container stops soon after it is too long to be used."""
    kind = one_line(str(value.get("type", "?")))
    if value.get("isNull"):
        return Text("None", styles.VALUE)
    if str(value.get("notCapturedReason")).startswith("redacted"):
        return Text(MARK, "dim")
    if "value" in value:
        return _leaf(kind, value)
    children = _children(value, depth)
    omitted = _omitted(value, len(children))
    if not children and (omitted or "fields" in value or kind not in _BRACKETS):
        size = f"{counted(value['size'], 'item')}, " if isinstance(value.get("size"), int) else ""
        note = f" ({size}{omitted})" if omitted else "()"
        return Text.assemble((kind, styles.PLACE), (note, "dim"))
    opening, closing = _BRACKETS.get(kind, "()")
    text = Text.assemble(("" if kind in _BRACKETS else kind, styles.PLACE), opening)
    for number, (label, child) in enumerate(children):
        if len(text) > INLINE_WIDTH:
            break
        text.append(", " if number else "")
        if "elements" not in value:
            text += label + ("=" if "fields" in value else ": ")
        text += _inline(_members(child), depth + 1)
    text.append(f", … {omitted}" if omitted else "", "dim")
    return text + ("," if kind == "tuple" and len(children) == 1 else "") + closing


def _leaf(kind: str, value: dict[str, Any]) -> Text:
    content = str(value["value"])
    text = Text(one_line(repr(content) if kind == "str" else content), styles.VALUE)
    if value.get("truncated"):
        text.append(one_line(f"… ({value.get('size')} in all)"), "dim")
    if kind == "str" or kind in _SELF_EVIDENT:
        return text
    return Text.assemble((kind, styles.PLACE), "(", text, ")")
