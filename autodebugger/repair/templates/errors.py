"""An exception that reaches code which does not expect it."""

import ast
import builtins
import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from autodebugger.codebase.text import Edit
from autodebugger.localize.experiments import grouped, step_of
from autodebugger.repair.context import CONTAINERS, NUMBERS, TemplateContext
from autodebugger.repair.ingredients import free_names
from autodebugger.repair.templates import Change, template
from autodebugger.verify.handlers import is_a_conversion


def _spelling(scene: TemplateContext) -> str:
    """A name for the exception that this file can use."""
    name = scene.study.symptom.exception
    if name.startswith("Unicode"):
        return "UnicodeError"  # Which of its kinds is raised differs between Python versions.
    return name if hasattr(builtins, name) or name in scene.module.source.text else "ValueError"


@template(ast.stmt)
def narrow_handler(node: ast.stmt, scene: TemplateContext) -> Iterator[Change]:
    """The handler around it expects too few kinds of error."""
    for above in scene.statement.ancestors() if scene.crashed else ():
        if above is scene.statement.function:
            return
        for handler in getattr(above.node, "handlers", ()):
            if handler.type is not None and handler.lineno > node.lineno:
                known = map(scene.module.text, getattr(handler.type, "elts", [handler.type]))
                wider = f"({', '.join(known)}, {_spelling(scene)})"
                yield 0.7, Edit(scene.place.file, *scene.module.span(handler.type), wider)


@template(ast.Assign, ast.AnnAssign, ast.Return, ast.Expr)
def foreign_error(node: ast.stmt, scene: TemplateContext) -> Iterator[Change]:
    """It lets another's exception through, where this code reports errors with its own."""
    if not scene.crashed or not scene.whole:
        return
    scopes = filter(None, (scene.function, scene.function, scene.module.tree))
    raised = (n.exc for scope in scopes for n in ast.walk(scope) if isinstance(n, ast.Raise))
    own = Counter(ast.unparse(error.func) for error in raised if isinstance(error, ast.Call))
    for rank, (name, _) in enumerate(own.most_common(3)):
        yield 0.8 - 0.1 * rank, _handled(scene, " as error", f"raise {name}(str(error)) from error")


@template(ast.Assign, ast.Return)
def unhandled_error(node: ast.Assign | ast.Return, scene: TemplateContext) -> Iterator[Change]:
    """It has no answer for input that a conversion refuses."""
    innermost = scene.study.symptom.traceback[:1]
    if not scene.whole or [*map(scene.study.flow.place, innermost)] != [scene.place]:
        return
    if not scene.crashed or not scene.function or not is_a_conversion(node):
        return
    returns = (
        n.value for n in ast.walk(scene.function) if isinstance(n, ast.Return) and n is not node
    )
    others = [scene.module.text(n) for n in returns if n and n.lineno == n.end_lineno]
    # Any other object would pass for a result only by being true, as in a check of access.
    plain = {term for term, seen in scene.terms.items() if seen.types <= NUMBERS | CONTAINERS}
    inputs = sorted(free_names(node) & plain)
    fallbacks = {f"return {value}": 0.55 for value in ("None", *others[:3], *inputs[:2])}
    if isinstance(node, ast.Assign):
        target = scene.module.text(node.targets[0])
        values = (value for value in ("None", "0", *inputs[:2]) if value != target)
        fallbacks |= {f"{target} = {value}": 0.5 for value in values}
    for fallback, weight in fallbacks.items():
        yield weight, _handled(scene, "", fallback)


@template(ast.stmt)
def unset_variable(node: ast.stmt, scene: TemplateContext) -> Iterator[Change]:
    """It reads a variable that only some of the paths before it set."""
    named = re.search(r"variable '(\w+)'", scene.study.symptom.summary)
    if not (named and scene.crashed and scene.function and named[1] in free_names(node)):
        return
    setters = (s for s in scene.function.body if named[1] in free_names(s))
    first = next(setters)
    indent = scene.module.source.line(first.lineno)[: first.col_offset]
    for value, weight in {"None": 0.85, "False": 0.7, "0": 0.7, '""': 0.7, "[]": 0.6}.items():
        yield weight, scene.insert(f"{indent}{named[1]} = {value}\n", before=first)


@template(ast.Assert)
def false_assertion(node: ast.Assert, scene: TemplateContext) -> Iterator[Change]:
    """It asserts what need not hold."""
    block, index = scene.statement.block, scene.statement.index
    if not (scene.crashed and scene.whole and block[1:]):
        return
    yield 0.8, scene.replace_lines("")
    if others := [each for each in block[index + 1 :] if isinstance(each, ast.Assert)]:
        yield 0.7, [scene.replace_lines("", each) for each in (node, *others)]
    for following in block[index + 1 : index + 2]:
        body = textwrap.indent(scene.lines(following), step_of(scene.indent))
        guarded = f"{scene.indent}if {grouped(scene.module.text(node.test))}:\n{body}"
        yield 0.75, [scene.replace_lines(""), scene.replace_lines(guarded, following)]


def _handled(scene: TemplateContext, binding: str, action: str) -> Edit:
    step, indent = step_of(scene.indent), scene.indent
    return scene.replace_lines(
        f"{indent}try:\n{textwrap.indent(scene.lines(), step)}"
        f"{indent}except {_spelling(scene)}{binding}:\n{indent}{step}{action}\n"
    )
