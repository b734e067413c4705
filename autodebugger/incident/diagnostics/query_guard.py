"""The guard of queries: one SELECT or WITH that writes nothing."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from autodebugger.incident.diagnostics.databases import Engine
from autodebugger.support.errors import InputError, RefusedError

MAX_CHARACTERS = 50_000
MAX_PARAMETERS = 5000

_DIALECTS = {"postgresql": "postgres", "sqlite": "sqlite"}
_BEGINNINGS = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN)
# After one of these, `?`, `%` and `:` are operators.
_ENDS_A_VALUE = frozenset(
    {
        *(TokenType.VAR, TokenType.IDENTIFIER, TokenType.STRING, TokenType.NUMBER),
        *(TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.JSONB),
    }
)
_PLACEHOLDER = re.compile(
    r"[$?](?P<number>\d{1,9})|\?|%s\b|%\((?P<keyed>\w+)\)s|:(?P<name>[^\W\d]\w*)"
)
_SQLITE_PLACEHOLDER = re.compile(_PLACEHOLDER.pattern.replace("|:(", "|[:@$]("))
_ONLY = "Give one SELECT or WITH that only reads. It is planned, and never run."

# It warns of what it cannot read, which we refuse in our own words.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


@dataclass(frozen=True)
class CheckedQuery:
    text: str
    """With its placeholders as `$1` for PostgreSQL, and as `:p1` for SQLite."""
    parameters: tuple[str, ...]
    """The name, or else the number, that each had."""
    functions: frozenset[str]
    """Every name that stands before a parenthesis."""
    aliases: dict[str, str]
    """The table behind each alias."""


def reading_query(query: str, engine: Engine) -> CheckedQuery:
    if len(query) > MAX_CHARACTERS:
        raise InputError(f"The query is longer than {MAX_CHARACTERS:,} characters.")
    query = query.lstrip("\ufeff").replace("\r\n", "\n")
    if "\0" in query or query != query.encode(errors="replace").decode():
        raise InputError("The query holds a character that is not text.")
    dialect = _DIALECTS[engine]
    try:
        tokens = _one_statement(sqlglot.tokenize(query, read=dialect))
        text, parameters = _numbered(query, tokens, engine)
        tree = sqlglot.parse_one(text, read=dialect)
    except (SqlglotError, RecursionError) as error:
        fault = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        if isinstance(error, ParseError) and error.errors:
            fault = "it goes wrong at {highlight!r} in line {line}".format(**error.errors[0])
        raise RefusedError(f"The query cannot be checked, as {fault[:200]}.", _ONLY) from error
    _check_reads(tree)
    return CheckedQuery(
        text,
        parameters,
        frozenset(a.text.lower() for a, b in pairwise(tokens) if b.token_type is TokenType.L_PAREN),
        _aliases(tree),
    )


def aliases_in_view(definition: str) -> dict[str, str]:
    """The table behind each alias of a SQLite view, as far as it can be read."""
    try:
        return _aliases(sqlglot.parse_one(definition, read="sqlite"))
    except (SqlglotError, RecursionError):
        return {}


def _aliases(tree: exp.Expr) -> dict[str, str]:
    return {table.alias.lower(): table.name for table in tree.find_all(exp.Table) if table.alias}


def _one_statement(tokens: list[Token]) -> list[Token]:
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens = tokens[:-1]
    if not tokens:
        raise InputError("The query is empty.", _ONLY)
    if tokens[0].token_type not in _BEGINNINGS:
        raise RefusedError(f"The query begins with {tokens[0].text.upper()[:40]}.", _ONLY)
    if any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise RefusedError("The query has a second statement.", _ONLY)
    return tokens


def _check_reads(tree: exp.Expr) -> None:
    for statement in (tree, *(cte.this for cte in tree.find_all(exp.CTE))):
        if not isinstance(statement, exp.Query | exp.Values):
            raise RefusedError(f"The query holds {statement.key.upper()}.", _ONLY)
    if tree.find(exp.Into):
        raise RefusedError("SELECT INTO makes a table.", _ONLY)
    if tree.find(exp.Lock):
        raise RefusedError("FOR UPDATE and FOR SHARE lock rows.", "Leave that clause out.")
    if other := tree.find(exp.DML, exp.DDL, exp.Command):
        raise RefusedError(f"The query holds {other.key.upper()}.", _ONLY)


def _numbered(query: str, tokens: Sequence[Token], engine: Engine) -> tuple[str, tuple[str, ...]]:
    """Respell the placeholders of every driver, since a query is often taken from a log."""
    mark, pattern = ("$", _PLACEHOLDER) if engine == "postgresql" else (":p", _SQLITE_PLACEHOLDER)
    names: dict[int, str] = {}
    pieces, position, previous = [], 0, tokens[0]
    for token in tokens:
        if token.start < position:
            continue
        # sqlglot takes the last word of AT TIME ZONE for a name.
        after_value = previous.token_type in _ENDS_A_VALUE and previous.text.upper() != "ZONE"
        is_operator = after_value and query[token.start] in "?%:"
        if query.startswith("%%", token.start):  # Where `%s` is a placeholder, this is `%`.
            pieces.append(query[position : token.start + 1])
            position = token.start + 2
        elif not is_operator and (match := pattern.match(query, token.start)):
            name = match["name"] or match["keyed"] or ""
            known = next((n for n, given in names.items() if name and given == name), 0)
            number = int(match["number"] or 0) or known or max(names, default=0) + 1
            if number > MAX_PARAMETERS:
                raise InputError(f"The query has more than {MAX_PARAMETERS:,} parameters.")
            names[number] = name or str(number)
            # psycopg2 fills `IN %s` with a list and its parentheses.
            spelled = (
                f"({mark}{number})" if previous.token_type is TokenType.IN else f"{mark}{number}"
            )
            pieces += [query[position : token.start], spelled]
            position = match.end()
        previous = token
    text = "".join([*pieces, query[position : max(position, tokens[-1].end + 1)]]).strip()
    return text, tuple(names.get(n, str(n)) for n in range(1, max(names, default=0) + 1))
