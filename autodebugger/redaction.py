"""Keeps secrets out of whatever is stored or sent.

The rules are in runtime/redaction.json, which the runtime applies inside the service too.
"""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MARK = "[redacted]"
DEEPEST = 100

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")


class _Rules:
    """redaction.json, compiled."""

    def __init__(self) -> None:
        rules = json.loads((Path(__file__).parent / "runtime" / "redaction.json").read_bytes())
        names = rules["names"]
        self.secret_words = re.compile("|".join(names["secret"]))
        self.ordinary_words = re.compile("|".join(names["ordinary"]))
        self.secret_spelling = re.compile(names["as_written"]["secret"])
        self.ordinary_spelling = re.compile(names["as_written"]["ordinary"])
        self.lexeme_name = re.compile(rules["lexeme"]["name"])
        self.lexeme = re.compile(rules["lexeme"]["value"])
        self.placeholder = re.compile(rules["placeholder"])
        self.common = re.compile(rules["common"]["pattern"])
        self.shapes = [(shape["hints"], re.compile(shape["pattern"])) for shape in rules["shapes"]]
        self.name = re.compile(rules["named"]["name"])
        self.forms = [re.compile(form["pattern"]) for form in rules["named"]["forms"]]


_rules = cache(_Rules)


class Redactor:
    """Redacts by name, by the shape of a value, and wherever a secret seen before turns up."""

    def __init__(self, names: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._fragments = [_fragment(name) for name in names if _squeezed(name)]
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._known: tuple[str, ...] = ()

    def is_secret(self, name: str) -> bool:
        """Tell whether a variable, key or header of this name holds a secret."""
        name = name[-128:]
        return _is_secret_everywhere(name) or any(
            fragment in f"{_words(name)} {_squeezed(name)}" for fragment in self._fragments
        )

    def learn(self, named: Mapping[str, str]) -> None:
        """Remember the values under secret names, such as in headers or an environment."""
        found: set[str] = set()
        for name, value in named.items():
            if self.is_secret(name):
                found.add(value)
                if "cookie" in name.lower():
                    found.update(self._cookie_secrets(value))
                elif "authorization" in name.lower():
                    found.add(value.rpartition(" ")[2])
            elif password := re.match(r"[\w+.-]{1,40}://[^\s:/]*:([^\s/]+)@", value):
                found.update((password[1], unquote(password[1])))
        spellings = {
            spelling
            for value in found
            if not _rules().common.fullmatch(value) and not _rules().placeholder.fullmatch(value)
            for spelling in _spellings(value)
        }
        # Longest first, so that a secret inside another leaves no remainder.
        self._known = tuple(sorted({*self._known, *spellings}, key=len, reverse=True))

    def text(self, text: str) -> str:
        """Return `text` without its secrets."""
        for secret in self._known:
            text = text.replace(secret, MARK)
        shapes = [shape for hints, shape in _rules().shapes if any(h in text for h in hints)]
        for pattern in (*self._patterns, *shapes):
            text = pattern.sub(_hide, text)
        kept, position = [], 0
        for name in _rules().name.finditer(text):
            if name.start() < position or not self.is_secret(name[0]):
                continue
            for form in _rules().forms:
                if match := form.match(text, name.start()):
                    if "value" in form.groupindex:
                        kept.append(text[position : match.start()] + _hide(match))
                        position = match.end()
                    break
        return "".join([*kept, text[position:]])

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
            labelled = self._names_a_secret(data.get("name"))
            return {
                self.text(key) if isinstance(key, str) else key: self._data(
                    value,
                    secret
                    or (self._names_a_secret(key) and not _is_captured_lexeme(key, value))
                    or (labelled and key == "value"),
                    depth + 1,
                )
                for key, value in data.items()
            }
        if isinstance(data, list | tuple):
            return [self._item(item, secret, depth + 1) for item in data]
        if secret:
            stays = isinstance(data, str) and (not data or _rules().placeholder.fullmatch(data))
            return data if stays else MARK
        return self.text(data) if isinstance(data, str) else data

    def _item(self, item: Any, secret: bool, depth: int) -> Any:
        """An item of a list, where a pair may be a header or a query parameter."""
        if isinstance(item, list | tuple) and len(item) == 2 and self._names_a_secret(item[0]):
            return [self._data(item[0], secret, depth + 1), self._data(item[1], True, depth + 1)]
        return self._data(item, secret, depth)

    def _names_a_secret(self, key: object) -> bool:
        # A path such as app/secrets.py is a key of many results, and names no secret.
        return isinstance(key, str) and not re.search(r"/|\.py\b", key) and self.is_secret(key)

    def _cookie_secrets(self, header: str) -> Iterable[str]:
        for cookie in header.split(";"):
            name, _, value = cookie.strip().partition("=")
            if len(value) >= 16 or self.is_secret(name) or "sess" in name.lower():
                yield value.strip('"')


@lru_cache(maxsize=4096)
def _is_secret_everywhere(name: str) -> bool:
    rules = _rules()
    if rules.ordinary_spelling.fullmatch(name):
        return False
    words = _words(name)
    by_words = rules.secret_words.search(words) and not rules.ordinary_words.search(words)
    return bool(by_words or rules.secret_spelling.fullmatch(name))


def _is_blank_capture(data: dict[Any, Any]) -> bool:
    """Tell whether this is what the runtime puts in a snapshot under a secret name."""
    if data.keys() == {"type", "value"}:
        return (data["type"], data["value"]) in (("str", ""), ("bool", "True"), ("bool", "False"))
    return data.keys() in ({"type", "notCapturedReason"}, {"type", "isNull"})


def _is_captured_lexeme(name: str, data: Any) -> bool:
    """Tell whether this is a parser's token, which the runtime has shown in a snapshot."""
    if not (isinstance(data, dict) and data.keys() == {"type", "value"} and data["type"] == "str"):
        return False
    rules = _rules()
    return bool(rules.lexeme_name.fullmatch(name) and rules.lexeme.fullmatch(str(data["value"])))


def _fragment(name: str) -> str:
    """A short one counts only as a whole word, so that `pin` does not hide `shipping`."""
    letters = _squeezed(name)
    return letters if len(letters) > 3 else _words(name)


def _words(name: str) -> str:
    return f"_{'_'.join(_WORD.findall(name)).lower()}_"


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _spellings(secret: str) -> set[str]:
    """A secret as it is, and as a URL or JSON would spell it."""
    raw = secret.encode(errors="replace")
    return {secret, quote(raw, safe=""), quote_plus(raw), json.dumps(secret)[1:-1]}


def _hide(match: re.Match[str]) -> str:
    group = "value" if match.groupdict().get("value") is not None else 0
    if not match[group] or _rules().placeholder.fullmatch(match[group]):
        return match[0]
    before, after = match.start(group) - match.start(), match.end(group) - match.start()
    return match[0][:before] + MARK + match[0][after:]
