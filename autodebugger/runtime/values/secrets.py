"""What counts as a secret: the rules of redaction.json, and the user's own.

The debugger imports this module too, so it knows nothing of probes or recordings.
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
SHORTEST_KEY = 20
LEAST_CARD = 3 * 10**13

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_SHOWN_TEXT = r'("(?:value|message)": ?)("[^"\\]*(?:\\.[^"\\]*)*")'
_ADDRESS_PASSWORD = r"[\w+.-]{1,40}://[^\s:/]*:([^\s/]+)@"
_PRONOUNCED = (
    r"[A-Z]?(?=[a-z]{0,3}[aeiouy])[a-z]{3,}|(?=[A-Z]{0,3}[AEIOU])(?<![A-Za-z])[A-Z]{3,}(?![a-z])"
)
_ANY = object()
_ByValue = dict[str, Any]
_SHOWN_OF_A_KEY = 4
_STRING_COMMANDS = (
    *("GET", "GETDEL", "GETEX", "GETRANGE", "GETSET", "MGET"),
    *("APPEND", "MSET", "MSETNX", "PSETEX", "SET", "SETEX", "SETNX"),
)
_LONGEST_NAME = 128
_REMEMBERED_NAMES = 4096
# Patterns are compiled when first needed, so a service that nobody probes pays for none.
_compiled = cache(re.compile)


@cache
def _built_in() -> Any:
    with open(os.path.join(os.path.dirname(__file__), "redaction.json"), "rb") as file:
        return json.load(file)


@lru_cache(maxsize=256)
def _steps_for(hints: frozenset[str]) -> list[Callable[[str], str]]:
    """What hides each of the shapes that a text with these hints may hold."""
    checks = {None: _masked, "luhn": _masked_card, "path": _masked_path}
    return [
        partial(_compiled(shape["pattern"]).sub, checks[shape.get("check")])
        for shape in _built_in()["shapes"]
        if hints.intersection(shape["hints"])
    ]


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
        self.has_patterns = bool(self._patterns)
        self._verdicts: dict[str, bool | _ByValue] = {}

    def is_secret(self, name: str, value: object = _ANY) -> bool:
        """Tell whether a variable, key or header of this name holds a secret.

        A few names, such as `session`, also have an ordinary use, which only `value` can show.
        """
        verdict = self._verdicts.get(name)
        if verdict is None:
            verdict = self._judge(name[-_LONGEST_NAME:])
            if len(self._verdicts) >= _REMEMBERED_NAMES:
                self._verdicts.clear()
            if len(name) <= _LONGEST_NAME:
                self._verdicts[name] = verdict
        if verdict is True or verdict is False:
            return verdict
        return value is _ANY or not _is_ordinary(value, verdict)

    def is_always_secret(self, name: str) -> bool:
        """Tell whether this name is secret whatever its value."""
        return self._judge(name[-_LONGEST_NAME:]) is True

    def is_secret_key(self, command: str, key: str) -> bool:
        """Tell whether a Redis command's key or field names a secret.

        A string has no fields to judge, so one under `session` or `session:ID` is secret too.
        """
        parts = [] if " " in key else key.split(":")
        of_a_string = command.upper() in _STRING_COMMANDS
        return any(map(self.is_always_secret, parts)) or (
            of_a_string and any(map(self.is_secret, parts[-2:]))
        )

    def is_lexeme(self, name: str, value: object) -> bool:
        """Tell a parser's token from a credential of the same name."""
        rule = _built_in()["lexeme"]
        return (
            type(value) is str
            and not any(fragment in _letters(name) for fragment in self._fragments)
            and bool(_compiled(rule["name"]).fullmatch(name))
            and bool(_compiled(rule["value"]).fullmatch(value))
        )

    def hides(self, name: str, value: object) -> bool:
        """Tell whether this value of a variable or field is left out."""
        return self.is_secret(name, value) and not self.is_lexeme(name, value)

    def text(self, text: str) -> str:
        """Return `text` without its secrets."""
        for pattern in self._patterns:
            text = pattern.sub(_masked, text)
        if found := self._hints.findall(text):
            hints = frozenset(found)
            for hide in _steps_for(hints):
                text = hide(text)
            if not hints.isdisjoint(_built_in()["named"]["hints"]):
                text = self._without_named_values(text)
        return text

    def held_in(self, named: Iterable[tuple[str, str]]) -> set[str]:
        """The secrets in headers, parameters or an environment that are worth seeking elsewhere."""
        found = set()
        for name, value in named:
            if self.is_secret(name, value):
                found.add(value)
                if "cookie" in name.lower():
                    found.update(self._in_cookies(value))
                elif "authorization" in name.lower():
                    found.add(value.rpartition(" ")[2])
            if "@" in value and (password := _compiled(_ADDRESS_PASSWORD).match(value)):
                found.update((password[1], unquote(password[1])))
        # A password that is `password` is as often the name of a field.
        return {s for s in found if not _is_common(s) and not (is_short(s) and self.is_secret(s))}

    def _in_cookies(self, header: str) -> Iterable[str]:
        for cookie in header.split(";"):
            name, _, value = cookie.strip().partition("=")
            if len(value) >= 16 or self.is_secret(name) or "sess" in name.lower():
                yield value.strip('"')

    def beginning(self, text: str, length: int) -> str:
        """The first `length` characters, redacted, at a cost that does not grow with `text`."""
        if is_key(text):
            return (as_captured(text) if self.text(text) == text else MARK)[:length]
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
        before = _built_in()["hints"]["before"]
        # Grouped by their first character, so that a search tries few of them at each place.
        rests: dict[str, list[str]] = {}
        for hint in hints:
            ahead = f"(?={before[hint]})" if hint in before else ""
            rests.setdefault(re.escape(hint[0]), []).append(re.escape(hint[1:]) + ahead)
        return _compiled("|".join(f"{first}(?:{'|'.join(r)})" for first, r in rests.items()))

    def _judge(self, name: str) -> bool | _ByValue:
        words, letters = _words(name), _letters(name)
        if any(fragment in letters or fragment in words for fragment in self._fragments):
            return True
        names = _built_in()["names"]
        if _compiled(names["as_written"]["ordinary"]).fullmatch(name):
            return False
        if _compiled(names["as_written"]["secret"]).fullmatch(name):
            return True
        if _compiled(names["whole"]["secret"]).fullmatch(letters):
            return True
        rules: list[_ByValue] = names["by_value"]["rules"]
        for rule in rules:
            if _compiled(rule["name"]).fullmatch(letters):
                return rule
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
                value = form.groupdict().get("value") if form else None
                if form and value is not None and self.is_secret(name[0], value):
                    pieces += [text[done : form.start()], _masked(form)]
                    done = form.end()
                    self._met(name[0], value, form[0])
        return "".join(pieces) + text[done:]

    def _met(self, name: str, value: str, written: str) -> None:
        """`text` has hidden a value for its name. Inside the service, nothing is kept of it."""


def without_copies(document: str, secrets: Iterable[str]) -> str:
    """A snapshot's JSON without these secrets, where other variables hold them too."""
    # Longest first, so that a secret inside another leaves no remainder.
    for secret in sorted(secrets, key=len, reverse=True):
        for copy in {secret, as_captured(secret)}:
            if quoted(copy)[1:-1] in document and not _is_common(secret):
                document = _compiled(_SHOWN_TEXT).sub(partial(_without, copy), document)
    return document


def _without(secret: str, shown: re.Match[str]) -> str:
    text = json.loads(shown[2])
    sought = f"'{secret}'" if is_short(secret) and text != secret else secret
    return shown[1] + quoted(text.replace(sought, MARK))


def is_key(text: str) -> bool:
    """Tell whether all of `text` is one random word, as an API key or a digest is."""
    if len(text) < SHORTEST_KEY or " " in text:
        return False
    if not _compiled(_built_in()["key"]["pattern"]).fullmatch(text) or not text.isascii():
        return False
    if text.islower() or text.isupper():
        return len(text) >= 32 and text.isalnum() and len(_compiled(r"\d+").findall(text)) > 3
    return _is_random(text)


def as_captured(text: str) -> str:
    """Of a key only the start, which tells one digest from another and helps nobody to guess."""
    return text[:_SHOWN_OF_A_KEY] + MARK if is_key(text) else text


def is_card(number: int) -> bool:
    """Tell whether this could be the number of a payment card."""
    if not LEAST_CARD <= number < 10**16:
        return False
    digits = str(number)
    return any(hide(digits) == MARK for hide in _steps_for(frozenset(digits[0])))


def _is_random(word: str) -> bool:
    """Tell a random word of both cases from a name such as `Q3SalesReport2024`."""
    letters = _compiled("[A-Za-z]").findall(word)
    capitals = sum(map(str.isupper, letters))
    pronounced = sum(map(len, _compiled(_PRONOUNCED).findall(word)))
    most = 0.7 if any(map(str.isdigit, word)) else 0.45
    return 2 < capitals < len(letters) - 2 and pronounced < most * len(letters)


def _is_ordinary(value: Any, rule: _ByValue) -> bool:
    cls = type(value)
    if cls is str or (cls is int and value.bit_length() < 64):
        return bool(_compiled(rule["ordinary"]).fullmatch(str(value)))
    return rule["objects"] and not issubclass(cls, (str, bytes, bytearray, int))


def is_placeholder(text: str) -> bool:
    """Tell whether this only stands for a secret, as `${TOKEN}` does."""
    return bool(_compiled(_built_in()["placeholder"]).fullmatch(text))


def is_short(secret: str) -> bool:
    """Tell whether this could be part of ordinary text, as a PIN or a word could."""
    return bool(_compiled(_built_in()["common"]["short"]).fullmatch(secret))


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


def _masked_card(match: re.Match[str]) -> str:
    """The Luhn check: every second digit from the right counts as the digits of its double."""
    digits = [int(digit) for digit in reversed(match[0].replace("%20", "")) if digit.isdigit()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return match[0] if total % 10 else MARK


def _masked_path(match: re.Match[str]) -> str:
    word = _compiled(_built_in()["path"]["after"]).search(match["path"])

    def masked(segment: re.Match[str]) -> str:
        text = segment[0]
        announced = word is not None and word.end() <= segment.start()
        random = (announced or len(text) >= SHORTEST_KEY) and _is_random(text)
        if not (random or (announced and len(re.findall(r"\d+", text)) > 3)):
            return text
        # A run could not be resumed if the path of its repo or its results were hidden.
        folder = match["path"][: segment.end()]
        return text if "/.autodebugger/" in folder or os.path.lexists(folder) else MARK

    path = re.sub(r"(?<=/)[\w.~%:=-]{15,}[\w=-]", masked, match["path"])
    return match.string[match.start() : match.start("path")] + path
