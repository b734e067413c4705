"""Copies of a real MariaDB server."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import pymysql
import pytest

from autodebugger.replica.stores import mysql as adapter
from autodebugger.replica.stores.interface import RecordedQuery, Store, StoreError
from autodebugger.replica.stores.mysql import private
from autodebugger.replica.stores.servers import PrivateServers
from autodebugger.support.errors import InputError
from tests.support.mysql import ORACLE, connect, mysql_server, run
from tests.support.servers import free_port, wait_for

pytestmark = pytest.mark.slow
PASSWORD = "it's a\\pass"
SCHEMA = r"""
CREATE DATABASE shop CHARACTER SET latin1; USE shop;
CREATE TABLE customer (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20) UNIQUE);
CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, customer INT, total DECIMAL(8, 2),
  FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE line (o BIGINT, sku VARCHAR(9), n INT, PRIMARY KEY (o, sku),
  FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE review (id BINARY(2) PRIMARY KEY, customer INT,
  FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE SET NULL);
CREATE TABLE audit (what TEXT);
CREATE TABLE hits (page VARCHAR(9) PRIMARY KEY, n INT) ENGINE=MyISAM;
CREATE TABLE `odd ``one` (at TIMESTAMP(3) PRIMARY KEY, f FLOAT, d DOUBLE, b BIT(9), raw BLOB,
  j JSON, e ENUM('2', '1'), t TEXT CHARACTER SET utf8mb4, p POINT, span TIME,
  twice DOUBLE AS (d * 2) STORED);
INSERT customer VALUES (1, 'Zoë'), (2, 'Bo'), (9, 'gone'); DELETE FROM customer WHERE id = 9;
INSERT orders VALUES (1, 1, 9.5), (2, 2, 3); INSERT line VALUES (1, 'a''b', 1), (2, 'c', 2);
INSERT review VALUES (X'00ff', 1); INSERT hits VALUES ('home', 1);
INSERT audit VALUES ('same'), ('same');
INSERT `odd ``one` VALUES ('2020-03-01 10:00:00.123', 1.2345678, 0.1e0 + 0.2e0, 257, X'00ff27',
  '{"a": "\\n"}', '1', '😀\\%s\0', POINT(1, 2), '-100:00:01', DEFAULT);
CREATE TRIGGER noted AFTER INSERT ON orders FOR EACH ROW INSERT audit VALUES ('it''s\\new');
CREATE TRIGGER taxed BEFORE INSERT ON orders FOR EACH ROW BEGIN SET NEW.total = NEW.total + 1; END;
CREATE FUNCTION doubled(x INT) RETURNS INT DETERMINISTIC RETURN x * 2;
CREATE PROCEDURE wipe() TRUNCATE audit;
CREATE VIEW z AS SELECT id, doubled(id) AS d FROM customer; CREATE VIEW a AS SELECT * FROM z;
CREATE EVENT tick ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 DAY DO DELETE FROM hits;
CREATE TABLE memo (at TIMESTAMP NULL) ENGINE=MEMORY;
SET sql_mode = ''; INSERT memo VALUES (0), (NULL), ('2038-01-01');
CREATE TABLE shop (n INT);
CREATE TABLE many (a INT, b INT, PRIMARY KEY (a, b));
INSERT many WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 70)
  SELECT x.i, y.i FROM n x, n y;
CREATE DATABASE other; CREATE TABLE other.secret (n INT);
CREATE VIEW `foreign` AS SELECT * FROM other.secret;
SET GLOBAL sql_mode = 'STRICT_ALL_TABLES,PIPES_AS_CONCAT', time_zone = '+05:30';
"""
TABLES = ("customer", "orders", "line", "review", "audit", "hits", "`odd ``one`", "memo", "many")


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with mysql_server(tmp_path_factory.mktemp("my")) as server:
        server(SCHEMA)
        if not ORACLE:
            server("CREATE SEQUENCE ticket; DO NEXTVAL(ticket)")
        server(f"CREATE USER app@'%' IDENTIFIED BY {server.root.escape(PASSWORD)}")
        server("GRANT ALL ON shop.* TO app@'%'")
        if ORACLE:
            server("GRANT SHOW_ROUTINE ON *.* TO app@'%'")
        else:
            server("GRANT SELECT ON mysql.proc TO app@'%'")
        yield server


@pytest.fixture(scope="module")
def store(live):
    return Store("MySQL", "127.0.0.1", live.port, "shop", "app", PASSWORD)


@contextmanager
def pinned(store, **options):
    with PrivateServers.open() as servers, adapter.pin([store], servers, **options) as copy:
        yield copy


def session(instance, database="shop"):
    return connect(
        unix_socket=instance.route.host, user="app", password=PASSWORD, database=database
    )


def state(connection):
    found = {}
    for table in TABLES:
        found[table] = sorted(run(connection, f"SELECT * FROM {table}"), key=repr)
        # Read back, MySQL's own text for a column gains its character set.
        text = run(connection, f"SHOW CREATE TABLE {table}")[0][1].replace("=MEMORY", "=MyISAM")
        found[table, "definition"] = text.replace(" CHARACTER SET utf8mb4", "")
    found["float"] = run(connection, "SELECT f + 0e0 FROM `odd ``one`")
    return found | {
        "tables": set(run(connection, "SHOW TABLES")) - {("foreign",)},
        "view": run(connection, "SELECT * FROM a"),
    }


@pytest.fixture(scope="module")
def original(live, store):
    with connect(port=live.port, user="app", password=PASSWORD, database="shop") as connection:
        return state(connection)


@pytest.fixture(scope="module")
def copy(live, store, original):
    """Its pin is followed by a request's writes, which are taken back afterwards."""
    with pinned(store) as copy:
        live("UPDATE line SET n = n + 5; UPDATE hits SET n = n + 5")
        live("SET lock_wait_timeout = 1; ALTER TABLE many COMMENT ''; ALTER TABLE hits COMMENT ''")
        copy.finish([])
        live("UPDATE line SET n = n - 5; UPDATE hits SET n = n - 5")
        yield copy


@pytest.fixture(scope="module")
def instance(copy):
    with copy.instance() as instance:
        yield instance


@pytest.fixture
def db(instance):
    with session(instance) as connection:
        yield connection
    instance.reset()


def listed(writes):
    return sorted((w.target, w.action, *w.key.values()) for w in writes)


def test_the_copy_is_exact_and_from_before_the_request(copy, db, original):
    assert state(db) == original
    assert copy.left_out == []
    assert copy.notes == [
        "The copy lacks the view `shop`.`foreign`: it uses something that was not copied."
    ]
    assert run(db, "SELECT @@time_zone, 'a' || 'b', @@character_set_database") == [
        ("+05:30", "ab", "latin1")
    ]
    assert run(db, "SHOW DATABASES LIKE 'other'") == []


def test_two_instances_do_not_see_each_other(copy, db, live):
    with copy.instance() as other, session(other) as second:
        run(second, "DELETE FROM line")
        assert len(run(db, "SELECT * FROM line")) == len(live("SELECT * FROM line")) == 2


def test_a_write_is_listed_with_its_values_and_those_of_triggers(instance, db):
    run(
        db,
        "INSERT orders VALUES (NULL, 2, 5); UPDATE customer SET name = 'BO' WHERE id = 2",
    )
    writes = instance.writes()
    assert run(db, "SELECT COUNT(*) FROM orders") == [(3,)]
    assert [(w.database, w.target, w.before, w.after) for w in writes] == [
        ("shop", "audit", None, {"what": "it's\\new"}),
        ("shop", "customer", {"id": 2, "name": "Bo"}, {"id": 2, "name": "BO"}),
        ("shop", "orders", None, {"id": 3, "customer": 2, "total": "6.00"}),
    ]
    assert instance.reset() == writes
    assert instance.reset() == []


TRIALS = {
    "DELETE FROM customer WHERE id = 1": [
        ("customer", "delete", 1),
        ("line", "delete", 1, "a'b"),
        ("orders", "delete", 1),
        ("review", "update", "0x00ff"),
    ],
    "UPDATE orders SET id = 7 WHERE id = 2": [
        ("line", "delete", 2, "c"),
        ("line", "insert", 7, "c"),
        ("orders", "delete", 2),
        ("orders", "insert", 7),
    ],
    "REPLACE customer VALUES (2, 'Bo')": [("line", "delete", 2, "c"), ("orders", "delete", 2)],
    "INSERT customer VALUES (3, 'x'); UPDATE orders SET customer = 3 WHERE id = 2; "
    "DELETE FROM customer WHERE id = 3": [("line", "delete", 2, "c"), ("orders", "delete", 2)],
    "BEGIN; INSERT customer (name) VALUES ('x'); UPDATE hits SET n = 2; ROLLBACK": [
        ("hits", "update", "home")
    ],
    "INSERT IGNORE customer (name) VALUES ('Bo')": [],
    "UPDATE line SET sku = 'C' WHERE o = 2": [
        ("line", "delete", 2, "c"),
        ("line", "insert", 2, "C"),
    ],
    "SET time_zone = '-03:00'; UPDATE `odd ``one` SET d = 1": [
        ("odd `one", "update", "2020-03-01 10:00:00.123")
    ],
    "DELETE FROM audit LIMIT 1": [("audit", "delete")],
    "TRUNCATE shop.hits /* not orders */": [("hits", "truncate")],
    "CALL wipe()": [("audit", "truncate")],
    "TRUNCATE line; INSERT line VALUES (1, 'n', 1)": [
        ("line", "insert", 1, "n"),
        ("line", "truncate"),
    ],
    "ALTER TABLE line DROP n; ALTER TABLE line ADD n INT": [
        ("line", "update", 1, "a'b"),
        ("line", "update", 2, "c"),
    ],
    "ALTER TABLE hits DROP page; INSERT hits VALUES (4)": [("hits", "schema")],
    "ALTER TABLE orders ADD note TEXT; DROP VIEW a; CREATE TABLE extra (n INT)": [
        ("a", "schema"),
        ("extra", "schema"),
        ("orders", "schema"),
    ],
    "RENAME TABLE review TO old; DROP TRIGGER taxed": [
        ("old", "schema"),
        ("review", "schema"),
        ("taxed", "schema"),
    ],
    "CREATE DATABASE test_shop; USE test_shop; CREATE TABLE orders (n INT); TRUNCATE orders": [],
    "DROP DATABASE shop": None,
}


@pytest.mark.parametrize("sql", TRIALS)
def test_a_reset_lists_and_undoes(instance, db, original, sql):
    run(db, sql)
    writes = listed(instance.reset())
    assert writes == TRIALS[sql] if TRIALS[sql] is not None else ("shop", "schema") in writes
    with session(instance) as later:
        assert state(later) == original
        assert run(later, "SHOW DATABASES LIKE 'test_shop'") == []
        run(later, "INSERT orders (total) VALUES (1); DELETE FROM review")
        assert run(later, "SELECT id, total FROM orders WHERE customer IS NULL") == [(3, 2)]
    assert [w.target for w in instance.reset()] == ["audit", "orders", "review"]


@pytest.mark.skipif(bool(ORACLE), reason="Only MariaDB has sequences")
def test_a_sequence_starts_again(instance, db):
    first = run(db, "SELECT NEXTVAL(ticket)")
    instance.reset()
    assert run(db, "SELECT NEXTVAL(ticket)") == first == [(1001,)]


def test_a_reset_reads_only_the_rows_that_were_written(instance, db):
    def rows_read():
        return sum(int(n) for _, n in run(db, "SHOW GLOBAL STATUS LIKE 'Handler_read%next'"))

    for sql in (
        "DELETE FROM many WHERE a = 4 AND b = 4",
        "UPDATE many SET b = 0 WHERE a = 3 AND b = 3; TRUNCATE hits",
    ):
        run(db, sql)
        before = rows_read()
        assert instance.reset()
        assert rows_read() - before < 4900


def test_an_idle_connection_outlives_resets(instance, db):
    for _ in range(50):
        run(db, "UPDATE line SET n = 7 WHERE o = 1")
        assert len(instance.reset()) == 1


def test_a_transaction_and_a_statement_that_were_left_running_are_ended(instance, db, original):
    def slow():
        with suppress(pymysql.Error):
            run(session(instance), "UPDATE line SET n = 9 + SLEEP(50)")

    left_open = session(instance)
    run(left_open, "INSERT customer (name) VALUES ('kept'); BEGIN; DELETE FROM review")
    thread = threading.Thread(target=slow)
    thread.start()
    wait_for(lambda: any("SLEEP(50)" in str(row) for row in run(db, "SHOW PROCESSLIST")))
    assert listed(instance.reset()) == [("customer", "insert", 10)]
    thread.join()
    with pytest.raises(pymysql.Error):
        run(left_open, "COMMIT")
    with session(instance) as later:
        assert state(later) == original


def test_the_copy_cannot_use_files_plugins_or_other_servers(instance, db):
    folder = instance.route.host.rpartition("/")[0]
    for sql in (
        f"SELECT 1 INTO OUTFILE '{folder}/out'",
        "INSTALL PLUGIN federated SONAME 'ha_federatedx.so'",
        "CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (HOST 'localhost')",
        "SET GLOBAL general_log = 1",
        "SET sql_log_bin = 0",
        "DELETE FROM mysql.db",
        "DELETE FROM autodebugger.t0",
    ):
        with pytest.raises(pymysql.Error, match="denied"):
            run(db, sql)
    assert run(db, "SELECT @@event_scheduler, @@skip_networking") in (
        [("DISABLED", 1)],
        [("OFF", 1)],
    )


def test_queries(instance, db):
    rows = instance.query("SELECT id, customer FROM review", "shop")
    assert (rows.columns, rows.rows, rows.count) == (["id", "customer"], [["0x00ff", 1]], 1)
    rows = instance.query("SELECT * FROM many WHERE a LIKE '%'", "")
    assert (len(rows.rows), rows.count) == (200, 4900)
    assert instance.query("DELETE FROM line", "shop").count == 2
    for text in ("", "SELEC 1", "SELECT * FROM nowhere", "SELECT 1; SELECT 2"):
        with pytest.raises(InputError):
            instance.query(text, "shop")


def test_of_large_tables_the_rows_that_were_read_are_copied(live, store, monkeypatch):
    monkeypatch.setattr(adapter, "WHOLE_COPY_BYTES", 0)
    monkeypatch.setattr(adapter, "SMALL_TABLE_BYTES", 10_000)
    assert not adapter.measure([store]).whole
    # Named zones are tested here too, to save a start.
    live(
        "INSERT mysql.time_zone VALUES (1, 'N'); "
        "INSERT mysql.time_zone_name VALUES ('UTC', 1), ('Europe/Paris', 1); "
        "INSERT mysql.time_zone_transition_type VALUES (1, 0, 0, 0, 'UTC')"
    )
    with pinned(store) as copy:
        live("UPDATE line SET sku = 'd' WHERE o = 2")
        copy.finish(
            [
                RecordedQuery("SELECT n FROM `line` WHERE sku = %s FOR UPDATE", ["c"]),
                RecordedQuery("SELECT COUNT(*) FROM many WHERE a = %(a)s AND b < 4", {"a": 5}),
                RecordedQuery("UPDATE review SET customer = NULL WHERE id = %s", [b"\0\xff"]),
                RecordedQuery("SELECT d FROM `odd ``one`"),
            ]
        )
        live("UPDATE line SET sku = 'c' WHERE o = 2")
        assert {each.table: each.copied for each in copy.left_out if each.table != "memo"} == {
            "line": 1,
            "orders": 1,
            "customer": 2,
            "many": 3,
            "review": 1,
            "audit": 0,
            "shop": 0,
            "odd `one": 1,
        }
        with copy.instance() as instance, session(instance) as db:
            assert run(db, "SELECT id, sku FROM orders JOIN line ON o = id") == [(2, "c")]
            assert run(db, "SELECT HOUR(CONVERT_TZ('2020-07-01', 'UTC', 'Asia/Tokyo'))") == [(9,)]
    assert live("SELECT customer FROM review") == [(1,)]


def test_failures_say_their_reason(live, store, monkeypatch):
    def reason(**changes):
        with pytest.raises(StoreError) as caught:
            adapter.measure([replace(store, **changes)])
        return caught.value.reason, str(caught.value)

    live("CREATE USER blind@'%'; GRANT INSERT ON other.secret TO blind@'%'")
    assert reason(password="wrong")[0] == "login"
    assert reason(port=free_port())[0] == "unreachable"
    why, message = reason(user="blind", password="", database="other")
    assert why == "permission"
    assert "secret" in message
    monkeypatch.setattr(private.shutil, "which", lambda *_, **__: None)
    assert reason()[0] == "programs"


@pytest.mark.skipif(bool(ORACLE), reason="MySQL has its engines built in")
def test_an_engine_that_our_server_lacks_is_named(live, store):
    live(
        "INSTALL SONAME 'ha_archive'; CREATE DATABASE old; "
        "CREATE TABLE old.t (n INT) ENGINE=ARCHIVE"
    )
    live("GRANT SELECT ON old.* TO app@'%'")
    with pinned(replace(store, database="old")) as copy, pytest.raises(StoreError) as caught:
        copy.finish([])
    assert caught.value.reason == "extension"
    assert "ARCHIVE" in str(caught.value)


def leftovers(live):
    return live("SHOW DATABASES LIKE 'autodebugger%'") + live(
        "SELECT user FROM mysql.user WHERE user LIKE 'autodebugger%'"
    )


def test_a_scratch_database_keeps_the_replica_in_and_goes_afterwards(live, store, original):
    live("CREATE USER boss@'%' IDENTIFIED BY 'pw'; GRANT ALL ON *.* TO boss@'%' WITH GRANT OPTION")
    boss = replace(store, user="boss", password="pw")
    with pinned(boss, scratch=True) as copy:
        copy.finish([])
        with copy.instance() as instance:
            route = instance.route
            name = route.databases["shop"]
            db = connect(port=route.port, user=route.user, password="pw", database=name)
            for sql in ("DELETE FROM shop.line", "SELECT * FROM other.secret", "TRUNCATE line"):
                with pytest.raises(pymysql.Error, match="denied"):
                    run(db, sql)
            run(db, "DELETE FROM customer WHERE id = 1; INSERT orders (total) VALUES (1)")
            assert {(w.database, w.target) for w in instance.reset()} == {
                ("shop", table) for table in ("customer", "orders", "line", "review", "audit")
            }
            assert state(db) == original
            adapter.sweep([boss])
            assert instance.query("SELECT * FROM line", "shop").count == 2
            run(db, "BEGIN; DELETE FROM line")
    assert leftovers(live) == []

    killed = "autodebugger_0123456789ab"
    live(f"CREATE DATABASE {killed}; CREATE DATABASE {killed}_0; CREATE USER {killed}@'%'")
    adapter.sweep([boss])
    assert leftovers(live) == []


def test_no_scratch_database_without_a_restricted_user(live, store):
    with pinned(store, scratch=True) as copy:
        copy.finish([])
        with pytest.raises(StoreError, match="create databases and users"), copy.instance():
            pass
    assert leftovers(live) == []
