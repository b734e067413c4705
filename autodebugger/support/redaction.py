"""Keeps secrets out of whatever is stored or sent.

The rules are those that the runtime applies inside the service. The debugger adds the secrets
that it has seen, and walks JSON data.
"""

import json
import re
import threading
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import quote, quote_plus

from autodebugger.runtime.values.secrets import (
    MARK,
    Rules,
    as_captured,
    is_card,
    is_placeholder,
    is_short,
)

__all__ = ["MARK", "Redactor"]

DEEPEST = 100
MOST_LITERALS = 200

_ASSIGNED = re.compile(r"""[\w"'\]]+(?:: [^=]+)? = \w{0,2}["']""")
_PASSWORD = re.compile(r"(?i)(?:passw(?:or)?d|passphrase|secret|secret_?key)$")


class Redactor(Rules):
    """Redacts by name, by the shape of a value, and wherever a secret seen before turns up."""

    def __init__(self, names: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        super().__init__(names, patterns)
        self._known: tuple[str, ...] = ()
        self._literals: set[str] = set()
        self._learning = threading.Lock()

    def learn(self, named: Mapping[str, str]) -> None:
        """Remember the values under secret names, such as in headers or an environment."""
        spellings = {each for secret in self.held_in(named.items()) for each in _spellings(secret)}
        # Longest first, so that a secret inside another leaves no remainder.
        with self._learning:
            self._known = tuple(sorted({*self._known, *spellings}, key=len, reverse=True))

    def _met(self, name: str, value: str, written: str) -> None:
        """Learn a secret that is written into source code: evidence quotes it without its name."""
        if value in self._literals or len(self._literals) >= MOST_LITERALS:
            return
        # Plain words are more often the name of a cookie or a header than its value.
        is_words = re.fullmatch(r"[A-Za-z_ .:/-]*", value)
        is_name = is_words and (self.is_secret(value) or not _PASSWORD.search(name))
        if _ASSIGNED.match(written) and not is_name and not is_short(value):
            self._literals.add(value)
            self.learn({"password": value})

    def text(self, text: str) -> str:
        """Return `text` without its secrets."""
        return super().text(self.without_known(text))

    def without_known(self, text: str) -> str:
        """Return `text` without the secrets that were learnt."""
        for secret in self._known:
            text = text.replace(secret, MARK)
        return text

    def data(self, data: Any) -> Any:
        """Return JSON data without its secrets, at any depth. Containers keep their shape."""
        return self._data(data, secret=False, depth=0)

    def _data(self, data: Any, secret: bool, depth: int) -> Any:
        if data is None or isinstance(data, bool):
            return data
        if depth > DEEPEST:
            return MARK
        if isinstance(data, dict):
            secret = secret and not _is_blank_capture(data)
            labelled = self._hides(data.get("name"), data.get("value"))
            return {
                self.text(key) if isinstance(key, str) else key: self._data(
                    value,
                    secret or self._hides(key, value) or (labelled and key == "value"),
                    depth + 1,
                )
                for key, value in data.items()
            }
        if isinstance(data, list | tuple):
            return [
                self._item(item, secret or self._is_option_of(before, item), depth + 1)
                for before, item in pairwise([None, *data])
            ]
        if secret or (isinstance(data, int) and is_card(data)):
            return data if isinstance(data, str) and (not data or is_placeholder(data)) else MARK
        return self.text(data) if isinstance(data, str) else data

    def _item(self, item: Any, secret: bool, depth: int) -> Any:
        """An item of a list, where a pair may be a header or a query parameter."""
        if isinstance(item, list | tuple) and len(item) == 2 and self._hides(*item):
            return [self._data(item[0], secret, depth + 1), self._data(item[1], True, depth + 1)]
        return self._data(item, secret, depth)

    def _hides(self, key: object, value: Any) -> bool:
        # A path such as app/secrets.py is a key of many results, and names no secret.
        if not isinstance(key, str) or not self.is_secret(key) or re.search(r"/|\.py\b", key):
            return False
        if not (isinstance(value, dict) and {"type", "value"} <= value.keys()):
            return self.is_secret(key, value)
        # As a snapshot holds it.
        is_lexeme = value["type"] == "str" and self.is_lexeme(key, value["value"])
        return self.is_secret(key, value["value"]) and not is_lexeme

    def _is_option_of(self, before: object, item: object) -> bool:
        """Tell whether these are a command's `--password` and the argument after it."""
        if not (isinstance(before, str) and before[:1] == "-" and isinstance(item, str | int)):
            return False
        is_option = re.fullmatch(r"--?[\w-]+", before) and not str(item).startswith("--")
        return bool(is_option) and self._hides(before, item)


def _is_blank_capture(data: dict[Any, Any]) -> bool:
    """Tell whether this is what the runtime puts in a snapshot under a secret name."""
    if data.keys() == {"type", "value"}:
        return (data["type"], data["value"]) in (("str", ""), ("bool", "True"), ("bool", "False"))
    return data.keys() in ({"type", "notCapturedReason"}, {"type", "isNull"})


def _spellings(secret: str) -> set[str]:
    """A secret as it is, and as a capture, a URL or JSON would spell it."""
    if is_short(secret):
        return {f"'{secret}'"}
    raw = secret.encode(errors="replace")
    escaped = json.dumps(secret)[1:-1]
    return {secret, as_captured(secret), quote(raw, safe=""), quote_plus(raw), escaped}
