"""Each SQL driver against its real server, on a connection that was open before the recording."""

import importlib
import sqlite3
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import urlsplit
from uuid import UUID

import pytest

from tests.support.mysql import mysql_server
from tests.support.outside import give_up
from tests.support.postgres import new_database
from tests.support.recorded import service, shown

pytestmark = pytest.mark.slow

SCHEMA = "CREATE TABLE people (id int PRIMARY KEY, name text, password text)"
PEOPLE = "INSERT INTO people VALUES " + ", ".join(f"({n}, 'p{n}', 'hunter{n}')" for n in range(30))


def need_driver(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return give_up(f"{name} is not installed; uv sync --group mysqlclient would do it")


@pytest.fixture(scope="module")
def mysql(tmp_path_factory):
    with mysql_server(tmp_path_factory.mktemp("mysql")) as server:
        yield server


@pytest.fixture
def mysql_login(mysql):
    mysql(f"DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop; {SCHEMA}; {PEOPLE}")
    return {"host": "127.0.0.1", "port": mysql.port, "user": "root", "database": "shop"}


@pytest.fixture
def postgres():
    return new_database(SCHEMA, PEOPLE)


@pytest.fixture
def sqlite(tmp_path):
    connection = sqlite3.connect(tmp_path / "shop.db")
    connection.executescript(f"{SCHEMA}; {PEOPLE}")
    connection.close()
    return str(tmp_path / "shop.db")


@pytest.fixture(params=["sqlite3", "psycopg", "psycopg2", "pymysql", "MySQLdb"])
def connection(request):
    driver = need_driver(request.param)
    if "sql" not in request.param.lower():
        connection = driver.connect(request.getfixturevalue("postgres"))
    elif request.param == "sqlite3":
        connection = driver.connect(request.getfixturevalue("sqlite"))
    else:
        connection = driver.connect(**request.getfixturevalue("mysql_login"))
    yield connection
    connection.close()


DB_API = """
    def work(connection, cursor, s):
        cursor.execute(f"SELECT id, name, password FROM people WHERE id < {s} ORDER BY id", (25,))
        first = cursor.fetchone()
        rest = [row for row in cursor]
        last = rest[-1]
        cursor.execute(f"UPDATE people SET password = {s} WHERE name = {s}", ("tr0ub", "p3"))
        changed = cursor.rowcount
        connection.commit()
        add = f"INSERT INTO people (id, password, name) VALUES ({s}, {s}, {s})"
        cursor.executemany(add, [(40, "horse battery", "ann"), (41, "staple", "bob")])
        cursor.executemany(add, ((n, None, "lazy") for n in (42, 43)))
        cursor.execute("SELECT count(*) AS n FROM people")
        count = list(cursor.fetchall())
        connection.rollback()
        try:
            cursor.execute("SELECT nickname FROM people")
        except Exception as error:
            return first, rest, changed, count, error
"""


def test_statements_are_recorded_with_their_rows_and_lines(tmp_path, connection):
    mark = "?" if isinstance(connection, sqlite3.Connection) else "%s"
    with service(tmp_path, DB_API) as app:
        result, recording = app.record("work", connection, connection.cursor(), mark)
    first, rest, changed, count, error = result
    assert [first, *rest] == [(n, f"p{n}", f"hunter{n}") for n in range(25)]
    assert (changed, count) == (1, [(34,)])
    select, update, commit, batch, lazy, counted, rollback, failed = recording.outgoing
    assert select.text.endswith(f"WHERE id < {mark} ORDER BY id")
    assert (select.parameters, select.exact.parameters) == ((("id", "25"),), (25,))
    assert select.columns == ("id", "name", "password")
    assert select.rows == tuple((str(n), f"'p{n}'", "[redacted]") for n in range(20))
    assert (select.row_count, select.function, select.lazy) == (25, "work", False)
    assert select.seconds > 0 and recording.site_of(select.event).line == select.line == 3
    assert update.text == f"UPDATE people SET password = {mark} WHERE name = {mark}"
    assert update.parameters == (("password", "[redacted]"), ("name", "'p3'"))
    assert (update.row_count, update.exact.parameters) == (1, ("tr0ub", "p3"))
    assert (commit.text, app.line_of(commit)) == ("COMMIT", "connection.commit()")
    assert batch.parameters == (("id", "40"), ("password", "[redacted]"), ("name", "'ann'"))
    assert (batch.batch, lazy.batch, lazy.row_count) == (2, -1, 2)
    assert (counted.columns, counted.rows, rollback.text) == (("n",), (("34",),), "ROLLBACK")
    assert failed.error.startswith(type(error).__name__) and "nickname" in failed.error
    assert "(24, 'p24', '[redacted]')" in shown(recording)
    assert not any(secret in shown(recording) for secret in ("hunter", "battery", "staple"))


def test_the_driver_is_as_it_was_afterwards_and_no_frame_of_ours_is_in_a_traceback(
    tmp_path, connection
):
    cursor = connection.cursor()
    classes = [*type(cursor).__mro__, *type(connection).__mro__]
    before = [dict(vars(cls)) for cls in classes]
    mark = "?" if isinstance(connection, sqlite3.Connection) else "%s"
    with service(tmp_path, DB_API) as app:
        (*_, error), _ = app.record("work", connection, cursor, mark)
    assert [dict(vars(cls)) for cls in classes] == before
    trace = error.__traceback__
    while trace:
        assert "autodebugger/runtime" not in trace.tb_frame.f_code.co_filename
        trace = trace.tb_next


def test_the_server_gets_the_same_statements_as_without_a_recording(tmp_path, mysql, mysql_login):
    def statements(run):
        mysql("USE shop; UPDATE people SET password = CONCAT('hunter', id)")
        with need_driver("pymysql").connect(**mysql_login) as connection:
            cursor = connection.cursor()
            run("work", connection, cursor, "%s")
            cursor.execute("SHOW SESSION STATUS LIKE 'Questions'")
            return cursor.fetchall()

    with service(tmp_path, DB_API) as app:
        assert statements(app.record) == statements(app.run)


@pytest.mark.parametrize("name", ["pymysql", "MySQLdb"])
def test_an_unbuffered_cursor_gives_up_only_what_is_fetched(tmp_path, mysql_login, name):
    source = """
        def work(cursor):
            cursor.execute("SELECT id, password FROM people ORDER BY id")
            return cursor.fetchmany(2)
    """
    driver = need_driver(name)
    with driver.connect(**mysql_login) as connection, service(tmp_path, source) as app:
        cursor = connection.cursor(driver.cursors.SSDictCursor)
        _, recording = app.record("work", cursor)
        assert [row["id"] for row in cursor.fetchall()] == list(range(2, 30))
    (call,) = recording.outgoing
    assert (call.rows, call.row_count) == ((("0", "[redacted]"), ("1", "[redacted]")), 2)
    assert (call.store, call.database) == ("mysql", "shop")


def test_psycopg_with_row_factories_streams_pipelines_and_asyncio(tmp_path, postgres):
    source = """
        from dataclasses import dataclass
        import psycopg
        from psycopg import rows, sql

        @dataclass
        class Person:
            id: int
            password: str

        ONE = sql.SQL("SELECT id, password FROM {} WHERE id = 1").format(sql.Identifier("people"))

        def work(connection, *values):
            with connection.transaction():
                for factory in rows.dict_row, rows.namedtuple_row, rows.class_row(Person):
                    connection.cursor(row_factory=factory).execute(ONE).fetchall()
                list(connection.cursor().stream(ONE))
                with connection.cursor("named") as cursor:
                    list(cursor.execute(ONE))
                with connection.pipeline():
                    connection.execute(ONE).fetchone()
                with connection.cursor().copy("COPY people (id) FROM STDIN") as copy:
                    copy.write_row([50])
                connection.execute("SELECT %s, %s, %s, %s, %s, %s", values)

        async def awaited(url):
            async with await psycopg.AsyncConnection.connect(url) as connection:
                await (await connection.execute(ONE)).fetchone()
                [row async for row in await connection.execute(ONE)]
                [row async for row in connection.cursor().stream(ONE)]
    """
    now = datetime(2020, 1, 2, 3, 4, tzinfo=UTC)
    values = Decimal("9.50"), date(2020, 1, 31), now, UUID(int=7), b"\xff", [1, 2]
    with need_driver("psycopg").connect(postgres) as connection, service(tmp_path, source) as app:
        *selects, copy, typed, commit = app.record("work", connection, *values)[1].outgoing
        *awaited, last = app.record("awaited", postgres)[1].outgoing
    assert [call.rows for call in selects + awaited] == [(("1", "[redacted]"),)] * 9
    assert {call.text for call in selects} == {'SELECT id, password FROM "people" WHERE id = 1'}
    assert (copy.text[:4], commit.text, last.text) == ("COPY", "COMMIT", "COMMIT")
    assert typed.exact.parameters == values
    assert (typed.store, typed.database) == ("postgresql", urlsplit(postgres).path[1:])
    assert all("connection" in app.line_of(call) for call in awaited)


def test_psycopg2_with_its_extras_and_a_named_cursor(tmp_path, postgres):
    source = """
        from psycopg2 import extras

        def work(connection):
            cursor = connection.cursor(cursor_factory=extras.RealDictCursor)
            cursor.execute("SELECT id, password FROM people WHERE id = %(id)s", {"id": 1})
            found = cursor.rownumber, [dict(row) for row in cursor]
            with connection:
                add = "INSERT INTO people (id, password, name) VALUES %s"
                extras.execute_values(cursor, add, [(60, "it's mine", "cy")])
                with connection.cursor("named") as named:
                    named.execute("SELECT id FROM people ORDER BY id")
                    return found, named.fetchmany(2)
    """
    connection = need_driver("psycopg2").connect(postgres)
    with service(tmp_path, source) as app:
        result, recording = app.record("work", connection)
    connection.close()
    assert result == ((0, [{"id": 1, "password": "hunter1"}]), [(0,), (1,)])
    select, insert, named, commit = recording.outgoing
    assert (select.rows, select.exact.parameters) == ((("1", "[redacted]"),), {"id": 1})
    assert insert.text.endswith("VALUES (60,'[redacted]','cy')")
    assert (named.rows, commit.text) == ((("0",), ("1",)), "COMMIT")


def test_asyncpg_through_a_pool(tmp_path, postgres):
    source = """
        import asyncio
        import asyncpg

        ONE = "SELECT id, password FROM people WHERE id = $1"

        async def start(url):
            return await asyncpg.create_pool(url, min_size=1, max_size=1)

        async def work(pool):
            async with pool.acquire() as connection, connection.transaction():
                await connection.fetch(ONE, 1)
                await connection.fetchrow(ONE, 1)
                await (await connection.prepare(ONE)).fetchval(1)
                [row async for row in connection.cursor(ONE, 1)]
                await asyncio.gather(connection.fetch(ONE, 1))
                await connection.execute("UPDATE people SET password = $2 WHERE id < $1", 3, "abc")
                await connection.executemany("DELETE FROM people WHERE id = $1", [(1,), (2,)])
    """
    with service(tmp_path, source) as app:
        pool = app.run("start", postgres)
        _, recording = app.record("work", pool)
        app.loop.run_until_complete(pool.close())
    begin, *selects, update, batch, commit, _reset = recording.outgoing
    assert (begin.text, commit.text) == ("BEGIN;", "COMMIT;")
    assert [(call.rows, call.row_count) for call in selects] == [((("1", "[redacted]"),), 1)] * 5
    assert [call.line for call in selects] == [12, 13, 14, 15, 16]
    assert (update.parameters, update.row_count) == ((("id", "3"), ("password", "[redacted]")), 3)
    assert (batch.batch, selects[0].exact[1:]) == (2, ((1,), "dollar"))


ALCHEMY = """
    from sqlalchemy import create_engine, select, text
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
    from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

    class Base(DeclarativeBase):
        pass

    class Person(Base):
        __tablename__ = "people"
        id: Mapped[int] = mapped_column(primary_key=True)
        name: Mapped[str]
        password: Mapped[str]

    def start(url):
        engine = create_engine(url)
        engine.connect().close()
        return engine

    def work(engine):
        with Session(engine) as session:
            person = session.scalars(select(Person).where(Person.id == 2)).one()
            session.add(Person(id=70, name=person.name, password="open " + "sesame"))
            session.commit()
            try:
                session.execute(text("SELECT nickname FROM people"))
            except Exception:
                pass

    async def start_async(url):
        engine = create_async_engine(url)
        await (await engine.connect()).close()
        return engine

    async def work_async(engine):
        async with AsyncSession(engine) as session:
            person = (await session.scalars(select(Person).where(Person.id == 2))).one()
            session.add(Person(id=70, name=person.name, password="open " + "sesame"))
            await session.commit()
            try:
                await session.execute(text("SELECT nickname FROM people"))
            except Exception:
                pass
"""


@pytest.mark.parametrize(
    ("driver", "suffix"),
    [
        *[(name, "") for name in ("pysqlite", "psycopg", "psycopg2", "pymysql")],
        *[(name, "_async") for name in ("aiosqlite", "asyncpg", "psycopg")],
    ],
)
def test_sqlalchemy(tmp_path, request, driver, suffix):
    if "sqlite" in driver:
        url = f"sqlite+{driver}:///{request.getfixturevalue('sqlite')}"
    elif driver == "pymysql":
        url = (
            f"mysql+pymysql://root@127.0.0.1:{request.getfixturevalue('mysql_login')['port']}/shop"
        )
    else:
        url = request.getfixturevalue("postgres").replace(":", f"+{driver}:", 1)
    with service(tmp_path, ALCHEMY) as app:
        engine = app.run(f"start{suffix}", url)
        _, recording = app.record(f"work{suffix}", engine)
        if closing := engine.dispose():
            app.loop.run_until_complete(closing)
    calls = [call for call in recording.outgoing if not call.text.startswith(("BEGIN", "ROLL"))]
    select, insert, commit, failed = calls
    assert select.rows == (("2", "'p2'", "[redacted]"),)
    assert "session.scalars" in app.line_of(select)
    assert insert.parameters == (("id", "70"), ("name", "'p2'"), ("password", "[redacted]"))
    assert commit.text.startswith("COMMIT") and insert.line == commit.line
    assert app.line_of(commit).endswith("session.commit()")
    assert "nickname" in failed.error and "nickname" in app.line_of(failed)
    assert "hunter" not in shown(recording) and "open sesame" not in shown(recording)
