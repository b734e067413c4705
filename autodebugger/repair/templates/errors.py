"""An exception that reaches code which does not expect it."""

import ast
import builtins
import textwrap
from collections import Counter
from collections.abc import Iterator

from autodebugger.codebase.text import Edit
from autodebugger.evidence.experiments import step_of
from autodebugger.repair.scene import Scene
from autodebugger.repair.templates import Change, template


def _spelling(scene: Scene) -> str:
    """A name for the exception that this file can use."""
    name = scene.study.symptom.exception
    if name.startswith("Unicode"):
        return "UnicodeError"  # Which of its kinds is raised differs between Python versions.
    return name if hasattr(builtins, name) or name in scene.module.source.text else "ValueError"


@template(ast.stmt)
def narrow_handler(node: ast.stmt, scene: Scene) -> Iterator[Change]:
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
def foreign_error(node: ast.stmt, scene: Scene) -> Iterator[Change]:
    """It lets another's exception through, where this code reports errors with its own."""
    if not scene.crashed or not scene.whole:
        return
    scopes = filter(None, (scene.function, scene.function, scene.module.tree))
    raised = (n.exc for scope in scopes for n in ast.walk(scope) if isinstance(n, ast.Raise))
    own = Counter(ast.unparse(error.func) for error in raised if isinstance(error, ast.Call))
    step, indent = step_of(scene.indent), scene.indent
    for rank, (name, _) in enumerate(own.most_common(3)):
        wrapped = (
            f"{indent}try:\n{textwrap.indent(scene.lines(), step)}"
            f"{indent}except {_spelling(scene)} as error:\n"
            f"{indent}{step}raise {name}(str(error)) from error\n"
        )
        yield 0.8 - 0.1 * rank, scene.replace_lines(wrapped)
