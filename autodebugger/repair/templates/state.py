"""State that outlives the call or the request that it belongs to."""

import ast
import re
from collections.abc import Iterator

import libcst as cst

from autodebugger.codebase.text import Edit
from autodebugger.localize.statements import Function
from autodebugger.repair.context import TemplateContext
from autodebugger.repair.templates import Change, template

_FRESH = (ast.List, ast.Dict, ast.Set, ast.Call)


def _first_statement(function: Function) -> ast.stmt:
    has_docstring = ast.get_docstring(function) is not None
    return function.body[min(has_docstring, len(function.body) - 1)]


def _at_start(context: TemplateContext, function: Function, *lines: str) -> Edit:
    first = _first_statement(function)
    indent = context.module.source.line(first.lineno)[: first.col_offset]
    return context.insert("".join(f"{indent}{line}\n" for line in lines), before=first)


@template(ast.stmt)
def mutable_default(node: ast.stmt, context: TemplateContext) -> Iterator[Change]:
    """A default is made once, and then shared by every call."""
    function = node if isinstance(node, Function) else context.function
    if function is None:
        return
    spec = function.args
    pairs = [*zip(reversed([*spec.posonlyargs, *spec.args]), reversed(spec.defaults), strict=False)]
    used = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
    for parameter, default in (*pairs, *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)):
        if isinstance(default, _FRESH) and parameter.arg in used:
            name, text = parameter.arg, context.module.text(default)
            edits = [
                Edit(context.place.file, *context.module.span(default), "None"),
                _at_start(context, function, f"if {name} is None:", f"    {name} = {text}"),
            ]
            if parameter.annotation and "None" not in ast.unparse(parameter.annotation):
                end = context.module.span(parameter.annotation)[1]
                yield 1.0, [*edits, Edit(context.place.file, end, end, " | None")]
            yield 0.95, edits


@template(ast.Assign)
def attribute_as_local(node: ast.Assign, context: TemplateContext) -> Iterator[Change]:
    """It keeps a value on the object, though it holds for this call only."""
    target, function = node.targets[0], context.function
    if not function or function.name == "__init__" or not isinstance(target, ast.Attribute):
        return
    text, local = context.module.text(target), target.attr.lstrip("_")
    if re.search(rf"(?<![\w.]){local}\b(?!=)", ast.unparse(function.body)):  # type: ignore[arg-type]
        local = f"own_{local}"
    uses = (n for n in ast.walk(function) if isinstance(n, ast.Attribute))
    edits = [
        Edit(context.place.file, *context.module.span(n), local)
        for n in uses
        if context.module.text(n) == text
    ]
    yield 0.85, [_at_start(context, function, f"{local} = {text}"), *edits]


@template(ast.Assign, ast.AnnAssign)
def shared_by_instances(
    node: ast.Assign | ast.AnnAssign, context: TemplateContext
) -> Iterator[Change]:
    """A container on the class is shared by all of its instances."""
    owner = context.statement.parent.node if context.statement.parent else None
    target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
    if not isinstance(owner, ast.ClassDef) or not isinstance(node.value, _FRESH):
        return
    line = f"self.{context.module.text(target)} = {context.module.text(node.value)}"
    for method in owner.body:
        if isinstance(method, ast.FunctionDef) and method.name == "__init__":
            yield 0.95, [context.replace_lines(""), _at_start(context, method, line)]
            return
    yield (
        0.8,
        context.replace_lines(f"{context.indent}def __init__(self):\n{context.indent * 2}{line}\n"),
    )


@template(ast.stmt)
def never_reset(node: ast.stmt, context: TemplateContext) -> Iterator[Change]:
    """What an earlier call left behind is never cleared."""
    function, observed = context.function, context.localization.observed
    if (
        not function
        or not context.whole
        or not isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.Delete)
    ):
        return
    for term, seen in context.terms.items():
        outlives = "." in term or not any(
            s.site.kind in ("store", "param") and s.site.name == term for s in context.around
        )
        if outlives and seen.types & {"list", "dict", "set"} and term in context.module.text(node):
            yield 0.45, _at_start(context, function, f"{term}.clear()")
    if not context.localization.flow.recording.starts[1:]:
        return
    for top in context.module.tree.body:
        if isinstance(top, Function) and any("cache" in ast.unparse(d) for d in top.decorator_list):
            yield 0.75, context.insert(f"{context.indent}{top.name}.cache_clear()\n", after=node)
    stores = [
        s for s in observed.by_number.values() if s.site.kind == "owner" and s.site.name == "[]"
    ]
    owners = {
        context.module.text(s.site).partition("[")[0]
        for s in stores
        if s.site.file == context.place.file
    }
    for owner in sorted(owners - set(context.terms))[:4]:
        for key in [s.site.name for s in context.around if s.site.kind == "param"][:4]:
            yield 0.6, context.insert(f"{context.indent}{owner}.pop({key}, None)\n", after=node)
        yield 0.5, context.insert(f"{context.indent}{owner}.clear()\n", after=node)


@template(ast.stmt)
def stale_cache(node: ast.stmt, context: TemplateContext) -> Iterator[Change]:
    """Its result is cached, though it can change."""
    function = node if isinstance(node, Function) else context.function
    for decorator in function.decorator_list if function else ():
        name = ast.unparse(getattr(decorator, "func", decorator))
        start, end = (
            context.module.source.offset(n)
            for n in (decorator.lineno, (decorator.end_lineno or 0) + 1)
        )
        if name.endswith("cached_property"):
            yield 0.7, Edit(context.place.file, *context.module.span(decorator), "property")
        elif "cache" in name or "memo" in name:
            yield 0.6, Edit(context.place.file, start, end, "")


@template(cst.Lambda)
def late_binding(node: cst.Lambda, context: TemplateContext) -> Iterator[Change]:
    """The lambda sees the loop's last value, and not its own."""
    loops = [s.node for s in context.statement.ancestors()] + list(ast.walk(context.statement.node))
    targets = (loop.target for loop in loops if isinstance(loop, ast.For | ast.comprehension))
    names = {n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)}
    body = context.text(node.body)
    if used := [f"{name}={name}" for name in sorted(names) if re.search(rf"\b{name}\b", body)]:
        parameters = ", ".join(filter(None, (context.text(node.params).strip(), *used)))
        yield 1.0, f"lambda {parameters}: {body}"


@template(cst.BinaryOperation)
def repeated_row(node: cst.BinaryOperation, context: TemplateContext) -> Iterator[Change]:
    """Repeating a list repeats one and the same inner object."""
    if isinstance(node.operator, cst.Multiply) and isinstance(node.left, cst.List):
        for element in node.left.elements[:1]:
            if context.types(element.value) & {"list", "dict", "set"}:
                yield (
                    1.0,
                    f"[{context.text(element.value)} for _ in range({context.text(node.right)})]",
                )
