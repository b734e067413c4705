"""Which column each parameter and literal of a statement is written to or compared with."""

from __future__ import annotations

import re
from typing import NamedTuple

UNNAMED = "?"
"""The column of a value in an INSERT that lists none."""

_TOKENS = r"""
    (?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))
  | (?P<skip>%%|::\s*\w+)
  | (?P<literal>{strings}|\d[\w.]*)
  | (?P<parameter>{parameters})
  | (?P<quoted>"[^"]*"|`[^`]*`)
  | (?P<word>[^\W\d][\w$]*)
  | (?P<sign>[<>=!~]+|[(),;.])
"""
_PLAIN = r"'(?:[^']|'')*(?:'|\Z)"
_ESCAPED = r"'(?:[^'\\]|\\.|'')*(?:'|\\?\Z)"
_STRINGS = {
    "postgresql": rf"[eE]{_ESCAPED}|{_PLAIN}|\$(?P<tag>[A-Za-z_]*)\$.*?(?:\$(?P=tag)\$|\Z)",
    "mysql": r"(?:_binary ?|[xX])?" + _ESCAPED + "|" + _ESCAPED.replace("'", '"'),
    "sqlite": f"[xX]?{_PLAIN}",
}
_FORMAT = r"%(?:\([^)]*\))?[sbt]"
_PARAMETERS = {"postgresql": rf"{_FORMAT}|\$\d+", "mysql": _FORMAT, "sqlite": r"\?\d*|[:@$]\w+"}
_COMPARISONS = frozenset({"LIKE", "ILIKE", "IN", "IS", "BETWEEN", "REGEXP", "GLOB"})
_CLAUSES = frozenset(
    {"AND", "OR", "WHEN", "THEN", "ELSE", "WHERE", "SET", "FROM", "ON", "HAVING", "LIMIT", "OFFSET"}
    | {"ORDER", "GROUP", "RETURNING", "JOIN"}
)
_FILLERS = frozenset({"NOT", "NULL", "BINARY", "DISTINCT", "BY", "ARRAY", "ROW"})


class Names(NamedTuple):
    parameters: dict[int | str, list[str]]
    """By position or key: the columns of the places where it is used."""
    literals: list[tuple[int, int, str]]
    """The start, end and column of each one, and of each comment."""
    aliases: dict[str, list[str]]
    """For each `AS name`: the columns of its expression."""


class _Scope:
    """A statement, a bracket or a CASE."""

    def __init__(self, outer: str = "", row: list[str] | None = None) -> None:
        self.outer = outer
        self.row = row
        """The columns that its items stand for, in order."""
        self.rows: list[str] | None = None
        """The same, for each bracket directly inside it."""
        self.item = 0
        self.compared = ""
        self.between = False
        self.seen: list[str] = []
        self.item_start = 0

    def column(self) -> str:
        if self.compared or self.row is None:
            return self.compared or self.outer
        return self.row[self.item] if self.item < len(self.row) else UNNAMED * (not self.row)


def names_in(text: str, store: str) -> Names:
    pattern = _TOKENS.format(strings=_STRINGS[store], parameters=_PARAMETERS[store])
    found = list(re.finditer(pattern, text, re.X | re.S))
    tokens = [token for token in found if token.lastgroup not in ("comment", "skip")]
    words = [token[0].upper() for token in tokens] + [""] * 4
    names = Names({}, [(*t.span(), "") for t in found if t.lastgroup == "comment"], {})
    scopes, last, position = [_Scope()], "", 0
    listed: list[str] = []  # The columns in the bracket that has just closed.
    inserted: list[str] | None = None
    for at, token in enumerate(tokens):
        kind, word, scope = token.lastgroup, words[at], scopes[-1]
        before = words[at - 1] if at else ""
        if kind in ("parameter", "literal"):
            column = scope.column()
            if words[at + 1] == "=" and at + 2 < len(tokens):  # `%s = t.token`
                end = at + 4 if words[at + 3] == "." and at + 4 < len(tokens) else at + 2
                column = tokens[end][0].strip('"`')
            elif "PASSWORD" in (before, words[at - 2].replace("IDENTIFIED", "PASSWORD")):
                column = column or "password"
            if kind == "parameter":
                key = _key(token[0], position)
                position = key + 1 if isinstance(key, int) else position + 1
                names.parameters.setdefault(key, []).append(column)
            else:
                names.literals.append((*token.span(), column))
        elif word in ("(", "CASE"):
            inner = _Scope(scope.column(), scope.rows)
            if before == "UNNEST" and inserted:
                inner.row = inserted
            elif before in ("=", "IN") and words[at - 2] == ")" and len(listed) > 1:
                inner.row, inner.rows = (listed, None) if before == "=" else (None, listed)
            scopes.append(inner)
        elif word in (")", "END") and len(scopes) > 1:
            listed = scopes.pop().seen
            scopes[-1].seen += listed
        elif word == ",":
            scope.item, scope.compared, scope.item_start = scope.item + 1, "", len(scope.seen)
        elif word == ";":
            scopes, inserted = [_Scope()], None
        elif word == "INTO" or (word in ("INSERT", "REPLACE") and words[at + 1] != "("):
            inserted = []
        elif word in ("VALUES", "VALUE", "SELECT") and inserted is not None and before != "=":
            if not inserted and before == ")":
                inserted = listed
            if word != "SELECT":
                scope.rows = inserted
            elif not scope.column():
                scope.row, scope.item = inserted, 0
        elif word == "AND" and scope.between:
            scope.between = False
        elif word in _CLAUSES:
            scope.compared, scope.row, scope.rows = "", None, None
            inserted = None if word in ("SET", "ON", "WHERE") else inserted
        elif word in _COMPARISONS or (kind == "sign" and word != "."):
            scope.compared, scope.between = last, word == "BETWEEN"
        elif kind != "sign" and word not in _FILLERS and word != "AS":
            name = token[0].strip('"`')
            if before == "AS":
                names.aliases.setdefault(name, []).extend(scope.seen[scope.item_start :])
            elif words[at + 1] not in ("(", ".") and word != "SELECT":
                last = name
                scope.seen.append(name)
    return names


def _key(placeholder: str, position: int) -> int | str:
    if placeholder.startswith("%("):
        return placeholder[2:-2]
    if placeholder[1:].isdigit():
        return int(placeholder[1:]) - 1
    return position if placeholder[0] in "%?" else placeholder[1:]
