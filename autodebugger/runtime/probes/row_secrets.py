"""The secrets in a database's rows that are plain tuples, and so have no names to judge by."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from ..values.secrets import Rules

Cells = frozenset[tuple[int, int]]
"""The width of a row, and the index of a secret column in it."""

_MOST_ROWS = 1000
_SELECTED = re.compile(r"(?is)\bselect\s(.{1,2000}?)\sfrom\b")
_BRACKETED = re.compile(r"\([^()]*\)")


def selected_in(code: CodeType, rules: Rules) -> Cells:
    """Those of the queries that are written in a function."""
    texts = (constant[:10_000] for constant in code.co_consts if type(constant) is str)
    lists = (found for text in texts for found in _SELECTED.findall(text))
    return frozenset(
        (len(columns), index)
        for columns in (_BRACKETED.sub("", found).split(",") for found in lists)
        for index, column in enumerate(columns)
        if any(map(rules.is_secret, re.findall(r"\b\w+\b(?!\.)", column)))
    )


def held_in(values: Iterable[Any], cells: Cells) -> Iterator[str]:
    """The texts in those cells, of each value that is a row or a list of rows."""
    for value in values:
        listed = type(value) is list or type(value) is tuple
        for row in (value, *value[:_MOST_ROWS]) if listed else ():
            if type(row) is tuple:
                found = (row[index] for width, index in cells if width == len(row))
                yield from (cell for cell in found if type(cell) is str)
