"""Slips in strings, regular expressions and tables."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from autodebugger.codebase.text import Edit
from autodebugger.repair.context import TemplateContext
from autodebugger.repair.templates import Change, template

_TOKEN = re.compile(
    r"(?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])|(?P<repeat>[*+?]\??|\{\d*,?\d*\})"
    r"|(?P<open>\((?:\?(?:P<\w+>|[:=!]|<[=!]))?)|(?P<escape>\\.)|(?P<char>.)",
    re.DOTALL,
)
_LOOKS_LIKE_A_PATTERN = re.compile(r"\\[dwsbDWS]|\[\^?\w-\w|\[\^|\(\?|[.\])][*+?]|^\^|\$$")
_A_REPEATED_PIECE = re.compile(r"(?:%s|\{\w*\})[*+?]")
_CHOICE = re.compile(r"\((?:\?:|\?P<\w+>)?(?P<words>\w+(?:\|\w+)+)\)(?P<tail>\w*)")
_SQL = re.compile(r"\b(SELECT|WHERE|HAVING|JOIN|ORDER BY)\b")
_BOUNDS = (("<=", "<"), (">=", ">"), (" < ", " <= "), (" > ", " >= "))
_REPEATS = {
    "*": ("+", "*?", "?"),
    "+": ("*", "+?", ""),
    "?": ("*", ""),
    "*?": ("*",),
    "+?": ("+", "*?"),
}
_CLASSES = {
    r"\w": (r"[\w-]", r"\S", r"[\w.]", "[A-Za-z]"),
    r"\d": (r"[\d.]", r"\w"),
    r"\s": (" ", r"[ \t]"),
    r"\S": (".",),
    r"\b": ("",),
    " ": (r"\s", r"\s+", r"\s*"),
    ".": (r"\.", r"[\s\S]", r"\S"),
    "^": ("",),
    "$": ("", r"\Z"),
}
_MAX_TOKENS = 80


@template(cst.SimpleString)
def pattern(node: cst.SimpleString, context: TemplateContext) -> Iterator[Change]:
    """The regular expression matches too much or too little."""
    call = context.parent(context.parent(node) or node)
    in_call = isinstance(call, cst.Call) and context.text(call.func).startswith("re.")
    in_call = in_call and isinstance(call, cst.Call) and call.args[0].value is node
    a_piece = _A_REPEATED_PIECE.search(node.raw_value) and "re." in context.module.source.text
    if not (in_call or a_piece or _LOOKS_LIKE_A_PATTERN.search(node.raw_value)):
        return
    if "r" not in node.prefix and "\\" in node.raw_value:
        return
    prefix = node.prefix if "r" in node.prefix else f"r{node.prefix}".replace("u", "")
    for weight, new in _patterns(node.raw_value, _input_marks(context, node.quote[0])):
        kept = prefix if "\\" in new else node.prefix
        yield weight, f"{kept}{node.quote}{new}{node.quote}"


@template(cst.SimpleString)
def missing_alternative(node: cst.SimpleString, context: TemplateContext) -> Iterator[Change]:
    """A list of words in a regular expression lacks one."""
    choices = [*_CHOICE.finditer(node.value)]
    for choice in choices if choices and "re." in context.module.source.text else ():
        end, tail = context.span(node)[0] + choice.end("words"), choice["tail"]
        known = choice["words"].split("|")
        words = (word.removesuffix(tail) for word in _input_words(context) if word.endswith(tail))
        for word in islice((word for word in words if word and word not in known), 4):
            yield 0.75 if tail else 0.4, Edit(context.place.file, end, end, f"|{word}")


def _input_words(context: TemplateContext) -> list[str]:
    """Those in the wrong part of the answer that the request's code also had by themselves."""
    symptom, values = context.localization.symptom, context.localization.flow.recording.values
    differing = " ".join(f"{each.got} {each.wanted}" for each in symptom.differences)
    texts = (v.plain for v in values if isinstance(v.plain, str) and v.plain.isidentifier())
    return sorted({text for text in texts if len(text) > 1 and text in differing}, key=_longest)


def _longest(text: str) -> tuple[int, str]:
    return -len(text), text


def _patterns(text: str, marks: list[str]) -> Iterator[tuple[float, str]]:
    yield from ((0.55, new) for new in (f"^{text}", f"{text}$", rf"\b{text}", rf"{text}\b"))
    tokens = list(_TOKEN.finditer(text))[:_MAX_TOKENS]
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        old, kind = token[0], token.lastgroup
        options = dict.fromkeys(_CLASSES.get(old, ()), 0.55)
        if kind == "repeat":
            counted = ("+", old.replace("}", ",}"), "{1," + old[1:])
            options = dict.fromkeys(_REPEATS.get(old, counted), 0.6)
        elif kind == "set":
            options = dict(_sets(old, marks))
        repeated = following is not None and following.lastgroup == "repeat"
        if not repeated and (
            kind in ("set", "escape") or not (old.isalnum() or old in "^$|(" or kind != "char")
        ):
            options |= {f"{old}?": 0.45, f"{old}+": 0.45, f"{old}*": 0.35}
        if kind == "char" and old not in "()|" and not old.isalnum() and not repeated:
            options.setdefault("", 0.3)
        if kind != "repeat" and old not in ")|":
            options.setdefault(rf"\s*{old}", 0.2)
        for new, weight in options.items():
            yield weight, text[: token.start()] + new + text[token.end() :]


def _sets(old: str, marks: list[str]) -> Iterator[tuple[str, float]]:
    head = "[^" if old.startswith("[^") else "["
    inside = old[len(head) : -1]
    for span, wider in (
        ("a-z", "A-Z"),
        ("A-Z", "a-z"),
        ("a-z", "0-9"),
        ("A-Z", "0-9"),
        ("a-f", "A-F"),
    ):
        if span in inside and wider not in inside:
            yield old.replace(span, span + wider), 0.6
    if "a-z" in inside.lower():
        yield (r"\w" if inside.lower() in ("a-z", "a-za-z") else head + r"\w" + inside + "]"), 0.6
    if "1-9" in inside:
        yield old.replace("1-9", "0-9"), 0.6
    for mark in marks:
        if mark not in inside:
            escaped = f"\\{mark}" if mark in "]\\^-[" else mark
            yield (
                f"{head}{escaped}{inside}]"
                if inside.endswith("-")
                else f"{head}{inside}{escaped}]",
                0.5,
            )
    for member in re.finditer(r"\w-\w|\\.|.", inside):
        if rest := inside[: member.start()] + inside[member.end() :]:
            yield f"{head}{rest}]", 0.35


def _input_marks(context: TemplateContext, quote: str) -> list[str]:
    """The punctuation in the texts that the request handled."""
    values = context.localization.flow.recording.values
    wrong = [
        values[number]
        for number in sorted(context.localization.symptom.wrong | context.localization.symptom.lost)
    ]
    seen = [value for each in context.around for value in each.values]
    text = "".join(v.plain[:200] for v in (*seen[:60], *wrong[:40]) if isinstance(v.plain, str))
    marks = (c for c in text + "-_." if c.isascii() and not c.isalnum() and c != quote)
    return [repr(mark)[1:-1] if mark.isspace() else mark for mark in dict.fromkeys(marks)][:12]


@template(cst.SimpleString, cst.FormattedStringText)
def spelling(
    node: cst.SimpleString | cst.FormattedStringText, context: TemplateContext
) -> Iterator[Change]:
    """The text is wrong."""
    text = context.text(node)
    start = context.span(node)[0]
    opening = len(node.prefix + node.quote) if isinstance(node, cst.SimpleString) else 0
    body = node.raw_value if isinstance(node, cst.SimpleString) else text

    def spelled(new: str) -> Edit:
        return Edit(context.place.file, start + opening, start + opening + len(body), new)

    for difference in context.localization.symptom.differences[:3]:
        for got, wanted in difference.fragments()[:3]:
            if (
                len(wanted) > 12
                or not (wanted.isprintable() and len(body) < 80)
                or wanted.isdigit()
            ):
                continue
            if got and got in body:
                yield 0.3 if wanted.isalnum() else 0.5, spelled(body.replace(got, wanted))
            elif not got and not wanted.isalnum():
                yield from ((0.25, spelled(new)) for new in (body + wanted, wanted + body))
    for old, new in (
        *(() if _SQL.search(body) else _BOUNDS),
        (" ASC", " DESC"),
        (" DESC", " ASC"),
        (" AND ", " OR "),
        (" OR ", " AND "),
        ("%m", "%M"),
        ("%M", "%m"),
        ("%I", "%H"),
        ("%y", "%Y"),
        ("INNER JOIN", "LEFT JOIN"),
    ):
        for found in re.finditer(re.escape(old), body):
            yield 0.7, spelled(body[: found.start()] + new + body[found.end() :])
    if isinstance(node, cst.SimpleString) and len(body) <= 24:
        for literal in context.literals[:10]:
            if isinstance(literal.value, str) and literal.value != node.evaluated_value:
                yield 0.25, context.module.text(literal)


@template(cst.SimpleString, cst.FormattedStringText)
def sql_bound(
    node: cst.SimpleString | cst.FormattedStringText, context: TemplateContext
) -> Iterator[Change]:
    """The SQL's comparison is wrong for a row that is exactly at the bound."""
    text, start = context.text(node), context.span(node)[0]
    for old, new in _BOUNDS if _SQL.search(text) else ():
        for found in re.finditer(re.escape(old), text):
            yield 0.7, Edit(context.place.file, start + found.start(), start + found.end(), new)


@template(cst.Tuple, cst.List, cst.Set, cst.Call)
def missing_entry(
    node: cst.Tuple | cst.List | cst.Set | cst.Call, context: TemplateContext
) -> Iterator[Change]:
    """A list of names lacks an entry."""
    entries = [part.value for part in (node.args if isinstance(node, cst.Call) else node.elements)]
    if len(entries) < 3 or not all(isinstance(entry, cst.SimpleString) for entry in entries):
        return
    flow, known = context.localization.flow, context.text(node)
    numbers = dict.fromkeys(flow.value[event] for event in reversed(flow.recording.request))
    values = (flow.recording.values[number] for number in numbers if number >= 0)
    words = (v.text for v in values if v.type == "str" and re.fullmatch(r"'[\w./-]{1,24}'", v.text))
    start, end = context.span(entries[-1])
    own_line = context.module.source.text[:start].rpartition("\n")[2]
    joint = f",\n{own_line}" if own_line.isspace() else ", "
    for word in islice((word for word in words if word[1:-1] not in known), 40):
        yield 0.45, Edit(context.place.file, end, end, joint + word)


@template(cst.ConcatenatedString)
def missing_comma(node: cst.ConcatenatedString, context: TemplateContext) -> Iterator[Change]:
    """A comma is missing, so two entries have become one."""
    if isinstance(context.parent(node), cst.Element):
        end = context.span(node.left)[1]
        yield 1.0, Edit(context.place.file, end, end, ",")


@template(ast.Assign, ast.AnnAssign)
def lone_string(node: ast.Assign | ast.AnnAssign, context: TemplateContext) -> Iterator[Change]:
    """A tuple of one lacks its comma, so it is a plain string."""
    if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
        end = context.module.span(node.value)[1]
        if context.module.source.text[end : end + 1] == ")":
            yield 1.0, Edit(context.place.file, end, end, ",")
