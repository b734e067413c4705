"""Which code speaks of the same things as a request."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote_plus

from autodebugger.codebase.files import is_test_file, python_files
from autodebugger.problem.exchange import Request

Key = TypeVar("Key")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}")
_STEM = 5
_MAX_TEXT = 200_000


def stems(text: str) -> set[str]:
    """`ShippingRates` and `shipping_rate` give the same."""
    return {word.lower().removesuffix("s")[:_STEM] for word in _WORD.findall(text[:_MAX_TEXT])}


def stems_of(request: Request) -> set[str]:
    return stems(unquote_plus(f"{request.path} {request.body[:_MAX_TEXT].decode(errors='ignore')}"))


def likeness(query: set[str], texts: Mapping[Key, set[str]]) -> dict[Key, float]:
    """The words that each text shares with the query; a word counts the more, the fewer have it."""
    holders = Counter(stem for text in texts.values() for stem in text & query)
    return {
        key: sum(math.log((1 + len(texts)) / holders[stem]) for stem in text & query)
        for key, text in texts.items()
    }


def likely_files(repo: Path, request: Request) -> list[str]:
    """The repo's source files, those first that share words with the request."""
    texts = {}
    for name in (name for name in python_files(repo) if not is_test_file(name)):
        with suppress(OSError), (repo / name).open("rb") as file:
            texts[name] = stems(f"{name} {file.read(_MAX_TEXT).decode(errors='ignore')}")
    scores = likeness(stems_of(request), texts)
    return sorted(scores, key=lambda name: (-scores[name], len(texts[name])))
