"""Rewrites a syntax tree so that a recorded request reports each statement and value.

Each function gets two bodies: `if <this request is recorded>: <reporting copy> else: <its own>`.
Other requests pay for one look at a context variable per call. The hooks are builtins and add no
local variable, so `locals()` and closures stay as they are.
"""

from __future__ import annotations

import ast
import pickle
from typing import Any, Callable, TypeVar, Union

from ..rewrite import rewriter
from . import decompilers
from . import trace_buffer as hooks
from .trace_buffer import Site

Node = TypeVar("Node", bound=ast.AST)
Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These are no values of their own, so only their parts can be wrapped.
_FRAGMENTS = frozenset({"Starred", "Slice", "FormattedValue", "Interpolation", "keyword"})
_TABLE_NODES = 200


def first_line(function: Function) -> int:
    """The line that the function's code object names as its first."""
    return min([function.lineno, *(node.lineno for node in function.decorator_list)])


class Instrumenter:
    """Rewrites one file. `path` is relative to the repo."""

    def __init__(self, path: str, wanted: Callable[[Function], bool] = lambda _: True) -> None:
        self._path = path
        self._wanted = wanted
        self._names: list[str] = []
        self._owner = -1
        self._inner = 0
        self._bound: dict[str, int] = {}
        decompilers.install_hooks()

    @rewriter.in_parts
    def functions(self, tree: ast.AST) -> None:
        """Give every function under `tree` its second body."""
        for node in ast.iter_child_nodes(tree):
            if isinstance(node, _FUNCTIONS):
                self._function(node)
            elif isinstance(node, ast.ClassDef):
                self._names.append(node.name)
                self.functions(node)
                self._names.pop()
            elif not isinstance(node, ast.expr):
                self.functions(node)

    def module(self, tree: ast.Module) -> None:
        """Make the module's own statements report too, for a recorded import."""
        _hoist_declarations(tree)  # They mean nothing here, and a loop's second body repeats them.
        head, body = _split_head(tree.body)
        if body:
            self._owner = self._site("enter", body[0], "<module>")
            tree.body = [*head, _say(hooks.ENTER, self._owner, body[0]), *self._block(body)]
            ast.fix_missing_locations(tree)

    def _function(self, node: Function) -> None:
        outside = self._owner, self._inner, self._bound
        self._names.append(node.name)
        head, body = _split_head(node.body)
        if body and self._wanted(node):
            declarations = _hoist_declarations(node)
            head, body = _split_head(node.body)
            self._owner = -1
            self._owner, self._inner, self._bound = self._site("enter", node, node.name), 0, {}
            reporting = self._reporting_body(node, _copy(body))
            self.functions(node)
            guard = _call(hooks.ON, node)
            choice = ast.fix_missing_locations(_at(ast.If(guard, reporting, body), node))
            node.body = [*head, *declarations, choice]
        else:
            self.functions(node)
        self._names.pop()
        self._owner, self._inner, self._bound = outside

    def _reporting_body(self, node: Function, body: list[ast.stmt]) -> list[ast.stmt]:
        spec = node.args
        every = [*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg]
        start = [self._stored("param", a, a.arg) for a in every if a is not None]
        if checks := {s.lineno for s in body if hasattr(s, "recompiled")}:
            # A type checker reads the arguments first, at the line that it gave to its check.
            own = [s for s in body if not hasattr(s, "injected")][:1]
            start += [self._note("line", s) for s in own if s.lineno in checks]
            start += [self._stored("name", a, a.arg) for a in every if a is not None]
        escape = [_say(hooks.ERROR, self._site("raise", node), node), _at(ast.Raise(), node)]
        handler = _at(ast.ExceptHandler(None, None, escape), node)
        guarded = _at(ast.Try(self._block(body), [handler], [], []), node)
        return [_say(hooks.ENTER, self._owner, node), *start, guarded]

    def _site(self, kind: str, node: Any, name: str = "", link: int = -1) -> int:
        span = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        function = ".".join(self._names) or "<module>"
        site = Site(kind, self._path, *span, name, function, self._owner, link, _label(node))
        return hooks.SITES.number(site)

    def _report(self, site: int, value: ast.expr, hook: str = hooks.VALUE) -> ast.expr:
        hook = hooks.INNER if self._inner else hook
        return _call(hook, value, _at(ast.Constant(site), value), value)

    def _note(self, kind: str, node: Any, name: str = "") -> ast.stmt:
        nothing = _at(ast.Constant(None), node)
        return _at(ast.Expr(self._report(self._site(kind, node, name), nothing)), node)

    def _stored(self, kind: str, node: Any, name: str, link: int = -1) -> ast.stmt:
        site = self._site(kind, node, name, link)
        return _at(ast.Expr(self._report(site, _name(name, node))), node)

    def _block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for node in body:
            if getattr(node, "injected", False):
                self._injected(node, block)
            else:
                block += [self._note("line", node), node, *self._statement(node)]
        return block

    def _injected(self, node: ast.stmt, block: list[ast.stmt]) -> None:
        """A probe's or a type checker's statement reports nothing, but may enclose the user's."""
        for field in ("body", "orelse", "finalbody"):
            if inside := getattr(node, field, None):
                setattr(node, field, self._block(inside))
        block.append(node)

    def _statement(self, node: Any) -> list[ast.stmt]:
        """Rewrite a statement in place, and return the statements to run after it."""
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Delete)):
            return self._assignment(node)
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            self._definition(node)
            return []
        if isinstance(node, ast.Return):
            result = self._value(node.value) if node.value else _at(ast.Constant(None), node)
            if node.value:
                node.value = self._report(self._site("return", node), result, hooks.RESULT)
            return []
        start: list[ast.stmt] = []
        plain = _copy(node) if isinstance(node, (ast.For, ast.AsyncFor, ast.While)) else None
        if isinstance(node, (ast.For, ast.AsyncFor)):
            each = self._site("each", node.iter)
            node.iter = self._report(each, self._value(node.iter))
            start = self._targets(node.target, each)
        elif isinstance(node, (ast.With, ast.AsyncWith)):
            for item in node.items:
                item.context_expr = self._value(item.context_expr)
                start += self._targets(item.optional_vars) if item.optional_vars else []
        elif isinstance(node, (ast.If, ast.While, ast.Assert)):
            node.test = self._test(node.test)
        elif type(node).__name__ != "TypeAlias":
            self._parts(node)
        self._blocks(node, start)
        if plain:  # A recording that runs out of time lets the loop go on at its own speed.
            self.functions(plain)
            node.body = [_at(ast.If(_call(hooks.ON, node), node.body, plain.body), node)]
            if isinstance(node, ast.While):
                node.test = _at(ast.IfExp(_call(hooks.ON, node), node.test, plain.test), node.test)
        return []

    def _blocks(self, node: Any, start: list[ast.stmt]) -> None:
        for field in ("body", "orelse", "finalbody"):
            if getattr(node, field, None):
                setattr(node, field, start * (field == "body") + self._block(getattr(node, field)))
        for case in getattr(node, "cases", ()):
            case.body = self._block(case.body)
        for handler in getattr(node, "handlers", ()):
            caught = _say(hooks.ERROR, self._site("handle", handler, handler.name or ""), handler)
            handler.body = [caught] * (not self._inner) + self._block(handler.body)

    def _assignment(self, node: Any) -> list[ast.stmt]:
        if isinstance(node, ast.AnnAssign) and node.value is None:
            return []
        targets = getattr(node, "targets", None) or [node.target]
        if isinstance(node, ast.Delete):
            targets = [target for target in targets if not isinstance(target, ast.Name)]
        elif isinstance(node.value, ast.Constant):
            node.value = self._report(self._site("value", node.value), node.value)
        else:
            node.value = self._value(node.value)
        return [after for target in targets for after in self._targets(target)]

    def _targets(self, target: ast.expr, link: int = -1) -> list[ast.stmt]:
        if isinstance(target, ast.Name):
            return [self._stored("store", target, target.id, link)]
        if isinstance(target, (ast.Attribute, ast.Subscript)):
            name = getattr(target, "attr", "[]")
            written = self._note("written", target, name)
            self._parts(target)
            target.value = self._report(self._site("owner", target, name), target.value)
            return [written]
        parts = [target.value] if isinstance(target, ast.Starred) else getattr(target, "elts", [])
        names = [part for part in parts if link < 0 or not isinstance(part, ast.Attribute)]
        return [after for part in names for after in self._targets(part, link)]

    def _definition(self, node: Function | ast.ClassDef) -> None:
        if isinstance(node, ast.ClassDef):
            declarations = _hoist_declarations(node)
            head, body = _split_head(node.body)
            self._names.append(node.name)
            self._inner += 1
            node.body = [*head, *declarations, *self._block(body)]
            self._inner -= 1
            self._names.pop()
            return
        node.decorator_list = [self._value(decorator) for decorator in node.decorator_list]
        node.args.defaults = [self._value(default) for default in node.args.defaults]
        self._function(node)

    def _test(self, node: ast.expr) -> ast.expr:
        """Report a condition's truth, asking each operand for it only once."""
        site = self._site("test", node)
        if isinstance(node, ast.BoolOp):
            node.values = [self._test(value) for value in node.values]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self._test(node.operand)
        elif isinstance(node, (ast.Compare, ast.IfExp)):
            self._parts(node)
        else:
            node = self._value(node)
        yes, no = (_at(ast.Constant(truth), node) for truth in (True, False))
        return self._report(site, _at(ast.IfExp(node, yes, no), node))

    def _value(self, node: Any) -> Any:
        if isinstance(node, ast.Constant):
            return node
        if getattr(node, "injected", False) or type(node).__name__ in _FRAGMENTS:
            self._parts(node)
            return node
        if isinstance(node, ast.Name):
            if node.id.startswith("__autodebugger"):
                return node
            return self._report(
                self._site("name", node, node.id, self._bound.get(node.id, -1)), node
            )
        if isinstance(node, ast.Lambda):
            return self._report(*self._lambda(node))
        if isinstance(node, ast.GeneratorExp) and not node.generators[0].is_async:
            return self._report(*self._generator(node))
        if isinstance(node, _COMPREHENSIONS):
            self._inner_scope(node)
        elif not _is_table(node):
            self._parts(node)
        if isinstance(node, ast.Tuple) and any(isinstance(e, ast.Slice) for e in node.elts):
            return node
        if isinstance(node, ast.Yield) and node.value:
            node.value = self._report(self._site("yield", node), node.value, hooks.RESULT)
        return self._report(self._site(*_describe(node)), node)

    def _parts(self, node: Any) -> None:
        for field, child in ast.iter_fields(node):
            if (field == "func" and isinstance(child, (ast.Name, ast.Attribute))) or (
                field == "format_spec" and child
            ):
                self._parts(child)
            elif field == "test" and isinstance(node, ast.IfExp):
                node.test = self._test(child)
            elif isinstance(child, ast.expr) and field != "target":
                setattr(node, field, self._value(child))
            elif isinstance(child, list):
                child[:] = [self._element(node, element) for element in child]

    def _element(self, parent: ast.AST, node: Any) -> Any:
        if isinstance(parent, ast.BoolOp) and isinstance(node, (ast.BoolOp, ast.IfExp)):
            self._parts(node)  # Wrapped, it would ask an operand for its truth twice.
            return node
        return self._value(node) if isinstance(node, (ast.expr, ast.keyword)) else node

    def _lambda(self, node: ast.Lambda) -> tuple[int, ast.expr]:
        plain = _copy(node)
        plain.args.defaults, plain.args.kw_defaults = [], [None] * len(plain.args.kwonlyargs)
        self._inner_scope(node)
        return self._site("value", node), _call(decompilers.LAMBDA, node, node, plain)

    def _generator(self, node: ast.GeneratorExp) -> tuple[int, ast.expr]:
        plain = _copy(node)
        self._inner_scope(node)
        first = node.generators[0].iter
        for each in (node, plain):
            each.generators[0].iter = _call(decompilers.TAKE, first)
        may_report = _call(decompilers.HOLD, first, _call(decompilers.ITER, first, first))
        return self._site("value", node), _at(ast.IfExp(may_report, node, plain), node)

    def _inner_scope(self, node: Any) -> None:
        """Lambdas and comprehensions report as a part of the function that holds them."""
        outside = self._inner, self._bound
        self._bound = dict(self._bound)
        for clause in getattr(node, "generators", ()):
            each = self._site("each", clause.iter)
            clause.iter = self._report(each, self._value(clause.iter))
            self._inner += 1
            names = (n.id for n in ast.walk(clause.target) if isinstance(n, ast.Name))
            self._bound.update(dict.fromkeys(names, each))
            clause.ifs = [self._test(test) for test in clause.ifs]
        if isinstance(node, ast.Lambda):
            self._inner += 1
            names = (a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg))
            self._bound.update(dict.fromkeys(names, hooks.PASSED_IN))
        self._parts(node)
        self._inner, self._bound = outside


def _describe(node: ast.expr) -> tuple[str, ast.expr, str]:
    if isinstance(node, ast.Attribute):
        return "attribute", node, node.attr
    if isinstance(node, ast.NamedExpr):
        return "bind", node, node.target.id
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute):
            return "method", node, node.func.attr
        return "call", node, getattr(node.func, "id", "")
    return "item" if isinstance(node, ast.Subscript) else "value", node, ""


def _label(node: Any) -> str:
    """The key that a value was looked up by, which may show that it is a secret."""
    key = node.slice if isinstance(node, ast.Subscript) else None
    if isinstance(node, ast.Call) and node.args and isinstance(node.func, ast.Attribute):
        key = node.args[0] if node.func.attr.startswith(("get", "pop")) else None
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else ""


def _is_table(node: ast.expr) -> bool:
    """A long literal is one value; reporting each entry would drown the rest."""
    if not isinstance(node, (ast.Dict, ast.List, ast.Tuple, ast.Set)):
        return False
    return any(count > _TABLE_NODES for count, _ in enumerate(ast.walk(node)))


def _split_head(body: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Split off what has to stay first: a docstring and `__future__` imports."""
    first = getattr(body[0], "value", None) if body and isinstance(body[0], ast.Expr) else None
    count = int(isinstance(first, ast.Constant) and isinstance(first.value, str))
    while count < len(body) and getattr(body[count], "module", "") == "__future__":
        count += 1
    return body[:count], body[count:]


def _hoist_declarations(scope: ast.AST) -> list[ast.stmt]:
    """Take out `global` and `nonlocal`, which may not follow a use in the other body."""
    found: list[ast.stmt] = []
    for _, children in ast.iter_fields(scope):
        for index, child in enumerate(children if isinstance(children, list) else ()):
            if isinstance(child, (ast.Global, ast.Nonlocal)):
                found.append(child)
                children[index] = _at(ast.Pass(), child)
            elif isinstance(child, ast.AST) and not isinstance(
                child, (ast.expr, ast.ClassDef, *_FUNCTIONS)
            ):
                found += _hoist_declarations(child)
    return found


def _at(node: Node, place: Any) -> Node:
    return ast.copy_location(node, place)


def _name(name: str, place: Any) -> Any:
    return _at(ast.Name(name, ast.Load()), place)


def _call(hook: str, place: Any, *arguments: ast.expr) -> ast.expr:
    return _at(ast.Call(_name(hook, place), list(arguments), []), place)


def _say(hook: str, site: int, place: Any) -> Any:
    return _at(ast.Expr(_call(hook, place, _at(ast.Constant(site), place))), place)


def _copy(nodes: Any) -> Any:
    return pickle.loads(pickle.dumps(nodes))  # Several times quicker than deepcopy.


def _forget_sites() -> None:
    """A large recording has megabytes of them."""
    hooks.SITES = hooks.Sites()


rewriter.when_restored.append(_forget_sites)
