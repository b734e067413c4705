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
from autodebugger.verify.cheats import is_a_conversion


def _spelling(context: TemplateContext) -> str:
    """A name for the exception that this file can use."""
    name = context.localization.symptom.exception
    if name.startswith("Unicode"):
        return "UnicodeError"  # Which of its kinds is raised differs between Python versions.
    return name if hasattr(builtins, name) or name in context.module.source.text else "ValueError"


@template(ast.stmt)
def narrow_handler(node: ast.stmt, context: TemplateContext) -> Iterator[Change]:
    """The handler around it expects too few kinds of error."""
    for above in context.statement.ancestors() if context.crashed else ():
        if above is context.statement.function:
            return
        for handler in getattr(above.node, "handlers", ()):
            if handler.type is not None and handler.lineno > node.lineno:
                known = map(context.module.text, getattr(handler.type, "elts", [handler.type]))
                wider = f"({', '.join(known)}, {_spelling(context)})"
                yield 0.7, Edit(context.place.file, *context.module.span(handler.type), wider)


@template(ast.Assign, ast.AnnAssign, ast.Return, ast.Expr)
def foreign_error(node: ast.stmt, context: TemplateContext) -> Iterator[Change]:
    """It lets another's exception through, where this code reports errors with its own."""
    if not context.crashed or not context.whole:
        return
    scopes = filter(None, (context.function, context.function, context.module.tree))
    raised = (n.exc for scope in scopes for n in ast.walk(scope) if isinstance(n, ast.Raise))
    own = Counter(ast.unparse(error.func) for error in raised if isinstance(error, ast.Call))
    for rank, (name, _) in enumerate(own.most_common(3)):
        yield (
            0.8 - 0.1 * rank,
            _handled(context, " as error", f"raise {name}(str(error)) from error"),
        )


@template(ast.Assign, ast.Return)
def unhandled_error(node: ast.Assign | ast.Return, context: TemplateContext) -> Iterator[Change]:
    """It has no answer for input that a conversion refuses."""
    innermost = context.localization.symptom.traceback[:1]
    if not context.whole or [*map(context.localization.flow.place, innermost)] != [context.place]:
        return
    if not context.crashed or not context.function or not is_a_conversion(node):
        return
    returns = (
        n.value for n in ast.walk(context.function) if isinstance(n, ast.Return) and n is not node
    )
    others = [context.module.text(n) for n in returns if n and n.lineno == n.end_lineno]
    # Any other object would pass for a result only by being true, as in a check of access.
    plain = {term for term, seen in context.terms.items() if seen.types <= NUMBERS | CONTAINERS}
    inputs = sorted(free_names(node) & plain)
    fallbacks = {f"return {value}": 0.55 for value in ("None", *others[:3], *inputs[:2])}
    if isinstance(node, ast.Assign):
        target = context.module.text(node.targets[0])
        values = (value for value in ("None", "0", *inputs[:2]) if value != target)
        fallbacks |= {f"{target} = {value}": 0.5 for value in values}
    for fallback, weight in fallbacks.items():
        yield weight, _handled(context, "", fallback)


@template(ast.stmt)
def unset_variable(node: ast.stmt, context: TemplateContext) -> Iterator[Change]:
    """It reads a variable that only some of the paths before it set."""
    named = re.search(r"variable '(\w+)'", context.localization.symptom.summary)
    if not (named and context.crashed and context.function and named[1] in free_names(node)):
        return
    setters = (s for s in context.function.body if named[1] in free_names(s))
    first = next(setters)
    indent = context.module.source.line(first.lineno)[: first.col_offset]
    for value, weight in {"None": 0.85, "False": 0.7, "0": 0.7, '""': 0.7, "[]": 0.6}.items():
        yield weight, context.insert(f"{indent}{named[1]} = {value}\n", before=first)


@template(ast.Assert)
def false_assertion(node: ast.Assert, context: TemplateContext) -> Iterator[Change]:
    """It asserts what need not hold."""
    block, index = context.statement.block, context.statement.index
    if not (context.crashed and context.whole and block[1:]):
        return
    yield 0.8, context.replace_lines("")
    if others := [each for each in block[index + 1 :] if isinstance(each, ast.Assert)]:
        yield 0.7, [context.replace_lines("", each) for each in (node, *others)]
    for following in block[index + 1 : index + 2]:
        body = textwrap.indent(context.lines(following), step_of(context.indent))
        guarded = f"{context.indent}if {grouped(context.module.text(node.test))}:\n{body}"
        yield 0.75, [context.replace_lines(""), context.replace_lines(guarded, following)]


def _handled(context: TemplateContext, binding: str, action: str) -> Edit:
    step, indent = step_of(context.indent), context.indent
    return context.replace_lines(
        f"{indent}try:\n{textwrap.indent(context.lines(), step)}"
        f"{indent}except {_spelling(context)}{binding}:\n{indent}{step}{action}\n"
    )
