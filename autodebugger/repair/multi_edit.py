"""Patches of more than one edit: two that each help, or one edit at its sibling sites."""

import ast
from dataclasses import replace
from itertools import pairwise

from autodebugger.codebase.text import Edit
from autodebugger.localize.experiments import whole_lines
from autodebugger.localize.statements import COMPOUND
from autodebugger.repair.context import TemplateContext
from autodebugger.repair.templates import Candidate

_LEAST_WEIGHT = 0.45
_A_SLIP = 0.65
_MAX_SIBLINGS = 6


def combined(one: Candidate, other: Candidate) -> Candidate | None:
    """Both candidates' edits, unless they touch."""
    edits = tuple(sorted((*one.edits, *other.edits)))
    if any(a.path == b.path and a.end >= b.start for a, b in pairwise(edits)):
        return None
    name = f"{one.template}+{other.template}"
    return replace(one, edits=edits, weight=one.weight * other.weight, template=name)


def at_sibling_sites(candidate: Candidate, context: TemplateContext) -> Candidate | None:
    """The same edit wherever the file has the same expression, or else the same statement."""
    if len(candidate.edits) > 1 or candidate.weight < _LEAST_WEIGHT:
        return None
    edit, module = candidate.edits[0], context.module
    start, twins = _twins(edit, context)
    if not 1 < len(twins) <= _MAX_SIBLINGS:
        return None
    edits = tuple(
        Edit(edit.path, edit.start - start + at, edit.end - start + at, edit.new)
        for at in sorted(twins)
    )
    # A whole line that stands twice was most likely copied, slip and all.
    lines = {module.source.line(module.source.line_at(at)).strip() for at in twins}
    share = 1.1 if len(lines) == 1 and candidate.weight >= _A_SLIP else 0.9
    return replace(
        candidate, edits=edits, weight=share * candidate.weight, template=f"{candidate.template}*"
    )


def _twins(edit: Edit, context: TemplateContext) -> tuple[int, list[int]]:
    """Where the text around an edit begins, and where each of its copies does."""
    module, statement = context.module, context.statement
    spans = [module.span(n) for n in ast.walk(statement.node) if isinstance(n, COMPOUND)]
    if around := [(start, end) for start, end in spans if start <= edit.start and edit.end <= end]:
        start, end = min(around, key=lambda span: span[1] - span[0])
        return start, module.expressions.get(module.source.text[start:end], [])
    start, end = whole_lines(module, statement.node)
    if not (context.crashed and start <= edit.start and edit.end <= end):
        return start, []
    alike = (s for s in module.statements.values() if type(s.node) is type(statement.node))
    copies = {whole_lines(module, each.node) for each in alike}
    text = module.source.text
    return start, [at for at, to in copies if text[at:to] == text[start:end]]
