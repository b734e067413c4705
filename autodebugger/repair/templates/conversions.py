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
_LOCAL_TIME = r"\.(now\(\)|today\(\)|fromtimestamp\([^,]*\))"
_NUMERAL = re.compile(r"b?'-?(\d+\.?\d*|\.\d+)'")
"""A number as text, or as the bytes that Redis gives."""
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
def raw_text(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """The text is used without being cleaned or escaped."""
    values, parent = context.values(node), context.parent(node)
    # Keys and names are normalised before they are compared; long texts seldom are.
    short = all(len(value.text) <= 42 for value in values)
    compared = short and isinstance(parent, cst.Comparison | cst.ComparisonTarget | cst.Index)
    for weight, call in cleanings(values):
        yield weight * (1.0 if compared else 0.55), context.operand(node) + call
        if compared and isinstance(parent, cst.Comparison) and call in (".lower()", ".strip()"):
            other = parent.comparisons[0].comparator
            if context.values(other):
                yield 0.8, [context.replace(n, context.operand(n) + call) for n in (node, other)]
    special = any(isinstance(v.plain, str) and set(v.plain) & set(".*+?[]()\\^$|-") for v in values)
    if special and "re." in context.module.text(context.function or context.statement.node):
        yield 0.7, f"re.escape({context.text(node)})"


@template(*_VALUES)
def wrong_type(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """The value is of the wrong type."""
    if context.only_tested(node):
        return
    values, text = context.values(node), context.text(node)
    types = context.types(node)
    about_types = context.localization.symptom.exception in (
        "TypeError",
        "AttributeError",
        "KeyError",
    )
    weight = 0.7 if about_types and context.crashed else 0.45 if about_types else 0.35
    if any(_NUMERAL.fullmatch(v.text if v.plain is None else repr(v.plain)) for v in values):
        yield weight, f"int({text})"
        yield weight * 0.9, f"float({text})"
    if types & NUMBERS:
        yield from ((weight * 0.8, f"{name}({text})") for name in ("str", "float"))
    elif types - {"str", "bool", "NoneType"} and context.crashed:
        yield weight * 0.7, f"str({text})"
    if "bytes" in types:
        yield weight + 0.2, f"{context.operand(node)}.decode()"
    if "str" in types and context.crashed:
        yield weight * 0.7, f"{context.operand(node)}.encode()"
        yield 0.3, f"[{text}]"
    if types & _ITERATORS or types & {"tuple", "set"}:
        yield 0.8 if types & _ITERATORS else weight * 0.7, f"list({text})"
    if "list" in types:
        yield weight * 0.6, f"tuple({text})"


@template(*_VALUES)
def naive_time(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """It mixes times that have a zone with times that have none, or times with dates."""
    if "datetime" not in context.types(node):
        return
    text, source = context.operand(node), context.module.source.text
    yield 0.4, f"{text}.replace(tzinfo=None)"
    yield 0.5, f"{text}.date()"
    zones = [zone for zone in ("UTC", "timezone.utc") if zone.partition(".")[0] in source][:1]
    zones += [f"{term}.tzinfo" for term, seen in context.terms.items() if "datetime" in seen.types][
        :3
    ]
    # The local clock's reading under another zone's name is another moment, hours away.
    local = re.search(rf"{_LOCAL_TIME}$", text) or re.search(
        rf"(?<![\w.]){re.escape(text)} = [\w.]*{_LOCAL_TIME}", source
    )
    for zone in zones:
        if not local:
            yield 0.6, f"{text}.replace(tzinfo={zone})"
        yield 0.6 if local else 0.5, f"{text}.astimezone({zone})"


@template(cst.Name, cst.Attribute, cst.Subscript, cst.Call)
def shared_container(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """It changes a container that something else still uses."""
    statement = context.statement.node
    handed_on = context.parent(node) is None or isinstance(
        context.parent(node), cst.Arg | cst.BooleanOperation
    )
    for kind in context.types(node) & {"list", "dict", "set"} if handed_on else ():
        whole = context.parent(node) is None and isinstance(statement, ast.Assign | ast.For)
        yield 0.85 if whole else 0.5, f"{kind}({context.text(node)})"


@template(*_VALUES)
def order(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """The items come in the wrong order."""
    parent = context.parent(node)
    consumed = parent is None or isinstance(parent, cst.Arg | cst.CompFor)
    if consumed and context.types(node) & {"list", "set", "dict_keys", "dict_items", "tuple"}:
        yield 0.4, f"sorted({context.text(node)})"
        yield 0.3, f"{context.operand(node)}[::-1]"
        yield 0.3, f"sorted({context.text(node)}, key=len, reverse=True)"


@template(cst.Name, cst.Attribute, cst.Call, cst.Subscript)
def missing_default(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """It has no default for a value that can be None or empty."""
    if context.crashed and any(value.text in ("[]", "()") for value in context.values(node)):
        for only in ('""', "0", "None") if not context.only_tested(node) else ():
            yield 0.55, f"{context.operand(node)} or [{only}]"
    unused = isinstance(context.statement.node, ast.Expr) and context.parent(node) is None
    if "NoneType" in context.types(node) and not context.only_tested(node) and not unused:
        for default in ('""', "0", "[]", "{}"):
            yield 0.55, f"{context.operand(node)} or {default}"
        for term in [t for t, seen in context.terms.items() if "NoneType" not in seen.types][:8]:
            yield 0.3, f"{context.operand(node)} or {term}"


@template(cst.Subscript, cst.Attribute, cst.Call)
def failing_lookup(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """The look-up fails when there is nothing to find."""
    defaults = {"None": 0.7, "0": 0.6, '""': 0.6, "[]": 0.55, "{}": 0.5, "False": 0.4}
    if (
        isinstance(node, cst.Subscript)
        and context.crashed
        and "str" not in context.types(node.value)
    ):
        key, subject = context.text(node.slice[0].slice), context.operand(node.value)
        yield 0.8, f"{subject}.get({key})"
        shown = " ".join(value.text for value in context.values(node.value))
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
    elif isinstance(node, cst.Attribute) and context.crashed and not context.is_callee(node):
        if context.localization.symptom.exception == "AttributeError":
            lookup = f'getattr({context.text(node.value)}, "{node.attr.value}"'
            yield from ((w * 0.6, f"{lookup}, {d})") for d, w in defaults.items())
    elif isinstance(node, cst.Call) and len(node.args) == 1:
        name = context.text(node.func).rpartition(".")[2]
        if name == "get" or (context.crashed and name in ("pop", "next", "min", "max")):
            keyword = "default=" if name in ("min", "max") else ""
            argument = context.operand(node.args[0].value)
            yield from (
                (w, f"{context.text(node.func)}({argument}, {keyword}{d})")
                for d, w in defaults.items()
            )


@template(cst.BinaryOperation)
def unhashable_items(node: cst.BinaryOperation, context: TemplateContext) -> Iterator[Change]:
    """It makes sets of items that cannot be hashed."""
    relation = {"-": "not in", "&": "in"}.get(context.text(node.operator))
    left, right = (
        side.args[0].value if isinstance(side, cst.Call) and m.matches(side, _AS_SET) else side
        for side in (node.left, node.right)
    )
    if relation and context.crashed and (left, right) != (node.left, node.right):
        items, bound = context.operand(left), context.operand(right)
        yield 0.9, f"[item for item in {items} if item {relation} {bound}]"


@template(cst.ListComp, cst.SetComp, cst.GeneratorExp)
def unfiltered(
    node: cst.ListComp | cst.SetComp | cst.GeneratorExp, context: TemplateContext
) -> Iterator[Change]:
    """It takes in items that are None or empty."""
    end, item = context.span(node.for_in)[1], context.operand(node.elt)
    texts = {value.text for value in context.values(node.elt)}
    if "None" in texts:
        yield 0.9, Edit(context.place.file, end, end, f" if {item} is not None")
    if texts & {"''", "[]", "()", "{}"}:
        yield 0.75, Edit(context.place.file, end, end, f" if {item}")


@template(cst.Call)
def surplus_call(node: cst.Call, context: TemplateContext) -> Iterator[Change]:
    """The call should not be there."""
    for argument in node.args[:2]:
        if not argument.star and not isinstance(argument.value, cst.GeneratorExp):
            alike = context.types(argument.value) == context.types(node)
            yield 0.5 if alike and len(node.args) == 1 else 0.25, context.text(argument.value)
    if isinstance(node.func, cst.Attribute) and not m.matches(node.func.value, m.Name("self")):
        alike = context.types(node.func.value) == context.types(node)
        yield 0.55 if alike else 0.2, context.text(node.func.value)


@template(cst.Call, cst.Name, cst.Attribute)
def not_run(node: cst.BaseExpression, context: TemplateContext) -> Iterator[Change]:
    """It is never awaited or called, so its result is never made."""
    types = context.types(node)
    if types & {"coroutine", "Task", "Future"} and not isinstance(context.parent(node), cst.Await):
        yield 1.0 if isinstance(node, cst.Call) else 0.7, f"await {context.text(node)}"
    if types & {"method", "builtin_function_or_method", "function"} and isinstance(
        node, cst.Attribute
    ):
        yield 0.8, f"{context.text(node)}()"
