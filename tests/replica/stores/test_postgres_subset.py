"""Copies of a PostgreSQL database that is too large to copy whole, or that hides rows."""

import psycopg
import pytest

from autodebugger.replica.stores import interface, postgres, subset
from autodebugger.replica.stores.interface import RecordedQuery, StoreError
from autodebugger.replica.stores.postgres import dump
from autodebugger.replica.stores.servers import PrivateServers
from tests.support.postgres import copied, new_database, session, sql, store_at

pytestmark = pytest.mark.slow

SCHEMA = """
CREATE TABLE country (id int PRIMARY KEY, envoy int);
CREATE TABLE person (
    id int PRIMARY KEY, email text UNIQUE, boss int REFERENCES person,
    country int REFERENCES country
);
CREATE TABLE "Sale" (id int PRIMARY KEY, person int REFERENCES person, total numeric, day date);
CREATE TABLE line (sale int REFERENCES "Sale", item text);
CREATE TABLE event (id int PRIMARY KEY, person int REFERENCES person) PARTITION BY HASH (id);
CREATE TABLE event_0 PARTITION OF event FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE event_1 PARTITION OF event FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO country VALUES (1, 2999), (2, NULL);
INSERT INTO person SELECT n, n || '@example.com', nullif(n / 10, 0), 1
    FROM generate_series(1, 3000) n;
ALTER TABLE country ADD FOREIGN KEY (envoy) REFERENCES person;
INSERT INTO "Sale" SELECT n, 1 + n % 3000, n, date '2020-01-01' + n FROM generate_series(1, 6000) n;
INSERT INTO line SELECT 1 + n % 6000, 'item ' || n FROM generate_series(1, 12000) n;
INSERT INTO event SELECT n, n FROM generate_series(1, 3000) n;
CREATE VIEW sale_with_email AS SELECT s.*, p.email FROM "Sale" s JOIN person p ON p.id = s.person;
CREATE SCHEMA tenant;
CREATE TABLE tenant.line AS TABLE line;
ANALYZE;
"""
QUERIES = [
    ('SELECT "Sale"."id", "Sale".total FROM "Sale" WHERE "Sale".id = %s FOR UPDATE', [1234]),
    ("SELECT * FROM person WHERE email LIKE '177%%' AND id > %(least)s", {"least": 1000}),
    ("SELECT '$2', email FROM person WHERE id = ANY($1::int[]) AND email <> $2", [[501, 502], "'"]),
    ('SELECT total * 2 AS twice FROM "Sale" ORDER BY twice DESC LIMIT %s OFFSET 4', [3]),
    ('SELECT day, id FROM "Sale" ORDER BY 2 FETCH FIRST 2 ROWS ONLY', None),
    ("SELECT count(*), max(item) FROM line WHERE sale BETWEEN 70 AND 72", None),
    ("SELECT sale, count(*) FROM line WHERE sale IN (80, 81) GROUP BY 1 ORDER BY 1 LIMIT 1", None),
    ('SELECT item, total FROM line LEFT JOIN "Sale" s ON s.id = sale WHERE s.person = 90', None),
    ('SELECT item FROM line WHERE sale IN (SELECT id FROM "Sale" WHERE total = 100)', None),
    ('SELECT (SELECT count(*) FROM line WHERE sale = s.id) FROM "Sale" s WHERE id = 110', None),
    ("SELECT id FROM person p WHERE id IN (120, 121) AND NOT EXISTS"
     ' (SELECT FROM "Sale" WHERE person = p.id AND total = 119)', None),
    ("SELECT count(*) FROM (SELECT * FROM line) sub WHERE sale = 130", None),
    ("WITH few AS (SELECT * FROM line WHERE sale = 140) SELECT total FROM few, \"Sale\" s"
     " WHERE s.id = few.sale", None),
    ("SELECT id FROM person WHERE id = 150 UNION SELECT id FROM event WHERE id = 151", None),
    ("SELECT email, total FROM sale_with_email WHERE id = 160", None),
    ("WITH RECURSIVE down AS (SELECT id FROM person WHERE id = 170 UNION ALL"
     " SELECT p.id FROM person p JOIN down ON p.boss = down.id) SELECT count(*) FROM down", None),
    ('UPDATE "Sale" SET person = %s WHERE id = %s RETURNING total', [2180, 180]),
    ('DELETE FROM line USING "Sale" s WHERE s.id = sale AND total = 190 RETURNING item', None),
    ("INSERT INTO line (sale, item) VALUES (%s, %s) RETURNING sale", [200, "new"]),
    ("INSERT INTO person (id, email) VALUES (9000, %s) ON CONFLICT DO NOTHING RETURNING id",
     ["2210@example.com"]),
    ("SELECT id FROM event WHERE id = 220 AND pg_try_advisory_lock(7)", None),
    ("SET search_path TO tenant, public", None),
    ("SELECT item FROM line WHERE sale = 230", None),
]  # fmt: skip


@pytest.fixture(scope="module")
def url():
    return new_database(SCHEMA)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(interface, "WHOLE_COPY_BYTES", 100_000)
    monkeypatch.setattr(dump, "SMALL_TABLE_BYTES", 50_000)


def answers(connection):
    with connection.transaction(force_rollback=True):
        for text, parameters in QUERIES:
            cursor = psycopg.RawCursor(connection) if "$1" in text else connection.cursor()
            cursor.execute(text, parameters)
            yield text, sorted(cursor.fetchall()) if cursor.description else None


def test_the_recorded_statements_answer_alike_from_few_rows(url):
    store = store_at(url)
    with psycopg.connect(url) as live:
        expected = dict(answers(live))
    assert not postgres.measure([store]).whole
    with PrivateServers.open() as servers, postgres.pin([store], servers) as copy:
        held = "SELECT relation::regclass::text FROM pg_locks WHERE relation >= 16384"
        assert sql(url, held) == []
        sql(url, "DELETE FROM line WHERE sale = 71")
        copy.finish([RecordedQuery(*each) for each in QUERIES])
        assert sql(url, "SELECT pid FROM pg_stat_activity WHERE state ~ 'in transaction'") == []
        with copy.instance() as instance, session(instance, store) as connection:
            assert dict(answers(connection)) == expected
            envoys = "SELECT id FROM person WHERE id IN (2999, 299, 29, 2) ORDER BY 1"
            assert connection.execute(envoys).fetchall() == [(2,), (29,), (299,), (2999,)]
            unchecked = "SELECT conname FROM pg_constraint WHERE NOT convalidated"
            assert connection.execute(unchecked).fetchall() == []
        assert copy.notes == []
        left_out = {each.table: (each.copied, each.total) for each in copy.left_out}
    assert left_out.keys() == {"Sale", "event", "line", "person", "tenant.line"}
    assert (left_out["event"], left_out["tenant.line"]) == ((2, 3000), (2, 12000))
    assert all(rows < 100 for rows, _ in left_out.values())


def test_what_cannot_be_selected_is_said_and_nothing_is_written(url, monkeypatch):
    monkeypatch.setattr(subset, "MAX_SELECTED", 10)
    texts = (
        "SELECT count(*) FROM event",
        "SELECT FROM WHERE (",
        "SELECT 1 FROM person WHERE 1/0=1",
    )
    texts += ("COMMIT; DROP TABLE event", "WITH d AS (DELETE FROM event RETURNING *) TABLE d")
    with copied([store_at(url)], [RecordedQuery(each) for each in texts]) as (copy, _):
        assert copy.notes == [
            "The request reads more rows of public.event than a copy takes.",
            "A statement could not be parsed, so its rows may be missing.",
            "A selection of rows from public.person failed or took too long.",
        ]
    assert sql(url, "SELECT count(*) FROM event") == [(3000,)]


def test_the_pin_gives_way_to_a_session_that_waits_for_it(url):
    with PrivateServers.open() as servers, postgres.pin([store_at(url)], servers) as copy:
        sql(url, "SET statement_timeout = '60s'", "CREATE INDEX CONCURRENTLY ON country (envoy)")
        with pytest.raises(StoreError, match="gave way"):
            copy.finish([])


TENANTS = """
CREATE TABLE note (tenant int, text text);
INSERT INTO note VALUES (1, 'one'), (2, 'two'), (3, 'three');
ALTER TABLE note ENABLE ROW LEVEL SECURITY;
CREATE ROLE tenants; CREATE ROLE web LOGIN IN ROLE tenants;
CREATE POLICY own ON note TO tenants USING (tenant = current_setting('app.tenant')::int);
GRANT SELECT ON note TO tenants;
CREATE SCHEMA closed; CREATE TABLE closed.wage (amount int);
ANALYZE;
"""


def test_row_security_holds_and_the_rows_that_the_request_saw_are_there():
    store = store_at(new_database(TENANTS).replace("postgres@", "web@"))
    queries = [RecordedQuery("SET LOCAL app.tenant = '1'")]
    queries += [RecordedQuery("SELECT set_config('app.tenant', %s, true)", ["2"])]
    with copied([store], queries) as (copy, instance):
        for tenant, rows in enumerate([[["one"]], [["two"]], []], 1):
            text = f"SET app.tenant = {tenant}; SELECT text FROM note"
            assert instance.query(text, store.database).rows == rows
        assert [(each.table, each.copied, each.total) for each in copy.left_out] == [("note", 2, 3)]
        assert copy.notes == ["The schema closed is closed to the service's user."]
