"""Stand-ins of the same shape for e-mail addresses, phone numbers and account numbers.

A value is first learnt, by its shape or by its name. From then on it is swapped wherever it turns
up, in any letter case and with any separators. Revealing is the same swap with the table reversed.
"""

import hashlib
import hmac
import json
import os
import re
import secrets
import string
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from autodebugger.support.home import state_path

T = TypeVar("T")
Spare = Callable[[str], bool]
"""Given a real value, tells whether to leave the text as it is there."""

SUBSCRIBER_DIGITS = 7
"""The end of a phone number, which is alike in its national and its international form."""
FEWEST_ACCOUNT_DIGITS = 5
_KEY_BYTES = 32
_MOST_GROUPS = 9

_ESCAPE = r"%[0-9A-Fa-f]{2}|\\u[0-9a-f]{4}|\\x[0-9a-f]{2}"
_NOT_IN_AN_ESCAPE = r"(?!(?<=%)[0-7][0-9A-F]|(?<=\\)[nrt])"
_START = rf"(?:(?<!\w)|(?<=\\[nrt])|(?<=%[0-7][0-9A-F])){_NOT_IN_AN_ESCAPE}"
_LETTER = r"\w|%[89A-F][0-9A-F]|\\[ux]"
_ADDRESS = (
    rf"{_START}(?P<local>(?:{_LETTER})(?:{_LETTER}|[.+-]|%2[Bb]|(?<=[\w.]\w)'(?=\w)){{0,255}}+)"
    r"(?P<at>@|%40|\\u0040|&#64;)(?P<domain>[\w-]{1,63}+(?:\.[\w-]{1,63}+){0,8}+)"
)
_IBAN = rf"{_START}(?P<iban>[A-Za-z]{{2}}[0-9]{{2}}(?:(?:[ +-]|%20)?[A-Za-z0-9]){{11,30}})(?!\w)"
_GAP = r"(?:[ .()/+-]|%2[089])"
_NUMBER = rf"(?P<number>{_NOT_IN_AN_ESCAPE}[0-9]++(?:{_GAP}{{1,3}}+[0-9]++)*+)"
_QUOTED = r"""(?:(?<=['"@])|\A)(?P<word>[\w.+-]{5,255}+)(?=\\*['"]|\Z)"""
_ANY = re.compile(f"{_ADDRESS}|{_IBAN}|{_QUOTED}|%[0-7][0-9A-F]|{_NUMBER}")
_NUMBERS = re.compile(f"%[0-7][0-9A-F]|{_NUMBER}")
_ADDRESSES, _IBANS = re.compile(_ADDRESS), re.compile(_IBAN)
_PHONES = re.compile(
    rf"(?:(?<![\w+)\]])|(?<=\\[nrt]))(?:\+|%2[Bb])(?![0-9]+\.[0-9]+(?![.0-9]))"
    rf"(?P<abroad>[1-9](?:{_GAP}{{0,3}}[0-9]){{7,10}}[0-9]{{0,4}})(?![0-9])"
    r"|(?<![\w.-])(?:(?:\([2-9][0-9]{2}\) ?|(?:1-)?[2-9][0-9]{2}[.-])[0-9]{3}[.-][0-9]{4}"
    r"|\(?0[1-9][0-9]{0,3}\)?[ -][0-9]{3,4}[ -]?[0-9]{3,4}|0[1-9](?:[ .][0-9]{2}){4})(?![\w-])"
)
_NAME = (
    r"(?:(?P<email>e-?_?mail)"
    r"|(?P<phone>phone|mobile|msisdn|whatsapp|(?<![a-z])(?:tel|fax))"
    r"|account|acct|iban|bban|routing|sort[_ -]?code)"
    r"(?:[_ -]?(?:number|num|nbr|nr|no|digits|e164|raw|address))?s?(?:_?[0-9])?"
)
_NAMES = re.compile(rf"""{_NAME}[\]'")]*\Z""", re.IGNORECASE)
_NAMED = re.compile(
    rf"""{_NAME}(?:\\*['"])?(?:\]|%5D)?(?: ?(?:==?|:|%3D)|(?<=['"]),|>| value=|\s|\\[rn])"""
    r"""(?:[\s\[('"]|\\[rn]|\\){0,8}+"""
    rf"(?P<value>[^\s'\"&<>,;]{{1,300}}+(?:{_GAP}{{1,3}}[0-9]++){{0,8}})",
    re.IGNORECASE,
)
_NOBODYS = re.compile(
    r"example|gmail|googlemail|outlook|hotmail|yahoo|icloud|github|gitlab|localhost|www|com?|org"
)
"""Labels of a domain that point at no person, and that code often treats specially."""
_NO_DOMAIN = re.compile(r"self\..*|.*\.(?:png|jpe?g|gif|svg|webp|service|socket|timer|py)")
_DATE = re.compile(r"(?:19|20)[0-9]{2}-[01][0-9]-[0-3][0-9]")


class StandIns:
    """Safe to share between threads. With a `file`, what it learns outlasts the process."""

    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        self._read = 0
        self._made_up: dict[str, str] = {}
        self._real: dict[str, str] = {}
        """Both go from a kind and a value, such as `phone 5552671`, to the other value."""
        self._unsaved: list[tuple[str, str, str]] = []
        self._lock = threading.RLock()

    def learn(self, data: object) -> None:
        """Take note of the personal values in text or JSON data."""
        with self._lock:
            self._learn(data, "")
            unsaved, self._unsaved = self._unsaved, []
            if self._file and unsaved:
                # Without the file, the owner reads stand-ins later, as the team does.
                with suppress(OSError), open(self._file, "ab", opener=_privately) as file:
                    file.write(f"\n{json.dumps(unsaved)}\n".encode())

    def hide(self, data: T, spare: Spare | None = None) -> T:
        """Text or JSON data with stand-ins."""
        self.learn(data)
        return cast("T", _Swap(self._made_up, spare, reveals=False).data(data))

    def reveal(self, data: T, spare: Spare | None = None) -> T:
        """Text or JSON data with the real values of the stand-ins that were given out."""
        if self._file:
            with self._lock, suppress(OSError), self._file.open("rb") as file:
                file.seek(self._read)
                for line in file:
                    with suppress(ValueError, TypeError):  # A kill can cut a line short.
                        for kind, real, made_up in json.loads(line):
                            self._real[f"{kind} {made_up}"] = real
                    self._read += len(line) if line.endswith(b"\n") else 0
        return cast("T", _Swap(self._real, spare, reveals=True).data(data))

    def _learn(self, data: object, kind: str) -> None:
        if isinstance(data, dict):
            label = _kind_of(data.get("name") or data.get("expression"))
            for key, value in data.items():
                self._learn(key, "")
                labelled = label if key in ("value", "text") else ""
                inherited = kind if key in ("value", "elements", "number") else ""
                self._learn(value, _kind_of(key) or labelled or inherited)
            for name, cell in _cells(data):
                self._learn(cell, _kind_of(name))
        elif isinstance(data, list | tuple):
            for index, item in enumerate(data):
                named = _kind_of(data[0]) if index == 1 and len(data) == 2 else ""
                self._learn(item, named or kind)
        elif isinstance(data, str) or (kind and type(data) is int):
            self._learn_text(str(data), kind)

    def _learn_text(self, text: str, kind: str) -> None:
        if len(text) < FEWEST_ACCOUNT_DIGITS:
            return
        self._learn_named(text, kind)
        for found in _NAMED.finditer(text):
            self._learn_named(found["value"], _kind_in(found))
        for found in _ADDRESSES.finditer(text):
            is_cut = text.startswith(("…", "..."), found.end())
            if is_cut or (_has_domain(found) and not text.startswith("(", found.end())):
                self._learn_address(found)
        for found in _IBANS.finditer(text):
            self._learn_iban(found["iban"])
        for found in _PHONES.finditer(text):
            if len(digits := _core(found[0])) >= (8 if found["abroad"] else 9):
                self._learn_phone(digits)

    def _learn_named(self, text: str, kind: str) -> None:
        if kind == "email":
            for found in _ADDRESSES.finditer(text):
                self._learn_address(found)
        elif kind and len(text) < 80 and not _DATE.search(text) and not _IBANS.search(text):
            number = re.match(rf"""[b'"(\s]*(?:\+|%2[Bb]|%28|[A-Z]{{1,4}}-?)?{_NUMBER}""", text)
            groups = re.findall("[0-9]+", unquote(number["number"])) if number else [""]
            # In a line of a log, other numbers may follow one that is written in one piece.
            digits = groups[0] if len(groups[0]) >= 9 else "".join(groups)
            if kind == "phone" and len(digits) >= SUBSCRIBER_DIGITS:
                self._learn_phone(digits)
            elif len(digits := digits.lstrip("0")) >= FEWEST_ACCOUNT_DIGITS:
                self._note("account", digits, scrambled)

    def _learn_address(self, found: re.Match[str]) -> None:
        local, domain = unquote(found["local"]).lower(), found["domain"].lower()
        if local == "git":
            return
        for part in _parts(found["local"])[::2]:
            self._note("local", _core(part), scrambled)
        for label in domain.split(".")[:-1] or [domain]:
            if not _NOBODYS.fullmatch(label):
                self._note("label", _core(label), scrambled)
        # Code takes addresses apart. A piece is sought only if it could not be an ordinary word.
        swapped = _Swap(self._made_up, None, reveals=False).address(found).lower()
        made_up = unquote(swapped).split(unquote(found["at"]))
        for real, other in zip((local, domain), made_up, strict=False):
            if re.search(r"[^\W\d].*[._\d]", real) and real != other:
                self._note("word", real, lambda _, other=other: other)  # type: ignore[misc]

    def _learn_iban(self, text: str) -> None:
        cores = [_core(text[: end.start()]) for end in re.finditer(r"[ +%-]|\Z", text)]
        cores = [core for core in cores if len(core) >= 15 and len(re.findall(r"\d", core)) >= 10]
        is_upper = text[:2].isupper()
        # One in 97 hashes passes the check, and a mistyped IBAN is still somebody's.
        valid = [c for c in cores if _remainder(c) == 1 and (is_upper or len(c) < 32)]
        mistyped = [core for core in cores if is_upper and core[8:].isdigit()]
        if chosen := valid or mistyped:
            self._note("iban", chosen[-1], _made_up_iban)

    def _learn_phone(self, digits: str) -> None:
        self._note("phone", digits[-SUBSCRIBER_DIGITS:], scrambled)

    def _note(self, kind: str, real: str, make_up: Callable[[str], str]) -> None:
        if real and f"{kind} {real}" not in self._made_up:
            made_up = self._made_up[f"{kind} {real}"] = make_up(real)
            self._real[f"{kind} {made_up}"] = real
            self._unsaved.append((kind, real, made_up))


class _Swap:
    """Replaces the values that a table has, and keeps the letter case and separators."""

    def __init__(self, table: Mapping[str, str], spare: Spare | None, *, reveals: bool) -> None:
        self._table, self._spare, self._reveals = table, spare, reveals

    def data(self, data: Any) -> Any:
        if not self._table:
            return data
        if isinstance(data, str):
            return _ANY.sub(self._found, data)
        if isinstance(data, dict):
            return {self.data(key): self.data(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(item) for item in data]
        if type(data) is int and 10**4 <= data < 10**34:
            return int(self._number(str(data)))
        return data

    def address(self, found: re.Match[str]) -> str:
        parts = _parts(found["local"])
        parts[::2] = [self._swapped("local", part) for part in parts[::2]]
        labels = found["domain"].split(".")
        named = max(len(labels) - 1, 1)
        labels[:named] = [self._swapped("label", label) for label in labels[:named]]
        return "".join(parts) + found["at"] + ".".join(labels)

    def _found(self, found: re.Match[str]) -> str:
        text = other = found[0]
        if found["local"] and (_has_domain(found) or len(found["local"]) > 2):
            other = self.address(found)
        elif found["iban"]:
            for end in re.finditer(r"[ +%-]|\Z", text):
                if f"iban {_core(text[: end.start()])}" in self._table:
                    head, rest = text[: end.start()], text[end.start() :]
                    head = self._unless_spared(head, self._swapped("iban", head))
                    return head + _ANY.sub(self._found, rest)
        if found["word"] and (word := self._table.get(f"word {text.lower()}")):
            other = _laid_over(text, _core(word))
        if other != text:
            return self._unless_spared(text, other)
        return _NUMBERS.sub(lambda run: self._number(run[0]) if run["number"] else run[0], text)

    def _number(self, text: str) -> str:
        """A run of groups of digits, any stretch of which may be a number that is known."""
        if len(text) < FEWEST_ACCOUNT_DIGITS:
            return text
        pieces = re.split(rf"({_GAP}+)", text)
        first = 0
        while first < len(pieces):
            ends = range(min(first + 2 * _MOST_GROUPS - 1, len(pieces)), first, -2)
            for end in ends:
                digits = "".join(pieces[first:end:2])
                other = self._table.get(f"account {digits.lstrip('0')}")
                if other is None and len(digits) <= 15:
                    other = self._table.get(f"phone {digits[-SUBSCRIBER_DIGITS:]}")
                if other:
                    was = "".join(pieces[first:end])
                    now = self._unless_spared(was, _laid_over(was, digits[: -len(other)] + other))
                    pieces[first:end] = [now]
                    break
            first += 2
        return "".join(pieces)

    def _swapped(self, kind: str, text: str) -> str:
        other = self._table.get(f"{kind} {_core(text)}")
        return _laid_over(text, other) if other else text

    def _unless_spared(self, text: str, other: str) -> str:
        spared = self._spare and self._spare(unquote(other if self._reveals else text))
        return text if spared else other


def made_up(text: str) -> str:
    """Any text with other letters and digits in the place of its own."""
    return _laid_over(text, scrambled(_core(text)))


def scrambled(core: str) -> str:
    """A keyed permutation of the texts of one shape: a Feistel network over each place's alphabet.

    So two values never share a stand-in, and only the key's holder can compute one.
    """
    alphabets = [_alphabet(character, not n) for n, character in enumerate(core)]
    places = [letters.index(character) for letters, character in zip(alphabets, core, strict=True)]
    key = _key(state_path("stand-ins"))
    for turn in range(10):
        seed = hmac.digest(key, ascii((turn, alphabets, places[turn % 2 :: 2])).encode(), "sha256")
        stream = hashlib.shake_128(seed).digest(len(core))
        for n in range(1 - turn % 2, len(core), 2):
            places[n] = (places[n] + stream[n]) % len(alphabets[n])
    return "".join(letters[place] for letters, place in zip(alphabets, places, strict=True))


@cache
def _alphabet(character: str, is_first: bool) -> str:
    """What may take a character's place. Accents and a leading 0 or 1 stay, for bugs' sake."""
    if character in string.digits:
        return string.digits if not is_first else "23456789" if character > "1" else character
    if character in string.ascii_lowercase:
        return string.ascii_lowercase
    start = ord(character) // 16 * 16
    kin = "".join(
        c for c in map(chr, range(start, start + 16)) if _is_swapped(c) and c == c.lower()
    )
    return kin if character in kin else character


@cache
def _is_swapped(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    has_plain_case = character in (character.upper().lower(), character.lower().upper())
    return character > "\u036f" and character.isalpha() and has_plain_case


def _positions(text: str) -> Iterator[int]:
    units = re.finditer(rf"{_ESCAPE}|(.)", text, re.DOTALL)
    return (unit.start() for unit in units if unit[1] and _is_swapped(unit[1]))


def _core(text: str) -> str:
    """The letters and digits of a value, in lower case."""
    return "".join(text[n].lower() for n in _positions(text))


def _laid_over(text: str, core: str) -> str:
    characters = list(text)
    for n, character in zip(_positions(text), core, strict=False):
        characters[n] = character.upper() if text[n].isupper() else character
    return "".join(characters)


def _parts(local: str) -> list[str]:
    """A mailbox and its tags, with the plus signs between them."""
    return re.split(r"(\+|%2[Bb])", local)


def _has_domain(address: re.Match[str]) -> bool:
    domain = address["domain"]
    has_top_level = re.search(r"\.(?:[^\W\d_]{2,}|xn--[\w-]+)\Z", domain)
    return bool(has_top_level) and not _NO_DOMAIN.fullmatch(domain)


def _remainder(iban: str) -> int:
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97


def _made_up_iban(iban: str) -> str:
    """Of the same country, and as valid or invalid as the real one."""
    digits = iter(scrambled(re.sub(r"\D", "", iban[4:])))
    account = re.sub(r"\d", lambda _: next(digits), iban[4:])
    check = (_remainder(iban) - _remainder(f"{iban[:2]}00{account}") - 2) % 97 + 2
    return f"{iban[:2]}{check:02}{account}"


def _kind_of(name: object) -> str:
    """What a variable, key or column of this name holds, if that is personal."""
    name = name.get("value") if isinstance(name, dict) else name
    found = _NAMES.search(name[-40:]) if isinstance(name, str) else None
    return _kind_in(found) if found else ""


def _kind_in(name: re.Match[str]) -> str:
    return "email" if name["email"] else "phone" if name["phone"] else "account"


def _cells(table: dict[Any, Any]) -> Iterable[tuple[object, object]]:
    columns, rows = table.get("columns"), table.get("rows")
    if isinstance(columns, list) and isinstance(rows, list):
        for row in rows:
            yield from zip(columns, row if isinstance(row, list) else (), strict=False)


@cache
def _key(file: Path) -> bytes:
    """The user's key. Where it cannot be kept, stand-ins are stable within this process."""
    key = secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Appended to, so that of two processes that start at once, both read the first one's.
        with open(file, "a+b", buffering=0, opener=_privately) as kept:
            if kept.tell() < _KEY_BYTES:
                kept.write(key)
            kept.seek(0)
            return kept.read(_KEY_BYTES)
    return key


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)
