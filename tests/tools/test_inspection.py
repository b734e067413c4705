"""`evaluate` and `query_data` on real services and real stores."""

import ast
import io
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest
import redis
from rich.console import Console

from autodebugger.codebase.text import SourceFile
from autodebugger.console.prompt import obey
from autodebugger.problem.exchange import Request, Scenario
from autodebugger.replica import evaluation, queries
from autodebugger.session.run import User
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import dispatch
from tests.support.mysql import mysql_server
from tests.support.outside import need_server
from tests.support.postgres import new_database, sql
from tests.support.repos import make_repo, make_session
from tests.support.servers import free_port, listening, serve, wait_for

pytestmark = pytest.mark.slow
HASH = "plain-looking-words"
DATA = [
    "CREATE TABLE people (id INT PRIMARY KEY, name VARCHAR(20), password VARCHAR(40), share INT)",
    f"INSERT INTO people VALUES (1, 'ada', '{HASH}', 4), (2, 'bob', NULL, 0)",
    "CREATE TABLE api_tokens (owner INT, value VARCHAR(40))",
    f"INSERT INTO api_tokens VALUES (1, '{HASH}')",
]
APP = """\
import asyncio
import sqlite3

from fastapi import FastAPI

app = FastAPI()


def split(total):
    db = sqlite3.connect("shop.db", isolation_level=None)
    for row in db.execute("SELECT * FROM people ORDER BY id").fetchall():
        part = total / row[3]
    return part


@app.get("/split")
async def route(total: int):
    return await asyncio.to_thread(split, total)
"""
IN_LOOP, AWAITING = 12, 18


@contextmanager
def debugging(repo, server, path, env=None):
    with (
        serve(repo, server, env=env or {}) as live,
        make_session(
            repo, url=live.url, scenario=Scenario(Request("GET", path)), user=User(yes=True)
        ) as session,
    ):

        def call(tool, **arguments):
            session.failures.clear()
            return dispatch(session, tool, arguments).output

        call("record_request")
        yield SimpleNamespace(
            repo=repo,
            session=session,
            call=call,
            run=lambda code, line=IN_LOOP, **more: call(
                "evaluate", file="app.py", line=line, code=code, **more
            ),
            query=lambda query, **more: call("query_data", query=query, **more),
        )


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    files = {"app.py": APP, ".gitignore": "*.db\n__pycache__\n"}
    repo = make_repo(tmp_path_factory.mktemp("shop"), files)
    with closing(sqlite3.connect(repo / "shop.db")) as db:
        db.executescript(";".join(DATA))
    before = (repo / "shop.db").read_bytes()
    server = ["{python}", "-m", "uvicorn", "app:app", "--port", "{port}"]
    with debugging(repo, server, "/split?total=8") as shop:
        yield shop
    assert (repo / "shop.db").read_bytes() == before


def test_code_runs_at_the_last_hit_and_what_it_changes_is_gone_afterwards(shop):
    seen = shop.run("db.execute('DELETE FROM people'); print(part)\n[total * n for n in (1, 2)]")
    assert (seen["value"], seen["type"], seen["printed"]) == ("[8, 16]", "list", "2.0\n")
    assert (seen["place"], seen["hit"], seen["hits"]) == (f"app.py:{IN_LOOP}", 2, 2)
    first = shop.run("row, sorted(locals())", hit=1)
    assert first["value"] == "((1, 'ada', '[redacted]', 4), ['db', 'row', 'total'])"
    assert shop.query("SELECT count(*) FROM people")["rows"] == [[2]]


def test_code_may_await_and_its_exception_is_a_result(shop):
    seen = shop.run("await asyncio.sleep(0)\nprint('x' * 10**6)\nsplit(total)", AWAITING)
    assert seen["error"] == "ZeroDivisionError: division by zero"
    assert len(seen["printed"]) == 4001


def test_a_secret_that_the_code_names_is_hidden_in_any_form(shop):
    seen = shop.run(
        "db.execute('SELECT upper(password) || 1 AS x FROM people').fetchone()[0][::-1]"
    )
    assert (seen["value"], "`password`" in seen["note"]) == ("[redacted]", True)


def test_code_cannot_write_to_the_live_database(shop):
    seen = shop.run(f"sqlite3.connect({str(shop.repo / 'shop.db')!r}).execute('DROP TABLE people')")
    assert seen["error"]


def test_an_endless_loop_is_stopped(shop, monkeypatch):
    monkeypatch.setattr(evaluation, "SECONDS", 1)
    with pytest.raises(InputError, match="did not finish in 1 s"):
        shop.run("sum(range(10**15))")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"code": "part", "line": IN_LOOP + 1}, f"did not run app.py:{IN_LOOP + 1}"),
        ({"code": "1 +"}, "not Python"),
        ({"code": "return 1"}, "not Python"),
        ({"code": "# nothing"}, "no code"),
        ({"code": "await row"}, "only at a line of an `async def`"),
        ({"code": "row", "hit": 3}, "only 2 times"),
    ],
)
def test_code_that_cannot_run_says_why(shop, arguments, words):
    with pytest.raises(InputError, match=words):
        shop.run(**arguments)


def test_the_stop_fits_before_every_kind_of_statement(tmp_path, monkeypatch):
    (tmp_path / "all.py").write_text(
        "def f(é):\n\tif é == 'é': a = 1; b = 2\n\telif(\n\t\té): pass\n\twhile é: é = ''\n"
        "\t@id\n\tdef g(): pass\n\ttry:\n\t\tfor c in 'x': continue\n\tfinally: pass\n"
        "\tmatch é:\n\t\tcase _: return é\nout = f('é'), f('a')\n",
        encoding="utf-8",
    )
    source, hits = SourceFile.read(tmp_path, "all.py"), []
    monkeypatch.setattr("builtins.__autodebugger_evaluate__", lambda: hits.append(1), raising=False)
    for node in ast.walk(ast.parse(source.text)):
        if isinstance(node, ast.stmt):
            hits.clear()
            exec(
                source.edited([evaluation.stop_before(source, node, may_await=False)]), names := {}
            )
            assert names["out"] == ("", "")
            assert hits or (node.lineno, type(node)) == (7, ast.Pass)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("SELECT * FROM people", [1, "ada", "[redacted]", 4]),
        ("SELECT p.name, p.password AS x FROM people p", ["ada", "[redacted]"]),
        ("SELECT name, upper(password) x FROM people", ["ada", "[redacted]"]),
        ("SELECT x FROM (SELECT password x FROM people)", ["[redacted]"]),
        ("SELECT name FROM people WHERE password IS NOT NULL", ["ada"]),
        ("SELECT * FROM api_tokens", [1, "[redacted]"]),
        ("SELECT upper(api_tokens.value) AS x FROM api_tokens", ["[redacted]"]),
        ("SELECT api_tokens.owner || '!' AS x FROM api_tokens", ["1!"]),
        ("SELECT count(password) FROM people", [1]),
        ("SELECT x'00ff', 9e999, cast(x'ff' AS TEXT)", ["\\x00ff", "inf", "\\xff"]),
    ],
)
def test_secret_columns_are_hidden_under_any_name(shop, query, first):
    assert shop.query(query)["rows"][0] == first


def test_an_answer_is_bounded_and_an_endless_one_is_stopped(shop, monkeypatch):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n {}) SELECT {} FROM n"
    seen = shop.query(numbers.format("WHERE i < 1000", "printf('%900d', i)"), limit=200)
    assert (seen["count"], len(seen["rows"][0][0])) == (1000, 501)
    assert seen["note"] == f"These are the first {len(seen['rows'])} of 1,000 rows."
    assert len(seen["rows"]) < 100
    monkeypatch.setattr(queries, "SECONDS", 0.1)
    with pytest.raises(InputError, match="did not finish"):
        shop.query(numbers.format("", "i"))


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("ATTACH '{repo}/shop.db' AS live", "only the replica's copy"),
        ("VACUUM INTO '{repo}/other.db'", "only the replica's copy"),
        ("PRAGMA hard_heap_limit = 1", "only the replica's copy"),
        ("SELECT * FROM nobody", "no such table: nobody"),
        ("SELECT 1; SELECT 2", "one statement at a time"),
        ("SELECT '\0'", "null character"),
        (" ", "empty"),
    ],
)
def test_a_query_that_cannot_run_says_why(shop, query, words):
    with pytest.raises(InputError, match=words):
        shop.query(query.format(repo=shop.repo))
    assert not (shop.repo / "other.db").exists()


def test_the_console_prints_and_queries_and_only_the_hand_made_replica_changes(shop):
    console = Console(file=io.StringIO(), width=100, markup=False)
    obey(shop.session, console, "sql UPDATE people SET share = 2 WHERE id = 2")
    obey(shop.session, console, "sql --database sqlite SELECT name, password FROM people")
    obey(shop.session, console, f"print app.py:{IN_LOOP} --hit 2 row[3] or 'still 0'")
    shown = [" ".join(line.split()) for line in console.file.getvalue().splitlines()]
    assert shown == [
        "1 row changed in the replica's sqlite/shop.db.",
        *("name password", "ada [redacted]", "bob NULL"),
        "2 rows in the replica's sqlite/shop.db.",
        *("'still 0'", f"Before app.py:{IN_LOOP}, hit 2 of 2."),
    ]
    assert shop.call("send_request", to="replica")["body"] == "4.0"


SERVERS_APP = """\
import os

import redis
from flask import Flask
from sqlalchemy import create_engine, text

app = Flask(__name__)
engines = [create_engine(os.environ[name]) for name in ("ONE_URL", "TWO_URL")]
cache = redis.Redis.from_url(os.environ["REDIS_URL"])


@app.get("/")
def index():
    dbs = [engine.connect() for engine in engines]
    counts = [db.execute(text("SELECT count(*) FROM people")).scalar() for db in dbs]
    return str(sum(counts) / int(cache.get("visits")))


@app.post("/join")
def join():
    with engines[0].begin() as db:
        db.execute(text("INSERT INTO people (id, name) VALUES (8, 'cy'), (9, 'di')"))
    return str(cache.set("newest", "di"))
"""


def test_postgresql_mysql_and_redis_are_queried_and_changed_only_in_the_copy(tmp_path):
    repo = make_repo(tmp_path / "repo", {"app.py": SERVERS_APP, ".gitignore": "__pycache__\n"})
    postgres, port = new_database(), free_port()
    sql(postgres, *DATA)
    argv = [need_server("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        mysql_server(tmp_path) as mysql,
        subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.DEVNULL) as redis_server,
        ExitStack() as cleanup,
    ):
        cleanup.callback(redis_server.kill)
        wait_for(lambda: listening(port))
        cache = redis.Redis("127.0.0.1", port)
        cache.mset({"visits": 0, "token:1": HASH})
        cache.hset("user:1", mapping={"name": "ada", "password": HASH})
        user = "CREATE USER app@'%' IDENTIFIED BY 'Pw9Planted'; GRANT ALL ON shop.* TO app@'%'"
        mysql(";".join(["CREATE DATABASE shop; USE shop", *DATA, user]))
        env = {
            "ONE_URL": postgres.replace("postgresql:", "postgresql+psycopg:"),
            "TWO_URL": f"mysql+pymysql://app:Pw9Planted@127.0.0.1:{mysql.port}/shop",
            "REDIS_URL": f"redis://127.0.0.1:{port}/0",
        }
        server = ["{python}", "-m", "flask", "run", "-p", "{port}"]
        shop = cleanup.enter_context(debugging(repo, server, "/", env))

        with pytest.raises(InputError, match=r"several databases.*mysql/shop"):
            shop.query("SELECT 1")
        with pytest.raises(InputError, match=r"no database 'oracle'.*redis/0"):
            shop.query("SELECT 1", database="oracle")
        whole = shop.query("SELECT p, to_json(p) FROM people p", database="postgresql")
        assert "ada" in str(whole) and HASH not in str(whole)
        for kind in ("postgresql", "mysql"):
            rows = shop.query("SELECT * FROM people ORDER BY id", database=kind)["rows"]
            assert rows == [[1, "ada", "[redacted]", 4], [2, "bob", None, 0]]
            with pytest.raises(InputError, match="nobody"):
                shop.query("SELECT * FROM nobody", database=kind)
            assert shop.query("DELETE FROM people", database=kind)["count"] == 2
        assert shop.query("GET token:1")["rows"] == [["[redacted]"]]
        shop.query("SET session:1 signed-blob")
        assert shop.query('GET "session:1"')["rows"] == [["[redacted]"]]
        assert "ada" in (fields := str(shop.query("HGETALL user:1"))) and HASH not in fields
        assert shop.query("INCR visits")["rows"] == [[1]]
        wrote = shop.call("send_request", to="replica", method="POST", path="/join")["wrote"]
        assert "inserted 2 rows into `people`" in wrote and "set the key `newest`" in wrote

        seen = shop.run("counts, cache.incr('visits')", 16)
        assert seen["value"] == "([2, 2], 1)"
        assert cache.get("visits") == b"0"
        assert len(mysql("SELECT id FROM shop.people")) == len(sql(postgres, "TABLE people")) == 2
