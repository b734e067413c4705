"""Made-up values for a test, in the place of secret and personal ones and of live data."""

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote_plus
from uuid import UUID

from autodebugger.codebase.committed import CommittedText
from autodebugger.problem.credentials import Credentials
from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.support.redaction import Redactor
from autodebugger.support.standins import StandIns, made_up
from autodebugger.verify.regression.layout import UnwritableError

MOST_VALUES = 3000
"""More do not fit in the longest test that is kept, so none is made up for them."""
_PERSONAL = re.compile(
    r"(?:(?:first|last|middle|full|given|family|sur|nick|user|display|customer|holder)name|login"
    r"|holder|street|address(?:line)?\d?|post(?:al)?code|zip(?:code)?|^dob|birth(?:day|date)?"
    r"|passport(?:number|no)?|(?:tax|national)(?:id|number)|forwardedfor|realip)$"
)
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\W\d_]+(?:[ -][^\W\d_a-z][^\W\d_]+)+")
_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]+")
_PROSE = re.compile(r"[^\W\d]{3}\W*\s|\s\W*[^\W\d]{3}")
_COORDINATE = re.compile(r"(^|_)(lat|latitude|lon|lng|longitude)$", re.IGNORECASE)
_CODE = re.compile(r"[\w.:-]+")
_MEASURE = re.compile(r"-?\d{1,6}(\.\d+)?|\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?|\d\d:\d\d(:\d\d)?")


class MadeUp:
    """One made-up value for each real one, wherever that turns up in a test.

    Learn every value before changing any, since a request may repeat what a row holds.
    """

    def __init__(self, scenario: Scenario, repo: Path, redactor: Redactor, code: str = "") -> None:
        """`code` is what the commit adds to the repo."""
        self._committed, self._code, self._redactor = CommittedText(repo), code, redactor
        self._stand_ins, self._others = StandIns(), dict[str, str]()
        self._numbers: dict[str, int] = {}
        self._learnt = 0
        self._known: re.Pattern[str] | None = None
        self._said = "\n".join(_texts(scenario))
        credentials = Credentials(redactor)
        for request in scenario.requests:
            credentials.hide_request(request)
        for expect in (scenario.expect, *(each.expect for each in scenario.passing)):
            credentials.hide_json(expect.json or "")
            credentials.hide_json(expect.fields or "")
            credentials.hide_text(expect.text or "")
        self._secrets = list(credentials.values.values())
        for secret in self._secrets:
            self._swap(secret, self._secret(secret))
        self._stand_ins.learn([*_fields(scenario), *_texts(scenario)])
        for name, text in _fields(scenario):
            if _is_personal(name, value := text.strip()) and not self.is_public(value):
                self._swap_personal(value)
        for request in scenario.requests if scenario.caught else ():
            for name, value in _written_in(request):
                if name.lower().endswith(("name", "referer")) or _PROSE.search(value):
                    self.learn(name, value)

    def is_public(self, value: str) -> bool:
        return f'"{value}"' in self._code or f"'{value}'" in self._code or value in self._committed

    def learn(self, name: str, value: Any) -> None:
        """Of the service's data, text stays only if the repo has it, or the user gave that code."""
        self._learnt += 1
        if self._learnt > MOST_VALUES:
            raise UnwritableError(f"it would hold more than {MOST_VALUES:,} values")
        if isinstance(value, dict):
            for key, item in value.items():
                if isinstance(key, str) and not key.isidentifier():
                    self.learn(name, key)
                self.learn(str(key), item)
        elif isinstance(value, list | tuple):
            for item in value:
                self.learn(name, item)
        elif isinstance(value, UUID):  # Knowing one is often all that it takes to get in.
            self._swap(str(value), str(UUID(int=self._number(str(value)), version=4)))
        elif type(value) is int:
            self._stand_ins.learn({name: value})
        elif isinstance(value, str) and value.strip() and value not in self._others:
            self._learn_text(name, value)

    def _learn_text(self, name: str, value: str) -> None:
        is_secret = self._redactor.is_secret(name, value) or self._redactor.text(value) != value
        if is_secret or (len(value) >= 8 and any(value in each for each in self._secrets)):
            self._swap(value, self._secret(value))
        elif not self.is_public(value):
            self._stand_ins.learn({name: value})
            is_personal = _is_personal(name, value) or name.lower().endswith("name")
            is_given = _CODE.fullmatch(value) and _whole_words([value]).search(self._said)
            if re.match(r"https?://", value):
                self._swap(value, f"https://test.invalid/{self._number(value)}")
            elif _PLAIN_WORD.fullmatch(value) and name.isalpha() and (is_personal or not is_given):
                label = name.title() if value.istitle() else name.lower()
                self._swap(value, f"{label}{self._number(value)}")
            elif is_personal or not (is_given or _MEASURE.fullmatch(value)):
                self._swap_personal(value)

    def stored(self, name: str, value: Any) -> Any:
        """A value of the service's data, as the test has it."""
        if isinstance(value, dict):
            return {self.stored("", k): self.stored(str(k), v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.stored(name, item) for item in value)
        if isinstance(value, bytes):
            return b""
        if isinstance(value, float | Decimal) and _COORDINATE.search(name):
            return type(value)(1)
        if isinstance(value, UUID):
            return UUID(self.text(str(value)))
        if isinstance(value, date) and _is_personal(name, str(value)):
            return value.replace(1990, 1, 1)
        if type(value) is int and (_is_personal(name, str(value)) or self._is_pin(name, value)):
            return int(made_up(str(value)))
        if type(value) is int:
            return self._stand_ins.hide(value)
        return self.text(value) if isinstance(value, str) else value

    def _is_pin(self, name: str, value: int) -> bool:
        return value > 99 and self._redactor.is_secret(name, value)

    def text(self, text: str) -> str:
        self._known = self._known or _whole_words(self._others)
        pieces = self._known.split(text)  # Odd pieces are the values that are known.
        return "".join(
            self._others[piece] if n % 2 else self._stand_ins.hide(piece, self.is_public)
            for n, piece in enumerate(pieces)
        )

    def scenario(self, scenario: Scenario) -> Scenario:
        return _changed(scenario, self.text)

    def _number(self, value: str) -> int:
        return self._numbers.setdefault(value, len(self._numbers) + 1)

    def _secret(self, secret: str) -> str:
        """A long token becomes zeros, which nobody takes for a real one."""
        token = secret.rpartition(" ")[2]
        if re.fullmatch(r"[A-Za-z0-9]{20,}", token) and not secret.startswith("Basic "):
            return secret.removesuffix(token) + str(self._number(token)).zfill(len(token))
        return _made_up_secret(secret)

    def _swap_personal(self, value: str) -> None:
        # A stand-in for an address or a number would leave the words around it.
        if self._stand_ins.hide(value) == value or _PROSE.search(value):
            self._swap(value, _made_up_personal(value))

    def _swap(self, real: str, other: str) -> None:
        self._known = None
        for spelling in (str, quote, quote_plus, _escaped, html.escape):
            self._others.setdefault(spelling(real), spelling(other))


def _whole_words(words: Iterable[str]) -> re.Pattern[str]:
    known = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![\w.@+-])({known})(?![\w@-]|%40)")


def _made_up_secret(secret: str) -> str:
    """Of the same shape. A scheme and the names of cookies stay, and so does a card's checksum."""
    digits = re.sub(r"[ +-]", "", secret)
    if re.fullmatch(r"[0-9]{13,19}", digits):
        start = digits[:2] + made_up(digits[2:-1])
        card = next(start + last for last in "0123456789" if _luhn(start + last) == _luhn(digits))
        each = iter(card)
        return re.sub(r"[0-9]", lambda _: next(each), secret)
    kept = r"(\A(?:Bearer|Basic|Token) |(?:\A|; ?)[\w.-]{1,20}=(?=[^=;]))"
    pieces = re.split(kept, secret)
    return "".join(piece if n % 2 else made_up(piece) for n, piece in enumerate(pieces))


def _fields(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """The names and values in the requests and the expected answer."""
    for request in scenario.requests:
        yield from request.headers
    for text in _texts(scenario):
        for name, value in re.findall(r"(?:\A|[?&]|; )([\w.%\[\]-]+)=([^&;]+)", text):
            yield unquote_plus(name), unquote_plus(value)
        yield from re.findall(r'; name="([^"\r\n]*)"\r\n\r\n([^\r\n]+)', text)
        for name, value in re.findall(r'"([\w -]+)"\s*:\s*("(?:[^"\\]|\\.)*+")', text):
            with suppress(ValueError):
                yield name, json.loads(value, strict=False)


def _written_in(request: Request) -> Iterator[tuple[str, str]]:
    """What its sender may have typed: fields, the texts in a list, and a body of plain text."""
    own = replace(request, headers=tuple(h for h in request.headers if h[0].lower() == "referer"))
    yield from _fields(Scenario(own))
    body = request.body.decode(errors="replace")
    if (request.header("content-type") or "").startswith("text/plain"):
        yield "", body.strip()
    yield from (("", text.strip()) for text in re.findall(r">([^<>]+)</", body))
    for text in re.findall(r'"(?:[^"\\]|\\.)*+"', body if body.lstrip()[:1] in "{[" else ""):
        with suppress(ValueError):
            yield "", json.loads(text, strict=False)


def _texts(scenario: Scenario) -> list[str]:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    _changed(scenario, note)
    return texts


def _changed(scenario: Scenario, change: Callable[[str], str]) -> Scenario:
    def request(old: Request) -> Request:
        body = change(old.body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        headers = tuple((name, change(value)) for name, value in old.headers)
        return Request(old.method, change(old.path), headers, body)

    def expect(old: Expectation) -> Expectation:
        body, fields, text = (each and change(each) for each in (old.json, old.fields, old.text))
        return replace(old, json=body, fields=fields, text=text)

    return replace(
        scenario,
        repro=request(scenario.repro),
        setup=tuple(map(request, scenario.setup)),
        expect=expect(scenario.expect),
        passing=tuple(
            replace(each, request=request(each.request), expect=expect(each.expect))
            for each in scenario.passing
        ),
    )


def _is_personal(name: str, value: str) -> bool:
    name = re.sub(r"[\W_]", "", name.lower())
    is_of_a_person = name.endswith(("name", "customer", "author", "owner", "user", "recipient"))
    by_name = _PERSONAL.search(name) or (is_of_a_person and _FULL_NAME.fullmatch(value))
    return bool(by_name) and len(value) > 2


def _made_up_personal(value: str) -> str:
    if _DATE.fullmatch(value):
        return re.sub(r"\d+", lambda n: "1990" if len(n[0]) == 4 else "1".zfill(len(n[0])), value)
    if re.fullmatch(r"\d+(?:\.\d+){3}", value):
        return "192.0.2.1"
    # Word by word, so that a full name is still its first name and its last.
    return re.sub(r"\w+", lambda word: made_up(word[0]), value)


def _escaped(value: str) -> str:
    return json.dumps(value)[1:-1]


def _luhn(digits: str) -> int:
    doubled = (int(digit) * (1 + n % 2) for n, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(each, 10)) for each in doubled) % 10
