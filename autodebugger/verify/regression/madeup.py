"""Made-up values for a test, in the place of a scenario's secret and personal ones."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote_plus

from autodebugger.codebase.committed import CommittedText
from autodebugger.problem.credentials import PLACEHOLDER, Credentials
from autodebugger.problem.exchange import Request, Scenario
from autodebugger.support.standins import StandIns, made_up

_PERSONAL = re.compile(
    r"(?:(?:first|last|middle|full|given|family|sur|nick|user|display|customer|holder)name|login"
    r"|holder|street|address(?:line)?\d?|post(?:al)?code|zip(?:code)?|^dob|birth(?:day|date)?"
    r"|passport(?:number|no)?|(?:tax|national)(?:id|number)|forwardedfor|realip)$"
)
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\W\d_]+(?:[ -][^\W\d_a-z][^\W\d_]+)+")
_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}")


def with_placeholders(scenario: Scenario, credentials: Credentials) -> Scenario:
    """What a test needs of a scenario, with the names of variables in the place of its secrets."""
    right, text = scenario.expect.json, scenario.expect.text
    return Scenario(
        credentials.hide_request(scenario.repro),
        replace(
            scenario.expect,
            json=right and credentials.hide_json(right),
            text=text and credentials.hide_text(text),
        ),
        tuple(map(credentials.hide_request, scenario.setup)),
    )


def without_personal_values(scenario: Scenario, repo: Path) -> Scenario:
    """Values that the repo holds already stay, such as those of its seed data."""
    committed, stand_ins = CommittedText(repo), StandIns()
    named = {
        value
        for name, text in _fields(scenario)
        if _is_personal(name, value := text.strip()) and value not in committed
    }
    others = {
        spelling(value): spelling(_made_up_personal(value))
        for value in named
        for spelling in (str, quote, quote_plus, _escaped)
        if stand_ins.hide(value) == value
    }
    known = "|".join(map(re.escape, sorted(others, key=len, reverse=True))) or "(?!)"
    whole_words = re.compile(rf"(?<![\w.@+-])(?:{known})(?![\w@-]|%40)")
    stand_ins.learn([*_fields(scenario), *_texts(scenario)])

    def change(text: str) -> str:
        hidden = stand_ins.hide(text, committed.__contains__)
        return whole_words.sub(lambda found: others[found[0]], hidden)

    return _changed(scenario, change)


def with_made_up_secrets(scenario: Scenario, secrets: Mapping[str, str]) -> Scenario:
    """Fill in the placeholders of `secrets`."""

    def filled(found: re.Match[str]) -> str:
        return _made_up_secret(secrets[found[1]]) if found[1] in secrets else found[0]

    hidden = _changed(scenario, lambda text: PLACEHOLDER.sub(filled, text))
    try:
        json.loads(hidden.expect.json or "null")
    except ValueError:  # A secret was a whole list or object, with words such as `true` in it.
        return scenario
    return hidden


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
    for request in (*scenario.setup, scenario.repro):
        yield from request.headers
    for text in _texts(scenario):
        for name, value in re.findall(r"(?:\A|[?&]|; )([\w.%\[\]-]+)=([^&;]+)", text):
            yield unquote_plus(name), unquote_plus(value)
        yield from re.findall(r'; name="([^"\r\n]*)"\r\n\r\n([^\r\n]+)', text)
        for name, value in re.findall(r'"([\w -]+)"\s*:\s*("(?:[^"\\]|\\.)*+")', text):
            with suppress(ValueError):
                yield name, json.loads(value, strict=False)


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

    right, text = scenario.expect.json, scenario.expect.text
    return replace(
        scenario,
        repro=request(scenario.repro),
        setup=tuple(map(request, scenario.setup)),
        expect=replace(scenario.expect, json=right and change(right), text=text and change(text)),
    )


def _is_personal(name: str, value: str) -> bool:
    name = re.sub(r"[\W_]", "", name.lower())
    is_of_a_person = name.endswith(("name", "customer", "author", "owner", "user", "recipient"))
    by_name = _PERSONAL.search(name) or (is_of_a_person and _FULL_NAME.fullmatch(value))
    return bool(by_name) and len(value) > 2 and not PLACEHOLDER.search(value)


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
