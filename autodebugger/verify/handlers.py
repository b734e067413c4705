"""Telling an exception that a patch swallows from one that it deals with."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterator

from autodebugger.verify.literals import literal_data

_BROAD = frozenset({"Exception", "BaseException"})
# These mean that the code is wrong, not that its input is.
_MISTAKES = frozenset({"AttributeError", "NameError", "TypeError", "UnboundLocalError"})
# What these raise is about their argument, and comes from nowhere deeper.
_CONVERSIONS = frozenset(dir(builtins)) | {
    *("Decimal", "Fraction", "UUID", "date", "datetime", "fromisoformat", "loads", "strptime"),
    *("decode", "encode", "get", "index", "lower", "pop", "remove", "split", "strip"),
}
_OPERATIONS = frozenset({ast.AugAssign, ast.BinOp, ast.Call, ast.Compare, ast.Subscript})
_REPORTS = frozenset({"print", "debug", "info", "warn", "warning", "error", "exception", "log"})


def swallowed(old: list[ast.stmt], new: list[ast.stmt]) -> Iterator[tuple[int, str]]:
    """The line and the reason of each way to lose an exception that only `new` has."""
    had = Counter(why for _, why in _losses(old))
    for line, why in _losses(new):
        had[why] -= 1
        if had[why] < 0:
            yield line, why


def is_a_conversion(statement: ast.stmt) -> bool:
    """Whether all that it can raise is about its own operands."""
    calls = {_name(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)}
    return not hasattr(statement, "body") and calls <= _CONVERSIONS


def _losses(statements: list[ast.stmt]) -> Iterator[tuple[int, str]]:
    for node in (n for statement in statements for n in ast.walk(statement)):
        if isinstance(node, ast.Try | ast.TryStar):
            for handler in node.handlers:
                for name in _lost_by(handler, node.body):
                    yield handler.lineno, f"it swallows {name}"
            if any(isinstance(n, ast.Return) for s in node.finalbody for n in ast.walk(s)):
                yield node.finalbody[0].lineno, "its `return` in `finally` swallows any exception"
        elif isinstance(node, ast.Call):
            if _name(node.func) == "suppress":
                yield from ((node.lineno, f"it swallows {_name(kind)}") for kind in node.args)
            elif _name(node.func) in ("errorhandler", "exception_handler"):
                for name in filter((_BROAD | _MISTAKES).__contains__, map(_name, node.args)):
                    yield node.lineno, f"it swallows {name} for every request"


def _lost_by(handler: ast.ExceptHandler, tried: list[ast.stmt]) -> Iterator[str]:
    """A handler deals with an exception if it raises, or falls back from one narrow step."""
    if _always_raises(handler.body):
        return
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    acts = [statement for statement in handler.body if not _does_nothing(statement)]
    gives_up = all(_is_constant_result(statement) for statement in acts)
    for name in (_name(kind) if kind else "BaseException" for kind in kinds):
        one_step = len(tried) == 1 and _is_its_own_error(tried[0], name)
        # `int(None)` raises TypeError where `int("x")` raises ValueError, so they go together.
        mistake = name in _MISTAKES and ((gives_up and len(kinds) == 1) or not one_step)
        if name in _BROAD or not acts or mistake or (gives_up and not one_step):
            yield name


def _is_its_own_error(statement: ast.stmt, name: str) -> bool:
    """To read an attribute raises AttributeError. Any other error is from the code behind it."""
    kinds = {type(node) for node in ast.walk(statement)}
    only_reads = ast.Attribute in kinds and not kinds & _OPERATIONS
    return is_a_conversion(statement) and (name == "AttributeError" or not only_reads)


def _always_raises(body: list[ast.stmt]) -> bool:
    last = body[-1]
    if any(isinstance(node, ast.Return) for statement in body for node in ast.walk(statement)):
        return False
    if isinstance(last, ast.If):
        return bool(last.orelse) and _always_raises(last.body) and _always_raises(last.orelse)
    aborts = isinstance(last, ast.Expr) and _name(getattr(last.value, "func", last)) == "abort"
    return aborts or isinstance(last, ast.Raise)


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Continue() | ast.Break() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Return(value=None):
            return True
        case ast.Expr(value=ast.Call(func=function)):
            return _name(function) in _REPORTS
    return False


def _is_constant_result(statement: ast.stmt) -> bool:
    value = statement.value if isinstance(statement, ast.Return | ast.Assign) else None
    return value is not None and literal_data(value) is not ...


def _name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
