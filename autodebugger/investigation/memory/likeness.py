"""How alike two symptoms are, and where in today's code a past cause would be."""

import difflib
import keyword
import re
from collections.abc import Iterable, Sequence

from autodebugger.journal.facts import Suspect
from autodebugger.journal.facts.memory import Lesson, Signs

_COMMON = frozenset(
    re.findall(
        r"\w+",
        "the and for but not with from that this are was has have its when then than too should "
        "got expected answers answer request error get post api los las del con una por que",
    )
)
_TOKEN = re.compile(r"""(?:"[^"]*"|'[^']*'|\w+|[^\w\s]+)""")
_LEAST_SHAPE = 5
"""A line of fewer tokens, such as `return x`, looks like too many others."""


def words_of(text: str) -> tuple[str, ...]:
    """The words that tell one problem from another. Numbers and ids differ every time."""
    found = re.findall(r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])", text.casefold())
    stems = (word.removesuffix("s") for word in found if word not in _COMMON)
    return tuple(dict.fromkeys(stems))[:60]


def likeness(now: Signs, then: Signs) -> float:
    """From 0 to 1, over what both runs know of their symptom."""
    parts = [
        (0.25, _overlap([now.kind, now.mark], [then.kind, then.mark])),
        (0.35, _overlap(now.words, then.words)),
    ]
    if now.route and then.route:
        parts.append((0.15, _overlap(now.route, then.route)))
    if now.functions and then.functions:
        parts.append((0.25, _overlap(now.functions, then.functions)))
    return sum(weight * share for weight, share in parts) / sum(weight for weight, _ in parts)


def place_of(lesson: Lesson, ran: Sequence[Suspect]) -> tuple[Suspect, float] | None:
    """The statement of this request that is most like a past cause, and how much, from 0 to 1.

    That is the same statement, wherever it has moved and however it was edited; or else one of the
    same shape, since a mistake is often made twice.
    """
    scored = [(suspect, _resemblance(lesson, suspect)) for suspect in ran]
    best = max(scored, key=lambda each: each[1], default=None)
    return best if best and best[1] else None


def _resemblance(lesson: Lesson, suspect: Suspect) -> float:
    if not lesson.source:
        return 0.0
    old, new = tokens(lesson.source), tokens(suspect.source)
    if (suspect.file, suspect.function) == (lesson.file, lesson.function):
        same = difflib.SequenceMatcher(None, old, new).ratio()
        if same >= 0.6:
            return 0.5 + same / 2
    if len(old) < _LEAST_SHAPE:
        return 0.0
    return 0.75 if old == new else 0.6 if _shape(old) == _shape(new) else 0.0


def tokens(source: str) -> list[str]:
    return _TOKEN.findall(source)


def _shape(line: Sequence[str]) -> list[str]:
    """Keywords, operators and what is called stay. Other names and literals are blanked."""
    shape = []
    for token, following in zip(line, [*line[1:], ""], strict=True):
        is_word = token[0].isalnum() or token[0] in "_'\""
        stays = keyword.iskeyword(token) or following.startswith("(")
        shape.append("_" if is_word and not stays else token)
    return shape


def _overlap(these: Iterable[str], those: Iterable[str]) -> float:
    one, other = set(filter(None, these)), set(filter(None, those))
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0.0
