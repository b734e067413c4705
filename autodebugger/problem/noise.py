"""The parts of answers that differ from one run to the next, such as times and form tokens."""

import re
from dataclasses import replace

from autodebugger.problem.exchange import Response

_WORD = re.compile(r"[\w+=-]+(?:[.:/ ]\d[\w+=-]*)*")
_MOST = 0.3
"""Two answers that differ in more than this share of their words are simply different."""


class Noise:
    """A word is noise when it has the predecessor and rough length of one that was seen to vary."""

    def __init__(self) -> None:
        self._contexts: set[tuple[str, int]] = set()

    def learn(self, one: Response, other: Response) -> None:
        """Compare two answers of the same code to the same request."""
        left, right = _WORD.findall(one.text), _WORD.findall(other.text)
        if one.status != other.status or one.crashed or len(left) != len(right):
            return
        varying = [n for n, (a, b) in enumerate(zip(left, right, strict=True)) if a != b]
        if len(varying) <= max(1, _MOST * len(left)):
            for n in varying:
                self._contexts |= {
                    (left[n - 1] if n else "", len(w[n]) // 8) for w in (left, right)
                }
                left[n] = "0"

    def quiet(self, response: Response) -> Response:
        """The answer with a 0 for each word that is noise, which keeps JSON valid."""
        if not self._contexts or response.crashed:
            return response
        words = [""]

        def quieted(word: re.Match[str]) -> str:
            words.append("0" if (words[-1], len(word[0]) // 8) in self._contexts else word[0])
            return words[-1]

        return replace(response, text=_WORD.sub(quieted, response.text))
