import sqlite3
from contextlib import closing

import pytest

from autodebugger.incident.diagnostics.databases import choose_database
from autodebugger.incident.diagnostics.query_guard import CheckedQuery, reading_query
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from tests.support.gate import Operator
from tests.support.postgres import new_database, sql
from tests.support.servers import free_port

TABLE = (
    "CREATE TABLE orders (id integer PRIMARY KEY, customer integer, note text)",
    """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
       INSERT INTO orders SELECT i, i % 1000, 'note' FROM n""",
    "CREATE VIEW notes AS SELECT inside.id, inside.note FROM orders AS inside",
)
INDEX = "CREATE INDEX by_customer ON orders (customer)"
FUNCTIONS = (
    "CREATE SEQUENCE tickets",
    "CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1'",
    # The planner itself calls one that claims to be immutable.
    "CREATE FUNCTION liar() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN purge(); END'",
)


def sqlite_file(path, *statements):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(";".join(statements))
    return f"sqlite:///{path}"


@pytest.fixture(scope="module")
def postgresql():
    return {
        "live": new_database(*TABLE, *FUNCTIONS, "ANALYZE"),
        "before": new_database(*TABLE, INDEX, "ANALYZE"),
    }


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("données à part")
    return {
        "live": sqlite_file(folder / "live #1.db", *TABLE),
        "before": sqlite_file(folder / "before.db", *TABLE, INDEX),
    }


@pytest.fixture(params=["postgresql", "sqlite"])
def operator(request, tmp_path):
    return Operator(tmp_path, databases=request.getfixturevalue(request.param))


def explain(operator, query, database="live", **arguments):
    return operator("run_db_explain", query=query, database=database, **arguments)


def scans(plan):
    return [(scan["table"], scan["kind"], scan["index"]) for scan in plan["scans"]]


def count(url):
    if url.startswith("postgresql"):
        return sql(url, "SELECT count(*) FROM orders")[0][0]
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        return connection.execute("SELECT count(*) FROM orders").fetchone()[0]


@pytest.mark.parametrize("value", ["7", "?", "$1", "%s", ":who", "%(who)s"])
def test_two_plans_show_a_lost_index_whatever_the_placeholder(operator, value):
    query = f"SELECT o.note FROM orders o WHERE o.customer = {value};"
    live, before = explain(operator, query), explain(operator, query, "before")

    assert scans(live) == [("orders", "full", None)]
    assert scans(before) == [("orders", "index", "by_customer")]
    assert "by_customer" in before["text"]
    assert "by_customer" in str(before["indexes"]["orders"])
    assert "by_customer" not in str(live["indexes"]["orders"])
    if live["engine"] == "postgresql":
        assert live["cost"] > 2 * before["cost"]


@pytest.mark.parametrize(
    "query",
    [
        "WITH few AS (SELECT * FROM orders WHERE id = 3) SELECT count(*) FROM few",
        "-- delete; later\r\nselect 'drop table orders; %s ?' from orders where id = 3 /* ; */",
        "\ufeffSELECT id %s FROM (SELECT id, 2 AS s FROM orders WHERE id = 3) AS part",
        "SELECT note FROM notes WHERE id = 3",
        "SELECT random() FROM orders WHERE id IN %s LIMIT %s",
        "SELECT note FROM orders WHERE id = :a AND customer BETWEEN :b AND :a",
    ],
)
def test_reads_that_look_suspect_are_planned(operator, query):
    assert [scan[:2] for scan in scans(explain(operator, query))] == [("orders", "index")]


def test_an_index_that_only_orders_the_rows_is_a_full_scan(operator):
    query = "SELECT * FROM orders WHERE note LIKE '%x' OR id % 2 = 1 ORDER BY customer LIMIT 1"
    assert scans(explain(operator, query, "before")) == [("orders", "full", "by_customer")]


@pytest.mark.parametrize("more", ["", "OR shop = 4"])
def test_a_bitmap_scan_names_its_own_index_and_not_that_of_a_subquery(tmp_path, more):
    url = new_database(
        *(f"CREATE TABLE {name} (shop integer, n integer)" for name in ("sales", "stock")),
        *(f"CREATE INDEX {name}_by_shop ON {name} (shop)" for name in ("sales", "stock")),
    )
    query = f"SELECT * FROM sales WHERE shop = (SELECT max(n) FROM stock WHERE shop = 3) {more}"

    plan = explain(Operator(tmp_path, databases={"live": url}), query)

    assert "Bitmap Heap Scan on sales" in plan["text"]
    assert scans(plan) == [("sales", "index", "sales_by_shop"), ("stock", "index", "stock_by_shop")]


@pytest.mark.parametrize(
    ("condition", "parameters", "tables"),
    [
        ("year = $1", [], ["old", "new"]),
        ("year = $1", [1999], ["old"]),
        ("year = 1999 AND n = $1", [], ["old"]),
        ("year = date_part('year', now())::integer AND n = $1", [], ["new"]),
    ],
)
def test_an_unknown_value_may_be_in_any_partition(tmp_path, condition, parameters, tables):
    url = new_database(
        "CREATE TABLE visits (year integer, n integer) PARTITION BY RANGE (year)",
        "CREATE TABLE old PARTITION OF visits FOR VALUES FROM (0) TO (2000)",
        "CREATE TABLE new PARTITION OF visits FOR VALUES FROM (2000) TO (9999)",
    )
    operator = Operator(tmp_path, databases={"live": url})

    plan = explain(operator, f"SELECT * FROM visits WHERE {condition}", parameters=parameters)

    assert scans(plan) == [(table, "full", None) for table in tables]
    assert all(f"Seq Scan on {table}" in plan["text"] for table in tables)


def test_values_are_shown_and_stay_values(operator):
    query, note = "SELECT * FROM orders WHERE note = :note", "'); DELETE FROM orders; -- \\"
    assert scans(explain(operator, query, parameters={"note": note})) == [("orders", "full", None)]
    assert "DELETE FROM orders" in operator.questions[0]
    assert count(operator.run.settings.databases["live"]) == 5000
    with pytest.raises(InputError, match="takes 1 parameters, and got 2"):
        explain(operator, query, parameters=[1, 2])


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "SELECT '\\'; DELETE FROM orders; --'",
        "SELECT 1 /* */; /* */ DROP TABLE orders",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "WITH a AS (WITH b AS (UPDATE orders SET id = 0 RETURNING id) SELECT * FROM b) SELECT 1",
        "WITH a AS (SELECT 1) INSERT INTO orders (id) SELECT 0 FROM a",
        "WITH a AS (SELECT 1) DELETE FROM orders",
        "ANALYZE DELETE FROM orders",
        "(ANALYZE) SELECT 1",
        "EXPLAIN ANALYZE SELECT 1",
        "SELECT * INTO copied FROM orders",
        "SELECT * FROM (SELECT * FROM orders FOR UPDATE) AS locked",
        "COPY orders TO '{new}'",
        "VACUUM INTO '{new}'",
        "ATTACH '{new}' AS other",
        "PRAGMA user_version = 3",
    ],
)
def test_a_write_in_disguise_is_refused_before_anyone_is_asked(operator, tmp_path, query):
    with pytest.raises(RefusedError):
        explain(operator, query.format(new=tmp_path / "new"))
    assert operator.questions == []
    assert count(operator.run.settings.databases["live"]) == 5000
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("purge()", "volatile"),
        ('public."purge" ()', "volatile"),
        ("SETVAL('tickets', 9)", "volatile"),
        ("liar()", "read-only transaction"),
    ],
)
def test_a_function_that_writes_is_refused(tmp_path, postgresql, call, why):
    with pytest.raises(RefusedError, match=why):
        explain(Operator(tmp_path, databases=postgresql), f"SELECT {call}")
    assert count(postgresql["live"]) == 5000
    assert sql(postgresql["live"], "SELECT last_value FROM tickets") == [(1,)]


def test_the_database_itself_refuses_a_second_statement_that_the_guard_missed(operator, tmp_path):
    from autodebugger.incident.diagnostics import postgres_plans, sqlite_plans

    urls = operator.run.settings.databases
    database = choose_database("live", urls, tmp_path)
    engine = postgres_plans if database.engine == "postgresql" else sqlite_plans
    missed = CheckedQuery("SELECT 1; COMMIT; DELETE FROM orders", (), frozenset(), {})
    with pytest.raises(InputError, match=r"multiple commands|one statement"):
        engine.explain(database, missed, None, 60)
    assert count(urls["live"]) == 5000


@pytest.mark.parametrize(
    ("engine", "given", "sent"),
    [
        ("postgresql", "at AT TIME ZONE %s > %s", "at AT TIME ZONE $1 > $2"),
        ("postgresql", "id %% %s = 1 AND note LIKE '%%'", "id % $1 = 1 AND note LIKE '%%'"),
        ("sqlite", "id = @id OR id = $other", "id = :p1 OR id = :p2"),
    ],
)
def test_a_query_is_read_as_its_driver_spells_it(engine, given, sent):
    start = "SELECT * FROM orders WHERE "
    assert reading_query(start + given, engine).text == start + sent


def test_json_operators_and_casts_are_not_placeholders():
    query = "SELECT a[1:n], b::text FROM t WHERE data ? 'k' AND c->'x' ? 'y' AND d = %s"
    assert reading_query(query, "postgresql").text == query.replace("%s", "$1")


def test_a_locked_table_is_waited_for_only_so_long(tmp_path, postgresql):
    import psycopg

    operator = Operator(tmp_path, databases=postgresql, diagnostic_timeout=0.3)
    with psycopg.connect(postgresql["live"]) as holder:
        holder.execute("LOCK TABLE orders")
        with pytest.raises(UnreachableError, match="database live"):
            explain(operator, "SELECT * FROM orders")


def test_a_password_is_used_and_never_shown(tmp_path, postgresql):
    password = "pear%2Fgrove-41"
    sql(
        postgresql["live"],
        "CREATE ROLE guarded LOGIN PASSWORD 'pear/grove-41'",
        "GRANT SELECT ON orders TO guarded",
    )
    url = postgresql["live"].replace("postgresql://postgres", "postgresql+psycopg2://guarded:{}")
    databases = {
        "live": url.format(password),
        "wrong": url.format("x"),
        "odd": url.format("grove%z"),
    }
    operator = Operator(tmp_path, databases=databases)

    assert scans(explain(operator, "SELECT * FROM orders")) == [("orders", "full", None)]
    with pytest.raises(UnreachableError, match=r"database wrong.*password authentication failed"):
        explain(operator, "SELECT 1", "wrong")
    with pytest.raises(InputError, match="URL of the database odd"):
        explain(operator, "SELECT 1", "odd")
    assert "grove" not in f"{operator.audit} {operator.questions} {operator.run.journal.events}"


def test_a_database_that_is_down_is_named(tmp_path):
    (tmp_path / "text.db").write_text("not a database, though long enough to be taken for one")
    databases = {
        "closed": f"postgresql://127.0.0.1:{free_port()}/shop",
        "absent": "sqlite:///absent.db",
        "text": "sqlite:///text.db",
    }
    for name in databases:
        with pytest.raises(UnreachableError, match=f"the database {name}"):
            explain(Operator(tmp_path, databases=databases), "SELECT 1", name)
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.parametrize(
    ("query", "database", "named"),
    [
        ("SELECT * FROM absent", "live", "cannot plan the query.*absent"),
        ("SELECT * FROM orders WHERE (", "live", "line 1"),
        ("SELECT 'open", "live", "cannot be checked"),
        ("SELECT " + "(" * 3000 + "1" + ")" * 3000, "live", "cannot be checked"),
        (" ; ", "live", "empty"),
        ("SELECT 1", "", "several.*live, before"),
        ("SELECT 1", "other", "no database 'other'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_query_or_name_is_named(operator, query, database, named):
    with pytest.raises(InputError, match=named):
        explain(operator, query, database)
