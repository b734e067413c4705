"""How a wrong answer differs from the right one."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from autodebugger.service.exchange import Expectation, Response, same_json

MISSING: Any = object()
_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)
_MAX_WORDS = 2000


@dataclass(frozen=True)
class Difference:
    """One part of the body. Either side may be `MISSING`."""

    path: str
    got: Any
    wanted: Any

    def __str__(self) -> str:
        got, wanted = (json.dumps(side, default=str)[:80] for side in (self.got, self.wanted))
        if self.got is MISSING:
            return f"{self.path} lacks {wanted}"
        if self.wanted is MISSING:
            return f"{self.path} should not hold {got}"
        return f"{self.path} is {got} and should be {wanted}"

    def fragments(self) -> list[tuple[str, str]]:
        """The runs of words that differ, as they are and as they should be."""
        got, wanted = ("" if side is MISSING else _flat(side) for side in (self.got, self.wanted))
        left, right = _words(got), _words(wanted)
        changes = difflib.SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
        return [
            ("".join(left[a:b]), "".join(right[c:d])) for op, a, b, c, d in changes if op != "equal"
        ]


def differences(response: Response, expect: Expectation) -> list[Difference]:
    if expect.json is not None:
        return list(_compare("the body", response.content(), json.loads(expect.json)))
    if expect.text is not None and expect.text not in response.text:
        return [
            Difference("the body", _nearest(response.text, expect.text) or MISSING, expect.text)
        ]
    return []


def distance(response: Response, expect: Expectation) -> float:
    """From 0, for the right answer, to 1, for a crash."""
    if expect.met_by(response):
        return 0.0
    if response.crashed:
        return 1.0
    if expect.status not in (None, response.status):
        return 0.95
    changed = sum(len(a) + len(b) for d in differences(response, expect) for a, b in d.fragments())
    return 0.9 * max(changed, 1) / (changed + 20)


def _compare(path: str, got: Any, wanted: Any) -> Iterator[Difference]:
    if isinstance(got, dict) and isinstance(wanted, dict):
        prefix = "" if path == "the body" else f"{path}."
        for key in {**got, **wanted}:
            yield from _compare(prefix + key, got.get(key, MISSING), wanted.get(key, MISSING))
    elif isinstance(got, list) and isinstance(wanted, list):
        left, right = ([_flat(item) for item in side[:_MAX_WORDS]] for side in (got, wanted))
        for op, a, b, c, d in difflib.SequenceMatcher(None, left, right, False).get_opcodes():
            for n in range(max(b - a, d - c) if op != "equal" else 0):
                item = got[a + n] if a + n < b else MISSING
                other = wanted[c + n] if c + n < d else MISSING
                yield from _compare(path if item is MISSING else f"{path}[{a + n}]", item, other)
    elif not same_json(got, wanted):
        yield Difference(path, got, wanted)


def _nearest(text: str, wanted: str) -> str:
    """The stretch of `text` that stands where `wanted` should; empty if none is like it."""
    text = text[:200_000]
    match = difflib.SequenceMatcher(None, text, wanted, autojunk=False).find_longest_match()
    if match.size < max(3, len(wanted) // 3):
        return ""
    start = max(0, match.a - match.b)
    rest = re.match(r"\w*", text[start + len(wanted) :])
    return text[start : start + len(wanted)] + (rest[0] if rest else "")


def _flat(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, sort_keys=True, ensure_ascii=False)


def _words(text: str) -> list[str]:
    return _WORDS.findall(text)[:_MAX_WORDS]
