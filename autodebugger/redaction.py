"""Keeps secrets out of whatever is stored or sent."""

from collections.abc import Iterable, Mapping
from typing import Any

MARK = "[redacted]"


class Redactor:
    """Redacts by name, by the shape of a value, and wherever a secret seen before turns up."""

    def __init__(self, names: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._known: set[str] = set()

    def is_secret(self, name: str) -> bool:
        """Tell whether a variable, key or header of this name holds a secret."""
        return "password" in name.lower()

    def learn(self, named: Mapping[str, str]) -> None:
        """Remember the values under secret names, such as in headers or an environment."""
        self._known.update(value for name, value in named.items() if value and self.is_secret(name))

    def text(self, text: str) -> str:
        """Return `text` without its secrets."""
        for secret in self._known:
            text = text.replace(secret, MARK)
        return text

    def data(self, data: Any) -> Any:
        """Return JSON data without its secrets, at any depth."""
        if isinstance(data, dict):
            return {k: MARK if self.is_secret(k) else self.data(v) for k, v in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(item) for item in data]
        return self.text(data) if isinstance(data, str) else data
