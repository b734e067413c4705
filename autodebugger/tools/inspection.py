"""Looking into a replica: Python in a frame of the failing request, and queries on its data."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Annotated, Any

from pydantic import BaseModel, Field

from autodebugger.localize.statements import Code, Function
from autodebugger.replica import evaluation, queries
from autodebugger.replica.stores.interface import MAX_ROWS
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.localizer import statement_at
from autodebugger.support.errors import InputError, ReplicaError
from autodebugger.support.plaintext import counted
from autodebugger.support.redaction import MARK, Redactor
from autodebugger.tools.registry import tool

MAX_TEXT = 4000
MAX_CELL = 500
MAX_ROWS_TEXT = 40_000

_SELECTED = re.compile(r"(?is)\b(?:select|returning)\b(.*?)(?=\b(?:from|select)\b|\Z)")
_TABLE = re.compile(r"(?i)\b(?:from|join|table|update|into)\s+([^\s,;()]+)")
_NAMED_BY_THE_TABLE = ("key", "value", "code", "data", "hash", "digest")
"""Columns that are secret in a table such as `api_tokens`."""
_NO_NAME = re.compile(r"'(?:[^']|'')*'|--[^\n]*")


class Evaluated(BaseModel, frozen=True):
    place: str
    """The code ran just before this statement."""
    hit: int
    hits: int
    """How often the request reached the statement."""
    value: str
    """Of the last expression; empty if there is none."""
    type: str
    printed: str
    error: str
    """What the code raised."""
    note: str


class Queried(BaseModel, frozen=True):
    database: str
    columns: list[str]
    rows: list[list[Any]]
    count: int
    """How many rows it returned or changed, which may be more than `rows` holds."""
    note: str


@tool("Experiments")
def evaluate(
    session: DebugSession,
    file: str,
    line: Annotated[int, Field(ge=1)],
    code: Annotated[
        str, Field(description="An expression, or statements that end in one.", max_length=10_000)
    ],
    hit: Annotated[
        int | None, Field(description="The nth time the line is reached. Default: the last.", ge=1)
    ] = None,
) -> Evaluated:
    """Run Python in the failing request's frame, just before a recorded line runs. Each call gets
    a new replica, so the code may call and change anything, and nothing of it stays."""
    found = session.localizer.localization()
    place = statement_at(found, file, line)
    baseline = session.replicas.reproduce()
    module = Code(baseline.snapshot.tree).module(place.file)
    statement = module.by_line.get(place.line)
    if statement is None or module.source.text != found.code.module(place.file).source.text:
        raise ReplicaError(f"{place.file} has changed during this run.", "Start a new run.")
    scopes = (s.node for s in statement.ancestors() if isinstance(s.node, Function | ast.ClassDef))
    may_await = isinstance(next(scopes, None), ast.AsyncFunctionDef)
    code = textwrap.dedent(code).strip()
    tree = evaluation.parse(code, may_await=may_await)
    stop = evaluation.stop_before(module.source, statement.node, may_await=may_await)
    run_at = partial(evaluation.evaluate, baseline.snapshot, session.need_scenario(), stop, code)
    at = hit or max(1, found.observed.statements[place].hits)
    seen = run_at(at)
    # The recording's count is only a guess: a replica's caches are cold, for one thing.
    missed_the_last = hit is None and seen.hits and (seen.hits > at or not seen.ran)
    if missed_the_last and (again := run_at(seen.hits)).ran:
        at, seen = seen.hits, again
    if not seen.hits:
        raise InputError(
            f"On the replica, the failing request did not reach {place}.",
            "It may run only at import, or for other data. Name another line.",
        )
    if not seen.ran:
        raise InputError(f"The request reached {place} only {counted(seen.hits, 'time')}.")

    redactor, notes = session.run.redactor, [seen.refusal]
    if seen.error.startswith("NameError"):
        notes.append("The line has not run yet. For a name that it sets, choose a later line.")
    secret = next(filter(redactor.is_always_secret, _names_read(tree)), None)
    if secret and (hidden := _without_texts(seen, tree)) != seen:
        seen = hidden
        notes.append(f"The code reads `{secret}`, so its result is hidden.")
    if not baseline.confirmed:
        notes.append("The replica does not show the symptom, so its values may differ.")
    return Evaluated(
        place=str(place),
        hit=at,
        hits=max(at, seen.hits),
        value=_cut(seen.value, MAX_TEXT, redactor),
        type=seen.type,
        printed=_cut(seen.printed, MAX_TEXT, redactor),
        error=_cut(seen.error, MAX_TEXT, redactor),
        note=" ".join(filter(None, notes)),
    )


@tool("Experiments")
def query_data(
    session: DebugSession,
    query: Annotated[
        str, Field(description="One SQL statement, or one Redis command.", max_length=10_000)
    ],
    database: Annotated[
        str | None,
        Field(description="Needed only among several: a name, or a kind such as `sqlite`."),
    ] = None,
    limit: Annotated[int, Field(description="The most rows to give.", ge=1, le=MAX_ROWS)] = 50,
) -> Queried:
    """Run SQL or a Redis command on a replica's copy of the service's PostgreSQL, MySQL, SQLite
    or Redis. It is the replica of send_request: each sees what the other wrote, and no patch's
    check or experiment does."""
    if not query.strip():
        raise InputError("The query is empty.", "Give SQL, or a Redis command such as `GET key`.")
    with session.playground.replica() as (replica, _):
        copies = session.replicas.snapshot().origin.copies
        missing = [str(source.failure) for source in copies.sources if source.failure]
        if not (databases := queries.databases_of(replica)):
            raise ReplicaError("The replica has no copy of a database.", " ".join(missing))
        try:
            chosen = queries.choose(databases, query, database)
            answer = chosen.query(query)
        except InputError as error:  # It may have been meant for a store that has no copy.
            raise InputError(
                error.problem, " ".join([error.next_step, *missing]).strip()
            ) from error
    redactor, rows = session.run.redactor, answer.rows[:limit]
    if chosen.kind == "redis":
        rows = _redacted_reply(query, rows, redactor)
    else:
        rows = _redacted_rows(query, answer.columns, rows, redactor)
    cut = [[_cell(value, redactor) for value in row] for row in rows]
    sizes = accumulate(len(json.dumps(row)) for row in cut)
    shown = cut[: max(1, sum(size <= MAX_ROWS_TEXT for size in sizes))]
    notes = [
        f"The copy has only {part.copied:,} of about {part.total:,} entries of `{part.table}`."
        for part in copies.left_out
        if part.database == chosen.name.partition("@")[0]
        and (chosen.kind == "redis" or part.table.rpartition(".")[2].lower() in query.lower())
    ]
    if answer.columns and len(shown) < answer.count:
        notes.append(f"These are the first {len(shown):,} of {answer.count:,} rows.")
    return Queried(
        database=str(chosen),
        columns=list(answer.columns),
        rows=shown,
        count=answer.count,
        note=" ".join(notes),
    )


def _names_read(tree: ast.Module) -> Iterator[str]:
    """Variables, fields and keys. `token.owner` reads no token, but `token.upper()` does."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    owners = {n.value for n in nodes if isinstance(n, ast.Attribute) and n not in called}
    for node in (each for each in nodes if each not in owners):
        if isinstance(node, ast.Name | ast.Attribute):
            yield node.id if isinstance(node, ast.Name) else node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"[\w-]+", node.value)


def _without_texts(seen: evaluation.Evaluation, tree: ast.Module) -> evaluation.Evaluation:
    """Whether a secret is missing, empty or too short is often the bug, so that much is shown."""
    match tree.body[-1]:
        case ast.Expr(ast.Call(ast.Name("len" | "type"))):
            value = seen.value
        case _:
            value = seen.value if seen.value in ("", "''", "None", "True", "False") else MARK
    kind, _, message = seen.error.partition(": ")
    names_only = kind in ("NameError", "AttributeError")
    error = f"{kind}: {MARK}" if message and not names_only else seen.error
    return replace(seen, value=value, printed=seen.printed and MARK, error=error)


def _redacted_rows(
    query: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], redactor: Redactor
) -> list[list[Any]]:
    """By the column's name. A secret one under another name hides all that may be it."""
    lists = _SELECTED.findall(_NO_NAME.sub("", query))
    items = [item.strip() for each in lists for item in each.split(",")]
    plain = [m[1].lower() for item in items if (m := re.fullmatch(r"(?:\S+\.)?\W?(\w+)\W?", item))]
    read = [word.lower() for item in items for word in re.findall(r"\b\w+\b(?!\W?\.)", item)]
    given = [column.lower() for column in columns]
    of_secrets = any(map(redactor.is_always_secret, _TABLE.findall(query)))
    vague = _NAMED_BY_THE_TABLE if of_secrets else ()
    secrets = (word for word in read if word in vague or redactor.is_always_secret(word))
    renamed = any(read.count(word) > given.count(word) for word in secrets)
    combined = re.search(r"(?i)\b(union|intersect|except)\b", query) or len(lists) > 1

    def hides(column: str, value: Any) -> bool:
        if value is None or isinstance(value, bool) or value == "":
            return False
        if column.lower() in vague:
            return True
        if renamed and (combined or column.lower() not in plain) and not isinstance(value, int):
            return True
        # PostgreSQL gives `SELECT u FROM users u` as one text, with no names in it.
        is_row = isinstance(value, str) and re.fullmatch(r"(?s)\(.*,.*\)", value)
        if is_row and re.search(
            rf"(?i)\b(from|join)\s+(\S+\s+(as\s+)?)?{re.escape(column)}\b", query
        ):
            return True
        return redactor.is_secret(column, value) and not column.lower().startswith(
            ("count(", "length(")
        )

    return [[MARK if hides(c, v) else v for c, v in zip(columns, row, strict=True)] for row in rows]


def _redacted_reply(
    query: str, rows: Sequence[Sequence[Any]], redactor: Redactor
) -> list[list[Any]]:
    """A key or a field is the name of the reply, and in a hash each field names what follows."""

    def names_a_secret(word: Any) -> bool:
        return isinstance(word, str) and redactor.is_secret_key(command, word)

    command, *words = query.split()
    secret = any(names_a_secret(word.strip("'\"")) for word in words)
    lists_keys = command.upper() == "KEYS"

    def shown(item: Any, hidden: bool) -> Any:
        if isinstance(item, list):
            pairs = pairwise([None, *item])
            return [
                shown(it, hidden or (names_a_secret(name) and not lists_keys)) for name, it in pairs
            ]
        return MARK if hidden and item and not isinstance(item, int) else item

    return [[item] for item in shown([row[0] for row in rows], secret)]


def _cell(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict | list):
        value = redactor.data(value)
        text = json.dumps(value, ensure_ascii=False)
        return value if len(text) <= MAX_CELL else _cut(text, MAX_CELL, redactor)
    return _cut(value, MAX_CELL, redactor) if isinstance(value, str) else value


def _cut(text: str, width: int, redactor: Redactor) -> str:
    start = redactor.beginning(text, width)
    return f"{start}…" if len(text) > width else start
