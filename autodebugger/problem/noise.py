"""The parts of answers that differ from one run to the next, such as times and form tokens."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import replace

from autodebugger.problem.exchange import Response

_WORD = r"[\w+=/-]+(?:(?:\.|[: ](?=\d))[\w+=/-]+)*"
_SPLITS = (re.compile(_WORD), re.compile(rf'"(?:[^"\\\n]|\\.)*+"|{_WORD}'))
"""Into words; or, where a text that varies has more words at one time, with each quote as one."""
_MOST = 0.3
_LENGTH_SLACK = 8

_Place = tuple[str, int]
"""The word that comes before, and how many words have come after such a one."""


class Noise:
    """A word is noise when it has the predecessor and rough length of one that was seen to vary,
    unless it stands where one was seen to stay the same."""

    def __init__(self, most: float = _MOST) -> None:
        """Two answers that differ in more than `most` of their words are simply different."""
        self._most = most
        self._lengths: dict[re.Pattern[str], dict[str, set[int]]] = {}
        self._varies: dict[re.Pattern[str], dict[_Place, bool]] = defaultdict(dict)

    def learn(self, one: Response, other: Response) -> None:
        """Compare two answers of the same code to the same request."""
        if one.status != other.status or one.crashed:
            return
        for split in _SPLITS:
            left, right = split.findall(one.text), split.findall(other.text)
            if len(left) == len(right):
                break
        else:
            return
        pairs = list(zip(left, right, strict=True))
        if sum(a != b for a, b in pairs) > max(1, self._most * len(pairs)):
            return
        before, seen, varies = "", Counter[str](), self._varies[split]
        for a, b in pairs:
            seen[before] += 1
            varies[before, seen[before]] = a != b or varies.get((before, seen[before]), False)
            if a != b:
                lengths = self._lengths.setdefault(split, {}).setdefault(before, set())
                lengths |= {len(a), len(b)}
            before = a if a == b else "0"

    def quiet(self, response: Response) -> Response:
        """The answer with a 0 for each word that is noise, which keeps JSON valid."""
        for split in () if response.crashed else self._lengths:
            response = replace(response, text=self._quiet(split, response.text))
        return response

    def _quiet(self, split: re.Pattern[str], text: str) -> str:
        before, seen = "", Counter[str]()

        def quieted(match: re.Match[str]) -> str:
            nonlocal before
            word, lengths = match[0], self._lengths[split].get(before, ())
            seen[before] += 1
            alike = any(word[0] == '"' or abs(len(word) - n) < _LENGTH_SLACK for n in lengths)
            before = (
                "0" if alike and self._varies[split].get((before, seen[before]), True) else word
            )
            return before

        return split.sub(quieted, text)


def same_but_for_noise(before: Response, now: Response, again: Response) -> bool:
    """Whether `now` is `before`, but for what differs in `again`, which the same code gave."""
    before, now, again = map(_with_sorted_keys, (before, now, again))
    noise = Noise(most=1.0)
    noise.learn(before, again)
    return noise.quiet(before).same_as(noise.quiet(now))


def _with_sorted_keys(response: Response) -> Response:
    """Keys in another order would make the values under them look like noise."""
    data = response.content()
    if isinstance(data, str):
        return response
    return replace(response, text=json.dumps(data, sort_keys=True, ensure_ascii=False))
