"""What counts as a secret: the rules of redaction.json, and the user's own.

The debugger imports this module too, so it stays pure.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache, partial
from json.encoder import encode_basestring_ascii as quoted
from typing import Any
from urllib.parse import unquote

MARK = "[redacted]"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_SHOWN_TEXT = r'("(?:value|message)": ?)("[^"\\]*(?:\\.[^"\\]*)*")'
_ADDRESS_PASSWORD = r"[\w+.-]{1,40}://[^\s:/]*:([^\s/]+)@"
_LONGEST_NAME = 128
_REMEMBERED_NAMES = 4096
# Patterns are compiled when first needed, so a service that nobody probes pays for none.
_compiled = cache(re.compile)


@cache
def _built_in() -> Any:
    with open(os.path.join(os.path.dirname(__file__), "redaction.json"), "rb") as file:
        return json.load(file)


@lru_cache(maxsize=256)
def _shapes_for(hints: frozenset[str]) -> list[re.Pattern[str]]:
    shapes = _built_in()["shapes"]
    return [_compiled(shape["pattern"]) for shape in shapes if hints.intersection(shape["hints"])]


class Rules:
    """Finds secrets by name and by shape. `names` are fragments; `patterns` are regexes."""

    def __init__(self, names: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._fragments = [
            # A short one counts only as a whole word, so that `pin` does not hide `shipping`.
            _letters(name) if len(_letters(name)) > 3 else _words(name)
            for name in names
            if _letters(name)
        ]
        try:
            self._patterns = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise ValueError(
                f"The redaction pattern {error.pattern!r} is wrong: {error}."
            ) from None
        self._verdicts: dict[str, bool] = {}

    def is_secret(self, name: str) -> bool:
        """Tell whether a variable, key or header of this name holds a secret."""
        verdict = self._verdicts.get(name)
        if verdict is None:
            verdict = self._judge(name[-_LONGEST_NAME:])
            if len(self._verdicts) >= _REMEMBERED_NAMES:
                self._verdicts.clear()
            if len(name) <= _LONGEST_NAME:
                self._verdicts[name] = verdict
        return verdict

    def is_lexeme(self, name: str, value: object) -> bool:
        """Tell a parser's token from a credential of the same name."""
        rule = _built_in()["lexeme"]
        return (
            type(value) is str
            and not any(fragment in _letters(name) for fragment in self._fragments)
            and bool(_compiled(rule["name"]).fullmatch(name))
            and bool(_compiled(rule["value"]).fullmatch(value))
        )

    def text(self, text: str) -> str:
        """Return `text` without its secrets."""
        for pattern in self._patterns:
            text = pattern.sub(_masked, text)
        hints = self._hints.findall(text)
        if hints:
            for shape in _shapes_for(frozenset(hints)):
                text = shape.sub(_masked, text)
            text = self._without_named_values(text)
        return text

    def held_in(self, named: Iterable[tuple[str, str]]) -> set[str]:
        """The secrets in headers, parameters or an environment that are worth seeking elsewhere."""
        found = set()
        for name, value in named:
            if self.is_secret(name):
                found.add(value)
                if "cookie" in name.lower():
                    found.update(self._in_cookies(value))
                elif "authorization" in name.lower():
                    found.add(value.rpartition(" ")[2])
            if "@" in value and (password := _compiled(_ADDRESS_PASSWORD).match(value)):
                found.update((password[1], unquote(password[1])))
        return {secret for secret in found if not _is_common(secret)}

    def _in_cookies(self, header: str) -> Iterable[str]:
        for cookie in header.split(";"):
            name, _, value = cookie.strip().partition("=")
            if len(value) >= 16 or self.is_secret(name) or "sess" in name.lower():
                yield value.strip('"')

    def beginning(self, text: str, length: int) -> str:
        """The first `length` characters, redacted, at a cost that does not grow with `text`."""
        # A secret that straddles the cut is only recognised with what follows it.
        ahead = 300
        if len(text) <= length + ahead:
            return self.text(text)[:length]
        clean = self.text(text[: length + ahead])
        return clean[: min(length, max(len(clean) - ahead, clean.rfind(MARK) + len(MARK)))]

    @cached_property
    def suspicious(self) -> Callable[[str], object]:
        """A quick test that is false only for text that `text` would leave alone."""
        return bool if self._patterns else self._hints.search

    @cached_property
    def _hints(self) -> re.Pattern[str]:
        groups = [*_built_in()["shapes"], _built_in()["named"]]
        hints = sorted({hint for group in groups for hint in group["hints"]})
        return _compiled("|".join(map(re.escape, hints)))

    def _judge(self, name: str) -> bool:
        words, letters = _words(name), _letters(name)
        if any(fragment in letters or fragment in words for fragment in self._fragments):
            return True
        names = _built_in()["names"]
        if _compiled(names["as_written"]["ordinary"]).fullmatch(name):
            return False
        if _compiled(names["as_written"]["secret"]).fullmatch(name):
            return True
        if not _compiled("|".join(names["secret"])).search(words):
            return False
        return not _compiled("|".join(names["ordinary"])).search(words)

    def _without_named_values(self, text: str) -> str:
        named = _built_in()["named"]
        pieces, done = [], 0
        for name in _compiled(named["name"]).finditer(text):
            if name.start() >= done and self.is_secret(name[0]):
                tries = (_compiled(f["pattern"]).match(text, name.start()) for f in named["forms"])
                form = next(filter(None, tries), None)
                if form and "value" in form.re.groupindex:
                    pieces += [text[done : form.start()], _masked(form)]
                    done = form.end()
        return "".join(pieces) + text[done:]


def without_copies(document: str, secrets: Iterable[str]) -> str:
    """A snapshot's JSON without these secrets, where other variables hold them too."""
    for secret in secrets:
        if quoted(secret)[1:-1] in document and not _is_common(secret):
            document = _compiled(_SHOWN_TEXT).sub(partial(_without, secret), document)
    return document


def _without(secret: str, shown: re.Match[str]) -> str:
    return shown[1] + quoted(json.loads(shown[2]).replace(secret, MARK))


def is_placeholder(text: str) -> bool:
    """Tell whether this only stands for a secret, as `${TOKEN}` does."""
    return bool(_compiled(_built_in()["placeholder"]).fullmatch(text))


def _is_common(secret: str) -> bool:
    common = _compiled(_built_in()["common"]["pattern"])
    return secret in MARK or bool(common.fullmatch(secret)) or is_placeholder(secret)


def _words(name: str) -> str:
    return "_" + "_".join(_WORD.findall(name)).lower() + "_"


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _masked(match: re.Match[str]) -> str:
    """The match with its `value` group hidden, or all of it where it has none."""
    start, end = match.span("value" if match.groupdict().get("value") is not None else 0)
    text = match.string
    if start == end or is_placeholder(text[start:end]):
        return match[0]
    return text[match.start() : start] + MARK + text[end : match.end()]
