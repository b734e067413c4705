"""Synthesises the condition that turns an experiment into a patch.

An experiment says at which evaluations to act. A guard is a plain condition over the variables in
scope that is true there, and as seldom as possible anywhere else.
"""

import ast
import builtins
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from autodebugger.localize.experiments import CLOSE, OPEN, grouped
from autodebugger.localize.observations import Seen
from autodebugger.repair.context import CONTAINERS, NUMBERS, SEQUENCES, TemplateContext

MAX_GUARDS = 900
_PURE_CALLS = re.compile(
    r"len|isinstance|hasattr|callable|any|all|abs|type|is_?\w*|has_\w+|(starts|ends)with|get|lower|upper|strip|(full)?match|search"
)
_OPPOSITES = {"==": "!=", "<": ">=", ">": "<=", " in ": " not in ", " is ": " is not "}


@dataclass(frozen=True)
class Guard:
    when: str
    unless: str
    weight: float
    """How usual such a condition is, and how much it has to do with the statement."""

    reversed_share: float = 1.0
    """Code makes exceptions for what is missing or empty more often than for what is there."""

    def opposite(self) -> "Guard":
        return Guard(self.unless, self.when, self.weight * self.reversed_share)

    def __and__(self, other: "Guard") -> "Guard":
        return Guard(
            grouped(f"{self.when} and {other.when}"),
            grouped(f"{self.unless} or {other.unless}"),
            0.6 * self.weight * other.weight,
        )


def possible_guards(context: TemplateContext) -> list[Guard]:
    best: dict[str, Guard] = {}
    for guard in (*_about_terms(context), *_from_the_code(context)):
        if guard.when not in best or guard.weight > best[guard.when].weight:
            best[guard.when] = guard
    # A clause that the statement has already would only cancel it, or switch it off.
    own = range(context.place.line, context.statement.last_line + 1)
    clauses = {
        context.module.text(test) for test in context.module.conditions if test.lineno in own
    }
    clauses |= {f"{clause} is None" for clause in clauses}
    new = (g for g in best.values() if not {g.when.strip(OPEN + CLOSE), g.unless} & clauses)
    return sorted(new, key=lambda guard: -guard.weight)[:MAX_GUARDS]


def fitting(
    guards: Sequence[Guard], rows: Sequence[tuple[bool, str]], limit: int = 5
) -> list[Guard]:
    """The best guards that hold wherever the experiment acted; no two of them behave alike."""
    acted = [truths for on, truths in rows if on]
    others = [truths for on, truths in rows if not on]
    true_there: list[tuple[Guard, int]] = []
    for index, guard in enumerate(guards):
        wanted = {truths[index] for truths in acted}
        column = [truths[index] for truths in others]
        if wanted in ({"1"}, {"0"}) and "?" not in column:
            elsewhere = sum(1 << row for row, truth in enumerate(column) if {truth} == wanted)
            true_there.append((guard if wanted == {"1"} else guard.opposite(), elsewhere))
    everywhere = (1 << len(others)) - 1
    useful = [(guard, where) for guard, where in true_there if where != everywhere or not others]
    pairs = combinations([(guard, where) for guard, where in useful if where][:40], 2)
    useful += [(a & b, 0) for (a, here), (b, there) in pairs if not here & there]

    def merit(entry: tuple[Guard, int]) -> float:
        return entry[0].weight * (
            1.0 - 0.6 * math.pow(entry[1].bit_count() / max(1, len(others)), 0.3)
        )

    chosen: list[Guard] = []
    alike: dict[int, int] = {}
    for guard, where in sorted(useful, key=merit, reverse=True):
        alike[where] = alike.get(where, 0) + 1
        # Guards that agree on these runs may differ on others, and that is worth finding out.
        if alike[where] <= (3 if not where else 1) and len(chosen) < limit:
            chosen.append(replace(guard, weight=merit((guard, where))))
    return chosen


def _truth(text: str, weight: float) -> Guard:
    return Guard(text, f"not {text}", weight)


def _relation(left: str, relation: str, right: str, weight: float) -> Guard:
    shown = (f"{left} {r.strip()} {right}" for r in (relation, _OPPOSITES[relation]))
    return Guard(next(shown), next(shown), weight)


def _about_terms(context: TemplateContext) -> Iterator[Guard]:
    terms = list(context.terms.items())[:28]
    closeness = {term: _closeness(term, seen, n, context) for n, (term, seen) in enumerate(terms)}
    for term, seen in terms:
        for guard in (
            _about_one(term, seen, context) if term != "self" and not term.isupper() else ()
        ):
            yield replace(guard, weight=guard.weight * closeness[term])
    for (one, first), (other, second) in combinations(terms[:16], 2):
        near = (closeness[one] * closeness[other]) ** 0.7
        for a, b, left, right in ((one, other, first, second), (other, one, second, first)):
            if left.types <= NUMBERS and right.types <= NUMBERS:
                yield _relation(a, "<", b, 0.55 * near)
            if left.types == {"int"} and right.types & SEQUENCES:
                yield Guard(f"{a} >= len({b})", f"{a} < len({b})", 0.85 * near, 0.4)
                yield Guard(f"{a} + 1 >= len({b})", f"{a} + 1 < len({b})", 0.6 * near, 0.4)
            if right.types & (CONTAINERS - {"str", "bytes"}) and not left.types & {
                "list",
                "dict",
                "set",
            }:
                yield Guard(f"{a} not in {b}", f"{a} in {b}", 0.85 * near, 0.7)
        if first.types & second.types:
            yield _relation(one, "==", other, 0.5 * near)
    for term, seen in terms if "self" in context.terms and _may_hold_items(context) else ():
        if seen.site.kind == "param" and term != "self":
            yield Guard(f"{term} not in self", f"{term} in self", 0.85 * closeness[term], 0.7)
    for field in list(context.fields_of("self"))[:25] if "self" in context.terms else ():
        if context.localization.observed.attribute_types.get(field):
            yield _truth(f"self.{field}", 0.45)


def _may_hold_items(context: TemplateContext) -> bool:
    owners = (s.node for s in context.statement.ancestors() if isinstance(s.node, ast.ClassDef))
    methods = {getattr(member, "name", "") for owner in owners for member in owner.body}
    return bool(methods & {"__contains__", "__setitem__", "__iter__"})


def _closeness(term: str, seen: Seen, rank: int, context: TemplateContext) -> float:
    """Most for the operand that an exception was about, then for what the statement uses."""
    if term in map(context.module.text, context.localization.crash_operands(context.place)):
        return 1.0
    own = context.module.source.lines[context.place.line - 1 : context.statement.last_line]
    if re.search(rf"(?<![\w.]){re.escape(term)}(?!\w)", "\n".join(own)):
        return 0.9
    return 0.75 if seen.site.kind == "param" else 0.7 / (1 + rank / 25)


def _about_one(term: str, seen: Seen, context: TemplateContext) -> Iterator[Guard]:
    types = seen.types
    yield Guard(f"not {term}", term, 0.95, 0.5)
    yield Guard(f"{term} is None", f"{term} is not None", 1.0, 0.35)
    for kind in sorted(types - {"NoneType"} | {"str"}):
        if hasattr(builtins, kind) or re.search(
            rf"(class|import) .*\b{kind}\b", context.module.source.text
        ):
            yield _truth(f"isinstance({term}, {kind})", 0.6 if len(types) > 1 else 0.4)
    if types & NUMBERS:
        for relation, opposite in (("==", "!="), ("<", ">="), ("<=", ">")):
            yield Guard(f"{term} {relation} 0", f"{term} {opposite} 0", 0.8, 0.5)
        yield from (_relation(term, relation, "1", 0.5) for relation in ("==", ">"))
    if types & CONTAINERS:
        yield from (_relation(f"len({term})", relation, "1", 0.55) for relation in ("==", ">"))
    for literal in context.literals[:10]:
        text = context.module.text(literal)
        if type(literal.value).__name__ in types and literal.value not in (0, 1):
            yield _relation(term, "==", text, 0.45)
            if isinstance(literal.value, int):
                yield from (_relation(term, relation, text, 0.35) for relation in "<>")
        if isinstance(literal.value, str) and literal.value and types & CONTAINERS:
            yield _relation(text, " in ", term, 0.45)
    if "str" in types:
        yield Guard(f"not {term}.strip()", f"{term}.strip()", 0.6, 0.4)
        yield from (_truth(f"{term}.{test}()", 0.35) for test in ("isdigit", "isalpha", "isupper"))
        texts = [v.plain for v in seen.values if isinstance(v.plain, str) and v.plain]
        for method, end in (("startswith", 0), ("endswith", -1)):
            for mark in sorted({text[end] for text in texts if not text[end].isalnum()})[:3]:
                yield _truth(f"{term}.{method}({mark!r})", 0.35)


def _from_the_code(context: TemplateContext) -> Iterator[Guard]:
    """The conditions that the file already has, where they need nothing out of scope."""
    function = context.function
    inside = range(function.lineno, (function.end_lineno or 0) + 1) if function else range(0)
    for test in context.module.conditions:
        calls = (n.func for n in ast.walk(test) if isinstance(n, ast.Call))
        names = {n.id for n in ast.walk(test) if isinstance(n, ast.Name)}
        if test.lineno != test.end_lineno or not names & context.terms.keys():
            continue
        if all(_PURE_CALLS.fullmatch(ast.unparse(f).rpartition(".")[2].lstrip("_")) for f in calls):
            text = context.module.text(test)
            if ":=" not in text and "await " not in text and "yield" not in text:
                yield _with_opposite(test, text, 0.7 if test.lineno in inside else 0.5)


def _with_opposite(test: ast.expr, text: str, weight: float) -> Guard:
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        for one, other in sorted(
            ((f" {a.strip()} ", f" {b.strip()} ") for a, b in _OPPOSITES.items())
        ):
            if text.count(other) == 1:
                return Guard(text, text.replace(other, one), weight)
            if text.count(one) == 1:
                return Guard(text, text.replace(one, other), weight)
    return Guard(grouped(text), f"not {grouped(text)}", weight)
