"""Which rows of a database's large tables a request needs: those that its statements select, and
those that they refer to.

Each statement is rewritten to select only the keys of the rows that it looks at. What it would
write, lock or call is taken out first, since the rewritten one runs on the live server.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import sqlglot
from sqlglot import exp

from autodebugger.support import deadline

MAX_SELECTED = 20_000
"""How many rows one statement may add."""
MAX_ROWS = 200_000
"""How many rows of large tables a copy may have."""
_BATCH = 500
_ACTING = re.compile(r"lock|sleep|benchmark|nextval|setval", re.IGNORECASE)

Key = tuple[str, ...]
"""A row's values for some columns, each a SQL literal."""


@dataclass(frozen=True)
class Table:
    """Every name is quoted as the server needs it."""

    sql: str
    key: tuple[str, ...]
    """The columns that tell its rows apart."""
    large: bool
    unique: tuple[tuple[str, ...], ...] = ()
    """The columns of each unique index."""


@dataclass(frozen=True)
class ForeignKey:
    table: Table
    columns: tuple[str, ...]
    parent: Table
    parent_columns: tuple[str, ...]


class RowSource(Protocol):
    """The live database, as of the pin."""

    dialect: str
    quote: str
    """Makes a SQL literal of the column at `{}`."""

    def table(self, name: exp.Table) -> Table | str | None:
        """A view is given as its definition."""

    def rows(self, sql: str) -> list[Key] | None:
        """`None` if it failed or took too long."""


_Found = list[tuple[Table, list[exp.Column]]]


class Subset:
    def __init__(
        self, source: RowSource, foreign_keys: Iterable[ForeignKey], volatile: Collection[str] = ()
    ) -> None:
        """`volatile` names the functions, in lower case, that may do more than return a value."""
        self.gaps: list[str] = []
        """What could not be selected, in sentences."""
        self._source = source
        self._foreign_keys = [each for each in foreign_keys if each.parent.large]
        self._volatile = volatile
        self._chosen: defaultdict[Table, set[Key]] = defaultdict(set)

    def select(self, statement: str) -> None:
        """Add the rows that a statement reads, changes or collides with. It has no placeholders."""
        deadline.check()
        try:
            for tree in sqlglot.parse(statement, self._source.dialect):
                if isinstance(tree, exp.Query | exp.Insert | exp.Update | exp.Delete):
                    self._statement(tree)
        except (sqlglot.errors.SqlglotError, RecursionError):
            self._gap("A statement could not be parsed, so its rows may be missing.")

    def follow(self) -> None:
        """Add the rows that the chosen rows and the small tables refer to, and so on."""
        for link in self._foreign_keys:
            if not link.table.large:
                self._parents(link, "TRUE")
        done: defaultdict[ForeignKey, set[Key]] = defaultdict(set)
        while behind := [
            (link, keys)
            for link in self._foreign_keys
            if (keys := self._chosen[link.table] - done[link])
        ]:
            for link, keys in behind:
                done[link] |= keys
                for condition in _among(link.table.key, keys):
                    self._parents(link, condition)

    def conditions(self, table: Table) -> list[str]:
        """For `WHERE`. Together they match the chosen rows, each once."""
        return list(_among(table.key, self._chosen[table]))

    def count(self, table: Table) -> int:
        return len(self._chosen[table])

    def _statement(self, tree: exp.Expr) -> None:
        for change in list(tree.find_all(exp.Insert, exp.Update, exp.Delete)):
            self._written(change)
            reading = _reading(change)
            tree = reading if change is tree else tree
            change.replace(reading)
        self._open_views(tree)
        for select in tree.find_all(exp.Select):
            select.set("locks", None)
            select.set("into", None)
        for call in list(tree.find_all(exp.Anonymous)):
            if call.name.lower() in self._volatile or _ACTING.search(call.name):
                _remove(call)
        for select in tree.find_all(exp.Select):  # Outer ones first.
            if not _passes_rows_on(select):
                self._scope(select)

    def _open_views(self, tree: exp.Expr, depth: int = 8) -> None:
        for name in list(tree.find_all(exp.Table)) if depth else ():
            if isinstance(definition := self._resolve(name), str):
                view = sqlglot.parse_one(definition, self._source.dialect)
                self._open_views(view, depth - 1)
                alias = name.args.get("alias") or exp.TableAlias(this=name.this)
                name.replace(exp.Subquery(this=view, alias=alias))

    def _resolve(self, name: exp.Table) -> Table | str | None:
        if not isinstance(name.this, exp.Identifier):
            return None
        local = not name.db and any(each.alias == name.name for each in _ctes(name))
        return None if local else self._source.table(name)

    def _scope(self, original: exp.Select) -> None:
        select = original.copy()
        if not (found := self._keys(select)):
            return
        limit = _needed_rows(select)
        if limit is None:
            for clause in ("group", "having", "distinct", "order", "expressions"):
                select.set(clause, None)
        _blank_unsorted(select)
        width = len(select.expressions)
        keys = [self._literal(self._sql(column)) for _, columns in found for column in columns]
        select.select(*keys, dialect=self._source.dialect, copy=False)
        select.set("offset", None)
        select.limit(min(limit or MAX_SELECTED + 1, MAX_SELECTED + 1), copy=False)
        rows = self._run(select, original)
        if rows is None and (outer := original.parent_select):
            rows = self._run(self._for_each_row(outer, original, select), outer)
        for table, columns in found:
            end = width + len(columns)
            self._add(table, None if rows is None else [row[width:end] for row in rows])
            width = end

    def _keys(self, select: exp.Select) -> _Found:
        """The keys of the large tables in its FROM. A subquery there is made to pass them on."""
        found: _Found = []
        for source in _sources(select):
            alias = source.args["alias"].this if source.args.get("alias") else source.this
            if isinstance(source, exp.Table):
                if isinstance(table := self._resolve(source), Table) and table.large:
                    names = [sqlglot.parse_one(n, self._source.dialect).this for n in table.key]
                    found.append((table, [exp.Column(this=n, table=alias.copy()) for n in names]))
            elif isinstance(inner := source.this, exp.Select) and _passes_rows_on(inner):
                for table, columns in self._keys(inner):
                    passed = []
                    for column in columns:
                        name = exp.to_identifier(f"key_{len(inner.expressions)}_")
                        inner.append("expressions", exp.Alias(this=column, alias=name))
                        passed.append(exp.Column(this=name.copy(), table=alias.copy()))
                    found.append((table, passed))
        return found

    def _for_each_row(self, outer: exp.Select, inner: exp.Select, keys: exp.Select) -> exp.Select:
        """`keys`, which depends on the row of `outer`, for each such row that has been chosen."""
        rows = exp.Select(expressions=[exp.column(exp.Star(), "keys_")])
        rows.set("from_", outer.args.get("from_") and outer.args["from_"].copy())
        joins = outer.args.get("joins") or ()
        rows.set("joins", [j.copy() for j in joins if not any(n is inner for n in j.walk())])
        chosen = [
            " OR ".join(_among([self._sql(c) for c in columns], self._chosen[table])) or "FALSE"
            for table, columns in self._keys(rows)[:1]
        ]
        if chosen:
            rows.where(*chosen, dialect=self._source.dialect, copy=False)
        elif where := outer.args.get("where"):
            rows.set("where", where.copy())
        each = exp.Lateral(this=exp.Subquery(this=keys), alias=exp.TableAlias(this="keys_"))
        rows.append("joins", exp.Join(this=each, kind="CROSS"))
        return rows.limit(MAX_SELECTED + 1)

    def _run(self, select: exp.Select, place: exp.Expr) -> list[Key] | None:
        select = select.copy()
        if ctes := _ctes(place):
            recursive = any(each.parent and each.parent.args.get("recursive") for each in ctes)
            select.set("with_", exp.With(expressions=[c.copy() for c in ctes], recursive=recursive))
        return self._source.rows(self._sql(select))

    def _written(self, change: exp.Expr) -> None:
        """Add the rows that the new values refer to, or would collide with."""
        target = change.this.this if isinstance(change.this, exp.Schema) else change.this
        table = self._resolve(target) if isinstance(target, exp.Table) else None
        if not isinstance(table, Table):
            return
        rows: list[dict[str, exp.Expr]] = []
        if isinstance(change, exp.Update):
            pairs = (each for each in change.expressions if isinstance(each, exp.EQ))
            rows = [{each.this.name.lower(): each.expression for each in pairs}]
        elif isinstance(change.expression, exp.Values):
            names = [each.name.lower() for each in change.this.expressions]
            values = change.expression.expressions
            rows = [dict(zip(names, each.expressions, strict=False)) for each in values]
        links = [each for each in self._foreign_keys if each.table == table]
        links += [ForeignKey(table, each, table, each) for each in table.unique if table.large]
        for link in links:
            given = [[row.get(name.strip('"`').lower()) for name in link.columns] for row in rows]
            keys = {
                tuple(self._sql(each) for each in row if each)
                for row in given
                if all(each and _is_constant(each) for each in row)
            }
            self._matching(link, keys)

    def _parents(self, link: ForeignKey, condition: str) -> None:
        columns = ", ".join(map(self._literal, link.columns))
        sql = f"SELECT DISTINCT {columns} FROM {link.table.sql} WHERE {condition} LIMIT {MAX_ROWS}"
        if (keys := self._source.rows(sql)) is None:
            self._add(link.parent, None)
        self._matching(link, {key for key in keys or () if "NULL" not in key})

    def _matching(self, link: ForeignKey, keys: Collection[Key]) -> None:
        select = f"SELECT {', '.join(map(self._literal, link.parent.key))} FROM {link.parent.sql}"
        for condition in _among(link.parent_columns, keys):
            deadline.check()
            self._add(link.parent, self._source.rows(f"{select} WHERE {condition}"))

    def _add(self, table: Table, keys: list[Key] | None) -> None:
        name = table.sql.removeprefix("ONLY ")
        if keys is None:
            return self._gap(f"A selection of rows from {name} failed or took too long.")
        room = min(MAX_SELECTED, MAX_ROWS - sum(map(len, self._chosen.values())))
        if len(keys) > room:
            self._gap(f"The request reads more rows of {name} than a copy takes.")
        self._chosen[table].update(key for key in keys[:room] if set(key) != {"NULL"})

    def _gap(self, sentence: str) -> None:
        if sentence not in self.gaps:
            self.gaps.append(sentence)

    def _literal(self, column: str) -> str:
        return self._source.quote.format(column)

    def _sql(self, node: exp.Expr) -> str:
        ignore = sqlglot.ErrorLevel.IGNORE
        return node.sql(self._source.dialect, comments=False, unsupported_level=ignore)


def _among(columns: Sequence[str], keys: Collection[Key]) -> Iterator[str]:
    # By their numbers, so that the copy has its rows in the table's order.
    ordered = sorted(keys, key=lambda key: ([*map(int, re.findall("[0-9]{1,18}", str(key)))], key))
    for start in range(0, len(ordered), _BATCH):
        batch = ordered[start : start + _BATCH]
        if len(columns) == 1:
            yield f"{columns[0]} IN ({', '.join(key[0] for key in batch)})"
        else:
            rows = ", ".join(f"({', '.join(key)})" for key in batch)
            yield f"({', '.join(columns)}) IN ({rows})"


def _reading(change: exp.Expr) -> exp.Expr:
    """The SELECT of the rows that an INSERT, UPDATE or DELETE reads."""
    if isinstance(change, exp.Insert):
        query = change.expression
        select = query if isinstance(query, exp.Query) else exp.select("1")
        select.set("with_", change.args.get("with_") or select.args.get("with_"))
        return select
    others = [change.args["from_"].this] if change.args.get("from_") else change.args.get("using")
    joins = []
    for table in (change.this, *(others or ())):
        joins += [exp.Join(this=table), *(table.args.pop("joins", None) or ())]
    returning = change.args.get("returning")
    columns = returning.expressions if returning else [exp.Literal.number(1)]
    columns += [each.expression for each in change.expressions if each.find(exp.Select)]
    kept = {name: change.args.get(name) for name in ("where", "order", "limit", "with_")}
    return exp.Select(
        expressions=columns, from_=exp.From(this=change.this), joins=joins[1:], **kept
    )


def _remove(call: exp.Expr) -> None:
    """Take a call out, and with it the condition that it is a part of."""
    node = call
    while node.parent and not isinstance(node.parent, exp.And | exp.Where | exp.Select):
        node = node.parent
    if isinstance(node.parent, exp.And | exp.Where):
        node.replace(exp.true())
    else:
        call.replace(exp.null())


def _sources(select: exp.Select) -> Iterator[exp.Expr]:
    waiting = [each.this for each in (select.args.get("from_"), *_joins(select)) if each]
    while waiting:
        source = waiting.pop(0)
        waiting += [each.this for each in _joins(source)]
        if isinstance(source, exp.Subquery) and not source.alias:  # Joins in parentheses.
            waiting.append(source.this)
        elif isinstance(source, exp.Table | exp.Subquery):
            yield source


def _joins(node: exp.Expr) -> list[exp.Join]:
    return node.args.get("joins") or []


def _ctes(node: exp.Expr) -> list[exp.CTE]:
    """Those that are defined around it, the outermost first."""
    own = node.args["with_"].expressions if node.args.get("with_") else []
    return [*(_ctes(node.parent) if node.parent else ()), *own]


def _merges_rows(select: exp.Select) -> bool:
    calls = (call for each in select.expressions for call in each.find_all(exp.AggFunc, exp.Window))
    clauses = (select.args.get(name) for name in ("group", "having", "distinct"))
    return any(clauses) or any(call.parent_select is select for call in calls)


def _passes_rows_on(select: exp.Select) -> bool:
    """Whether it is a subquery in a FROM, each of whose rows is one of its tables'."""
    outer = select.parent_select
    if not outer or _merges_rows(select) or select.args.get("offset"):
        return False
    return any(each.this is select for each in _sources(outer))


def _needed_rows(select: exp.Select) -> int | None:
    """How many of its first rows give the same answer. `None` where it takes them all."""
    limit, offset = select.args.get("limit"), select.args.get("offset")
    if not limit or _merges_rows(select):
        return None
    counts = [limit.args.get("count") or limit.expression, *([offset.expression] if offset else ())]
    numbers = [each.find(exp.Literal) if each and _is_constant(each) else None for each in counts]
    if all(each and each.name.isdigit() for each in numbers):
        return sum(int(each.name) for each in numbers if each)
    return None


def _blank_unsorted(select: exp.Select) -> None:
    """Keep only the columns that ORDER BY may name or count."""
    terms = (
        [each.this for each in select.args["order"].expressions] if select.args.get("order") else []
    )
    named = {each.name for each in terms if isinstance(each, exp.Literal | exp.Column)}
    for number, column in enumerate(list(select.expressions), 1):
        if not named & {str(number), column.alias_or_name}:
            column.replace(exp.null())


def _is_constant(node: exp.Expr) -> bool:
    parts = exp.Literal | exp.Cast | exp.DataType | exp.DataTypeParam | exp.Neg | exp.Paren
    return all(isinstance(each, parts | exp.Boolean | exp.HexString) for each in node.walk())
