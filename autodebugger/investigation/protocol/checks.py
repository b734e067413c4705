"""Checks on a tool's output, and how much a test would tell. All of it is pure."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from autodebugger.journal.facts.protocol import DENIALS, Check, PlannedTest, Prediction
from autodebugger.journal.references import parse_path
from autodebugger.support.errors import InputError
from autodebugger.tools import results

Path = tuple[str, ...]
Sighting = tuple[Path, Any]

_COMPARING_NUMBERS = ("above", "at_most", "below", "at_least")
_MOST_DESCENTS = 2


def validate(prediction: Prediction) -> None:
    """Refuse a prediction that no result could decide."""
    for check in (prediction.if_true, prediction.if_false):
        if _steps(check.path).count("**") > _MOST_DESCENTS:
            raise InputError(f"The path {check.path} has more than {_MOST_DESCENTS} `**`.")
        if check.op in _COMPARING_NUMBERS and _number(check.value) is None:
            raise InputError(f"`{check}` compares with no number.", "Give a number as its value.")
        if check.op in ("contains", "lacks") and check.value in (None, ""):
            raise InputError(f"`{check}` looks for nothing.", "Give a text as its value.")
    if prediction.if_true == prediction.if_false:
        raise InputError(
            f"The test expects the same whether {prediction.hypothesis} is true or false.",
            "Predict something that would show it to be wrong.",
        )


def holds(check: Check, output: Any) -> tuple[bool, Sighting | None]:
    """Whether a check holds, and the value that shows it.

    A path that leads nowhere passes no check but `missing`, so that a typo refutes nothing.
    """
    found = list(_follow(output, _steps(check.path), ()))
    claim = DENIALS.get(check.op, check.op)
    if check.op in _COMPARING_NUMBERS:
        found = [each for each in found if _number(each[1]) is not None]
    passing = next((each for each in found if _passes(each[1], claim, check.value)), None)
    shown = passing or next(iter(found), None)
    if check.op in DENIALS:
        return passing is None and (bool(found) or check.op == "missing"), shown
    return passing is not None, shown


def worth(test: PlannedTest, beliefs: Mapping[str, float]) -> float:
    """The bits that a test is expected to tell about which live hypothesis is true, for its cost.

    Hypotheses that predict the same stay together, and so do all those that it is silent on.
    """
    total = max(sum(beliefs.values()), 1.0)
    shares: dict[Check, float] = {}
    for each in test.predictions:
        shares[each.if_true] = shares.get(each.if_true, 0) + beliefs.get(each.hypothesis, 0) / total
    parts = [*shares.values(), 1 - sum(shares.values())]
    return -sum(part * math.log2(part) for part in parts if part > 0) / test.cost


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def name_of(path: str) -> str:
    """A snapshot's variable by its own name."""
    steps = parse_path(path)
    for n, step in enumerate(steps):
        if step in ("locals", "arguments") and steps[0] == "snapshots":
            return ".".join(s for s in steps[n + 1 :] if s not in ("value", "fields")) or step
    return path


def _steps(path: str) -> list[str]:
    return [step for step in path.replace("[", ".").replace("]", "").split(".") if step]


def _follow(data: Any, steps: list[str], path: Path) -> Iterator[Sighting]:
    if not steps:
        yield path, data
        return
    step, rest = steps[0], steps[1:]
    if step == "**":
        yield from _follow(data, rest, path)
    if isinstance(data, dict):
        children = [(str(name), child) for name, child in data.items()]
    else:
        children = [(str(n), c) for n, c in enumerate(data)] if isinstance(data, list) else []
    for name, child in children:
        if step in (name, "*", "**"):
            yield from _follow(child, steps if step == "**" else rest, (*path, name))


def _passes(seen: Any, claim: str, wanted: Any) -> bool:
    if claim == "exists":
        return seen not in (None, "", [], {})
    if claim == "contains":
        # A model predicts in the JSON that it was shown, which has no spaces.
        return any(as_text(wanted) in text for text in (as_text(seen), results.as_text(seen)))
    left, right = _number(seen), _number(wanted)
    if left is not None and right is not None:
        return {"equals": left == right, "above": left > right, "below": left < right}[claim]
    # A snapshot spells every value as Python would, in a text.
    return any(a == b for a, b in product(_spellings(seen), _spellings(wanted)))


def _spellings(value: Any) -> tuple[str, ...]:
    return (as_text(value), str(value))


def _number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
