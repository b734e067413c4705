"""A value that needed converting, cleaning, copying or a default, or that did not."""

import ast
import difflib
import re
from collections.abc import Iterator

import libcst as cst
import libcst.matchers as m

from autodebugger.codebase.text import Edit
from autodebugger.problem.recording import Value
from autodebugger.repair.context import NUMBERS, TemplateContext
from autodebugger.repair.templates import Change, template

_VALUES = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.BinaryOperation)
_AS_SET = m.Call(m.Name("set") | m.Name("frozenset"), [m.Arg()])
_ITERATORS = frozenset(
    {"generator", "map", "filter", "zip", "enumerate", "reversed", "chain", "islice", "range"}
    | {"list_iterator", "dict_keys", "dict_values", "dict_items"}
)


def cleanings(values: list[Value]) -> Iterator[tuple[float, str]]:
    """Text methods that would have changed one of these strings."""
    texts = [value.plain for value in values if isinstance(value.plain, str)]
    weights = {"lower": 0.7, "strip": 0.7, "upper": 0.5, "rstrip": 0.55, "lstrip": 0.55}
    for method, weight in (weights | {"capitalize": 0.3, "title": 0.3}).items():
        if any(getattr(text, method)() != text for text in texts):
            yield weight, f".{method}()"
    for method, end in (("lstrip", 0), ("rstrip", -1)):
        marks = {text[end] for text in texts if text and not text[end].isalpha()} & set("/.-+0,:")
        yield from ((0.35, f'.{method}("{mark}")') for mark in sorted(marks))
    for mark in (mark for mark in ",_- " if any(mark in text and len(text) < 40 for text in texts)):
        yield 0.3, f'.replace("{mark}", "")'


@template(*_VALUES)
def raw_text(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """The text is used without being cleaned or escaped."""
    values, parent = scene.values(node), scene.parent(node)
    # Keys and names are normalised before they are compared; long texts seldom are.
    short = all(len(value.text) <= 42 for value in values)
    compared = short and isinstance(parent, cst.Comparison | cst.ComparisonTarget | cst.Index)
    for weight, call in cleanings(values):
        yield weight * (1.0 if compared else 0.55), scene.operand(node) + call
        if compared and isinstance(parent, cst.Comparison) and call in (".lower()", ".strip()"):
            other = parent.comparisons[0].comparator
            if scene.values(other):
                yield 0.8, [scene.replace(n, scene.operand(n) + call) for n in (node, other)]
    special = any(isinstance(v.plain, str) and set(v.plain) & set(".*+?[]()\\^$|-") for v in values)
    if special and "re." in scene.module.text(scene.function or scene.statement.node):
        yield 0.7, f"re.escape({scene.text(node)})"


@template(*_VALUES)
def wrong_type(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """The value is of the wrong type."""
    if scene.only_tested(node):
        return
    values, text = scene.values(node), scene.text(node)
    types = scene.types(node)
    about_types = scene.study.symptom.exception in ("TypeError", "AttributeError", "KeyError")
    weight = 0.7 if about_types and scene.crashed else 0.45 if about_types else 0.35
    if any(
        isinstance(v.plain, str) and v.plain.lstrip("-").replace(".", "", 1).isdigit()
        for v in values
    ):
        yield from ((weight, f"{name}({text})") for name in ("int", "float"))
    if types & NUMBERS:
        yield from ((weight * 0.8, f"{name}({text})") for name in ("str", "float"))
    elif types - {"str", "bool", "NoneType"} and scene.crashed:
        yield weight * 0.7, f"str({text})"
    if "bytes" in types:
        yield weight + 0.2, f"{scene.operand(node)}.decode()"
    if "str" in types and scene.crashed:
        yield weight * 0.7, f"{scene.operand(node)}.encode()"
        yield 0.3, f"[{text}]"
    if types & _ITERATORS or types & {"tuple", "set"}:
        yield 0.8 if types & _ITERATORS else weight * 0.7, f"list({text})"
    if "list" in types:
        yield weight * 0.6, f"tuple({text})"


@template(*_VALUES)
def naive_time(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """It mixes times that have a zone with times that have none, or times with dates."""
    if "datetime" not in scene.types(node):
        return
    text, source = scene.operand(node), scene.module.source.text
    yield 0.4, f"{text}.replace(tzinfo=None)"
    yield 0.5, f"{text}.date()"
    zones = [zone for zone in ("UTC", "timezone.utc") if zone.partition(".")[0] in source][:1]
    zones += [f"{term}.tzinfo" for term, seen in scene.terms.items() if "datetime" in seen.types][
        :3
    ]
    for zone in zones:
        yield 0.6, f"{text}.replace(tzinfo={zone})"
        yield 0.5, f"{text}.astimezone({zone})"


@template(cst.Name, cst.Attribute, cst.Subscript, cst.Call)
def shared_container(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """It changes a container that something else still uses."""
    statement = scene.statement.node
    handed_on = scene.parent(node) is None or isinstance(
        scene.parent(node), cst.Arg | cst.BooleanOperation
    )
    for kind in scene.types(node) & {"list", "dict", "set"} if handed_on else ():
        whole = scene.parent(node) is None and isinstance(statement, ast.Assign | ast.For)
        yield 0.85 if whole else 0.5, f"{kind}({scene.text(node)})"


@template(*_VALUES)
def order(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """The items come in the wrong order."""
    parent = scene.parent(node)
    consumed = parent is None or isinstance(parent, cst.Arg | cst.CompFor)
    if consumed and scene.types(node) & {"list", "set", "dict_keys", "dict_items", "tuple"}:
        yield 0.4, f"sorted({scene.text(node)})"
        yield 0.3, f"{scene.operand(node)}[::-1]"
        yield 0.3, f"sorted({scene.text(node)}, key=len, reverse=True)"


@template(cst.Name, cst.Attribute, cst.Call, cst.Subscript)
def missing_default(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """It has no default for a value that can be None or empty."""
    if scene.crashed and any(value.text in ("[]", "()") for value in scene.values(node)):
        for only in ('""', "0", "None") if not scene.only_tested(node) else ():
            yield 0.55, f"{scene.operand(node)} or [{only}]"
    unused = isinstance(scene.statement.node, ast.Expr) and scene.parent(node) is None
    if "NoneType" in scene.types(node) and not scene.only_tested(node) and not unused:
        for default in ('""', "0", "[]", "{}"):
            yield 0.55, f"{scene.operand(node)} or {default}"
        for term in [t for t, seen in scene.terms.items() if "NoneType" not in seen.types][:8]:
            yield 0.3, f"{scene.operand(node)} or {term}"


@template(cst.Subscript, cst.Attribute, cst.Call)
def failing_lookup(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """The look-up fails when there is nothing to find."""
    defaults = {"None": 0.7, "0": 0.6, '""': 0.6, "[]": 0.55, "{}": 0.5, "False": 0.4}
    if isinstance(node, cst.Subscript) and scene.crashed and "str" not in scene.types(node.value):
        key, subject = scene.text(node.slice[0].slice), scene.operand(node.value)
        yield 0.8, f"{subject}.get({key})"
        shown = " ".join(value.text for value in scene.values(node.value))
        keys = list(dict.fromkeys(re.findall(r"[{,] ?('\w+'): ", shown)))
        for other in keys[:4]:
            yield 0.5, f"{subject}.get({key}, {subject}[{other}])"
        if isinstance(getattr(node.slice[0].slice, "value", None), cst.SimpleString):
            for other in difflib.get_close_matches(key.replace('"', "'"), keys, 3, 0.6):
                yield 0.9, f"{subject}[{other}]"
        yield from (
            (w, f"{subject}.get({key}, {d})")
            for d, w in (defaults | {key: 0.55}).items()
            if d != "None"
        )
    elif isinstance(node, cst.Attribute) and scene.crashed and not scene.is_callee(node):
        if scene.study.symptom.exception == "AttributeError":
            lookup = f'getattr({scene.text(node.value)}, "{node.attr.value}"'
            yield from ((w * 0.6, f"{lookup}, {d})") for d, w in defaults.items())
    elif isinstance(node, cst.Call) and len(node.args) == 1:
        name = scene.text(node.func).rpartition(".")[2]
        if name == "get" or (scene.crashed and name in ("pop", "next", "min", "max")):
            keyword = "default=" if name in ("min", "max") else ""
            argument = scene.operand(node.args[0].value)
            yield from (
                (w, f"{scene.text(node.func)}({argument}, {keyword}{d})")
                for d, w in defaults.items()
            )


@template(cst.BinaryOperation)
def unhashable_items(node: cst.BinaryOperation, scene: TemplateContext) -> Iterator[Change]:
    """It makes sets of items that cannot be hashed."""
    relation = {"-": "not in", "&": "in"}.get(scene.text(node.operator))
    left, right = (
        side.args[0].value if isinstance(side, cst.Call) and m.matches(side, _AS_SET) else side
        for side in (node.left, node.right)
    )
    if relation and scene.crashed and (left, right) != (node.left, node.right):
        yield (
            0.9,
            f"[item for item in {scene.operand(left)} if item {relation} {scene.operand(right)}]",
        )


@template(cst.ListComp, cst.SetComp, cst.GeneratorExp)
def unfiltered(
    node: cst.ListComp | cst.SetComp | cst.GeneratorExp, scene: TemplateContext
) -> Iterator[Change]:
    """It takes in items that are None or empty."""
    end, item = scene.span(node.for_in)[1], scene.operand(node.elt)
    texts = {value.text for value in scene.values(node.elt)}
    if "None" in texts:
        yield 0.9, Edit(scene.place.file, end, end, f" if {item} is not None")
    if texts & {"''", "[]", "()", "{}"}:
        yield 0.75, Edit(scene.place.file, end, end, f" if {item}")


@template(cst.Call)
def surplus_call(node: cst.Call, scene: TemplateContext) -> Iterator[Change]:
    """The call should not be there."""
    for argument in node.args[:2]:
        if not argument.star and not isinstance(argument.value, cst.GeneratorExp):
            alike = scene.types(argument.value) == scene.types(node)
            yield 0.5 if alike and len(node.args) == 1 else 0.25, scene.text(argument.value)
    if isinstance(node.func, cst.Attribute) and not m.matches(node.func.value, m.Name("self")):
        alike = scene.types(node.func.value) == scene.types(node)
        yield 0.55 if alike else 0.2, scene.text(node.func.value)


@template(cst.Call, cst.Name, cst.Attribute)
def not_run(node: cst.BaseExpression, scene: TemplateContext) -> Iterator[Change]:
    """It is never awaited or called, so its result is never made."""
    types = scene.types(node)
    if types & {"coroutine", "Task", "Future"} and not isinstance(scene.parent(node), cst.Await):
        yield 1.0 if isinstance(node, cst.Call) else 0.7, f"await {scene.text(node)}"
    if types & {"method", "builtin_function_or_method", "function"} and isinstance(
        node, cst.Attribute
    ):
        yield 0.8, f"{scene.text(node)}()"
