"""The expressions and checks of one file, indexed so that a patch can borrow from them."""

import ast
import builtins
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from autodebugger.localize.statements import COMPOUND, Function, Module

_MAX_TEXT = 110
_TOKEN = re.compile(r"""\w+|"[^"]*"|'[^']*'|[^\w\s]+""")
_UNMOVABLE = (ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
_HOLE = "\0"


@dataclass(frozen=True)
class Ingredient:
    text: str
    needs: frozenset[str]
    """The names that must be in scope where it is used."""
    line: int

    def around(self, text: str) -> str:
        """Of a step: the step, taken on another value."""
        return self.text.replace(_HOLE, text)


class Ingredients:
    def __init__(self, module: Module) -> None:
        self.names = frozenset(dir(builtins)) | _bound_in(module.tree)
        """What any statement of the file can use."""
        self.expressions: defaultdict[str, dict[str, Ingredient]] = defaultdict(dict)
        """By each name that they use."""
        self.steps: defaultdict[str, dict[str, Ingredient]] = defaultdict(dict)
        """Calls and look-ups made for their result, by the last word of what they are made on."""
        self.checks: list[tuple[Ingredient, ast.If]] = []
        """Short `if` statements with no `else`."""
        self._module = module
        nodes = list(ast.walk(module.tree))
        unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
        unused |= {node.func for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if isinstance(node, ast.If) and not node.orelse:
                self._add_check(node)
            elif isinstance(node, COMPOUND | ast.Attribute | ast.IfExp) and node not in unused:
                self._add_expression(node)

    def _add_check(self, node: ast.If) -> None:
        line = self._module.source.line(node.lineno)
        if (node.end_lineno or 0) - node.lineno <= 3 and line.lstrip().startswith("if "):
            ingredient = Ingredient(self._module.text(node.test), free_names(node), node.lineno)
            self.checks.append((ingredient, node))

    def _add_expression(self, node: ast.expr) -> None:
        if node.lineno != node.end_lineno or not isinstance(
            getattr(node, "ctx", None) or ast.Load(), ast.Load
        ):
            return
        text = self._module.text(node)
        if len(text) > _MAX_TEXT or any(isinstance(n, _UNMOVABLE) for n in ast.walk(node)):
            return
        ingredient = Ingredient(text, free_names(node), node.lineno)
        for name in ingredient.needs:
            self.expressions[name].setdefault(text, ingredient)
        start = self._module.span(node)[0]
        for subject in _subjects(node):
            first, last = (at - start for at in self._module.span(subject))
            step = text[:first] + _HOLE + text[last:]
            needs = free_names(node, but=subject)
            self.steps[last_word(text[first:last])].setdefault(
                step, Ingredient(step, needs, node.lineno)
            )


@lru_cache(64)
def ingredients_of(module: Module) -> Ingredients:
    return Ingredients(module)


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def last_word(text: str) -> str:
    return text.rpartition(".")[2].strip("_").lower()


def free_names(node: ast.AST, but: ast.AST | None = None) -> frozenset[str]:
    """The names that it reads, other than those of its own comprehensions and lambdas."""
    skipped = set(ast.walk(but)) if but else set()
    inside = [n for n in ast.walk(node) if n not in skipped]
    own = {n.arg for n in inside if isinstance(n, ast.arg)}
    targets = (n.target for n in inside if isinstance(n, ast.comprehension))
    own |= {n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)}
    return frozenset(n.id for n in inside if isinstance(n, ast.Name)) - own


def _subjects(node: ast.expr) -> list[ast.expr]:
    """What a call or look-up is made on: its receiver, or its first or last argument."""
    inner = node.func if isinstance(node, ast.Call) else node
    found = [inner.value] if isinstance(inner, ast.Attribute | ast.Subscript) else []
    found += [*node.args[:1], *node.args[1:][-1:]] if isinstance(node, ast.Call) else []
    return [each for each in found if isinstance(each, ast.Name | ast.Attribute)]


def _bound_in(scope: ast.AST) -> set[str]:
    names: set[str] = set()
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, Function | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        else:
            names |= _bound_in(node)
    return names
