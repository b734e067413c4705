"""From a live service to a replica on its own copies: finding, consent, trials and the end."""

import json
import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from glob import glob
from pathlib import Path

import psutil
import pytest

from autodebugger.investigation.playbook import investigate
from autodebugger.journal.facts import Approval, RunStarted
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts
from autodebugger.problem.exchange import Expectation, Request, Response, Scenario
from autodebugger.problem.statement import Problem
from autodebugger.replica import gaps
from autodebugger.replica.observation import observe
from autodebugger.replica.stores import interface
from autodebugger.replica.stores.copies import since
from autodebugger.replica.stores.discovery import by_server, in_urls
from autodebugger.replica.stores.interface import Store, Write
from autodebugger.replica.stores.postgres import dump, private
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.session.run import User
from autodebugger.settings import Settings, load_settings
from autodebugger.support.scratch import PREFIX
from autodebugger.target.client import send
from autodebugger.verify.verdict import DoubtKind
from tests.support.mysql import mysql_server
from tests.support.outside import need_server, running, self_signed
from tests.support.postgres import new_database, sql
from tests.support.repos import make_repo
from tests.support.servers import (
    AUTODEBUGGER,
    autodebugger,
    free_port,
    listening,
    serve,
    server_folder,
    wait_for,
)
from tests.support.shop import COMMAND, debugging, edit, evaluate, make_shop, snapshot_of

pytestmark = pytest.mark.slow

confined = pytest.mark.skipif(bool(gaps()), reason="this system cannot confine a replica in full")
slow = pytest.mark.slow
YES = User(yes=True)
PASSWORD = "never-in-a-file-41"
ORDERS = ("create table orders (id serial primary key)", "insert into orders default values")
ADD = "insert into orders default values returning id"


def call(expression):
    return Request("POST", "/eval", body=expression.encode())


ORDER = call("prices.order()")
WRONG_NUMBER = Scenario(ORDER, Expectation(200, '"0"'))


def shop_with(folder, code, **files):
    return make_shop(folder / "shop", {"prices.py": textwrap.dedent(code), **files})


def ordering(folder, url, **files):
    """A shop that names its database in the code, and connects for each request."""
    code = f"""
        import os, psycopg
        def order():
            with psycopg.connect(os.environ.get("DATABASE_URL", {url!r})) as db:
                return db.execute({ADD!r}).fetchone()[0]
        """
    return shop_with(folder, code, **files)


def count(url):
    return sql(url, "select count(*) from orders")[0][0]


def guarded(*statements):
    """A database whose user must give a password, and the same for its superuser."""
    url = new_database(*ORDERS)
    role = f"create role guarded login password '{PASSWORD}'"
    sql(url, f"do $$ begin {role}; exception when duplicate_object then end $$")
    sql(url, "grant all on orders, orders_id_seq to guarded", *statements)
    return url.replace("postgres@", f"guarded:{PASSWORD}@"), url


def reproduced(session):
    return session.replicas.reproduce(session.live.send(session.scenario.repro))


@pytest.fixture(scope="module")
def redis_server():
    import redis

    with server_folder() as name:
        folder, port, secure = Path(name).resolve(), free_port(), free_port()
        key, certificate = self_signed(folder)
        argv = [need_server("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
        argv += ["--unixsocket", folder / "socket", "--requirepass", PASSWORD, "--tls-port", secure]
        argv += ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
        with running(argv, lambda: listening(port)):
            client = redis.Redis(port=port, password=PASSWORD, db=2)
            client.port, client.secure, client.socket = port, secure, str(folder / "socket")
            yield client


@pytest.fixture
def cache(redis_server):
    redis_server.flushall()
    redis_server.set("orders", 1)
    return redis_server


@pytest.fixture(scope="module")
def mysql_port():
    with server_folder() as folder, mysql_server(Path(folder)) as server:
        server(
            f"""create database shop; create table shop.orders (id int auto_increment primary key);
            create user app@'%' identified by '{PASSWORD}'; grant all on shop.* to app@'%'"""
        )
        yield server.port


def check_trials(session, stuck):
    """The state is pinned before the request, and every trial starts from it."""
    live = session.live.send(ORDER)
    snapshot = session.replicas.snapshot()
    with ForkServer.start(snapshot, [ORDER]) as one, ForkServer.start(snapshot, [ORDER]) as other:
        assert not one.run(Trial([ORDER, call(stuck)], seconds=0.1)).answers[1].status
        outcomes = [each.run(Trial([ORDER] * 7)) for each in (one, other, one)]
    first = int(json.loads(live.text))
    for outcome in outcomes:
        assert [int(json.loads(each.text)) for each in outcome.answers] == [
            *range(first, first + 7)
        ]
        assert outcome.wrote
    assert session.live.send(ORDER, may_hang=False).text == f'"{first + 1}"'
    return outcomes[0].writes


@contextmanager
def again(repo, **options):
    with (
        debugging(repo, WRONG_NUMBER, user=YES, **options) as session,
        session.live.repeating(ORDER),
    ):
        yield session


CONNECTED_AT_IMPORT = {
    "psycopg": """
        import psycopg
        db = psycopg.connect(URL, autocommit=True)
        def run(text): return db.execute(text, prepare=True).fetchone()[0]
        """,
    "psycopg2": """
        import psycopg2
        db = psycopg2.connect(URL)
        db.autocommit = True
        def run(text):
            cursor = db.cursor()
            cursor.execute(text)
            return cursor.fetchone()[0]
        """,
    "sqlalchemy": """
        import sqlalchemy
        engine = sqlalchemy.create_engine(URL.replace(":", "+psycopg:", 1))
        engine.connect().close()
        def run(text):
            with engine.begin() as db:
                return db.exec_driver_sql(text).scalar()
        """,
}


@slow
@confined
@pytest.mark.parametrize("driver", CONNECTED_AT_IMPORT)
def test_trials_start_from_the_pinned_rows_on_connections_of_their_own(tmp_path, driver):
    url, _ = guarded()
    code = f"URL = {url!r}{textwrap.dedent(CONNECTED_AT_IMPORT[driver])}"
    code += f"def order(): return run({ADD!r})"
    with again(shop_with(tmp_path, code)) as session:
        writes = check_trials(session, "prices.run('select pg_sleep(5)')")
    assert {(w.target, w.action, w.key["id"]) for w in writes} == {
        ("orders", "insert", number) for number in range(2, 9)
    }


@slow
@confined
def test_an_asyncpg_pool_works_in_forks(tmp_path):
    url, _ = guarded()
    code = f"""
        import asyncpg, contextlib, fastapi

        @contextlib.asynccontextmanager
        async def lifespan(app):
            app.state.pool = await asyncpg.create_pool({url!r}, min_size=2, max_size=2)
            yield

        app = fastapi.FastAPI(lifespan=lifespan)

        @app.post("/eval")
        async def run(request: fastapi.Request):
            stuck = await request.body() == b"stuck"
            return str(await app.state.pool.fetchval("select pg_sleep(5)" if stuck else {ADD!r}))
        """
    command = ("{python}", "-m", "uvicorn", "main:app", "--port", "{port}")
    with again(make_repo(tmp_path / "shop", {"main.py": code}), command=command) as session:
        assert len(check_trials(session, "stuck")) == 7


@slow
@confined
def test_mysqlclient_reaches_the_copy(tmp_path, mysql_port):
    pytest.importorskip("MySQLdb")
    code = f"""
        import MySQLdb
        def connect():
            return MySQLdb.connect("127.0.0.1", "app", {PASSWORD!r}, "shop", {mysql_port})
        def order():
            with connect() as db:
                cursor = db.cursor()
                cursor.execute("insert into orders values ()")
                db.commit()
                return cursor.lastrowid
        """
    with again(shop_with(tmp_path, code)) as session:
        assert len(check_trials(session, "prices.connect().query('do sleep(1)')")) == 7


@slow
@confined
def test_a_mysql_login_in_the_code_is_learnt(tmp_path, mysql_port):
    code = f"""
        import pymysql
        login = dict(user="app", password={PASSWORD[::-1]!r}[::-1], database="shop")
        db = pymysql.connect(host="127.0.0.1", port={mysql_port}, autocommit=True, **login)
        def order():
            cursor = db.cursor()
            cursor.execute("insert into orders values ()")
            return cursor.lastrowid
        """
    with again(shop_with(tmp_path, code)) as session:
        assert len(check_trials(session, "prices.db.query('do sleep(1)')")) == 7


@slow
@confined
@pytest.mark.parametrize("way", ["unix_socket_path={socket!r}", "port={secure}, ssl=True"])
def test_redis_is_reached_by_a_unix_socket_and_by_tls(tmp_path, cache, way):
    way = way.format(**vars(cache))
    code = f"""
        import redis
        db = redis.Redis(password={PASSWORD!r}, db=2, ssl_cert_reqs="none", {way})
        db.ping()
        def order(): return db.incr("orders")
        """
    with again(shop_with(tmp_path, code)) as session:
        (write,) = check_trials(session, "prices.db.blpop('nothing', 5)")
    assert (write.database, write.target, write.before, write.after) == ("2", "orders", "1", "8")


@slow
@confined
@pytest.mark.parametrize("kind", ["PostgreSQL", "MySQL"])
def test_a_client_that_insists_on_tls_reaches_the_copy(tmp_path, kind, request):
    if kind == "MySQL":
        port = request.getfixturevalue("mysql_port")
        url = f"mysql://app:{PASSWORD}@127.0.0.1:{port}/shop"
        login = f"host='127.0.0.1', port={port}, user='app', password={PASSWORD!r}, database='shop'"
        db = f"__import__('pymysql').connect({login}, ssl_verify_cert=True)"
        asks = f"(db := {db}).query('select 1') and db._sock.version()"
    else:
        url = new_database(*ORDERS)
        asks = f"__import__('psycopg').connect({url!r}, sslmode='verify-full').pgconn.ssl_in_use"
    with snapshot_of(make_shop(tmp_path)) as snapshot:
        (source,) = snapshot.origin.copies.add(in_urls(url))
        snapshot.origin.copies.pin(source)
        source.stores = [replace(source.stores[0], tls={"sslmode": "verify-full"})]
        with snapshot.start(runtime=False) as replica:
            assert evaluate(replica, asks) in ("True", "'TLSv1.3'")


@slow
@confined
@pytest.mark.parametrize("imported", ["import redis", ""])
def test_a_store_that_only_a_later_line_names_is_found(tmp_path, cache, imported):
    url, _ = guarded()
    code = f"""
        import psycopg
        {imported}
        def order():
            with psycopg.connect({url!r}) as db:
                number = db.execute({ADD!r}).fetchone()[0]
            cache = __import__("redis").Redis(port={cache.port}, password={PASSWORD!r}, db=2)
            return number, cache.incr("orders")
        """
    with debugging(shop_with(tmp_path, code), WRONG_NUMBER, user=YES) as session:
        reproduced(session)
        with session.replicas.snapshot().start(runtime=False) as replica:
            seen = [observe(replica, ORDER, 30) for _ in range(2)]
        # The one sign of a second store, before the request, is that its client is imported.
        assert seen[0].response.text == ('"(2, 2)"' if imported else '"(2, 3)"')
        assert [(w.target, w.action, w.before) for w in seen[1].writes] == [
            ("orders", "insert", None),
            ("orders", "update", "2" if imported else "3"),
        ]
        top = session.replicas.snapshot().tree.parent
        for folder in (top, session.run.workspace.root):
            holding = subprocess.run(["grep", "-rlF", PASSWORD, folder], capture_output=True).stdout
            assert all(b"prices" in line or b"/bytecode/" in line for line in holding.split())
    assert cache.get("orders") == b"2"


@slow
@confined
def test_a_copy_needs_a_yes_and_a_tunnel_needs_more(tmp_path):
    url, port = new_database(*ORDERS), free_port()
    far = next(in_urls(url)).port
    tunnel = f"""
        import socket, threading
        def carry(one, other):
            while data := one.recv(65536): other.sendall(data)
            other.shutdown(socket.SHUT_WR)
        server = socket.create_server(("127.0.0.1", {port}))
        while True:
            near, far = server.accept()[0], socket.create_connection(("127.0.0.1", {far}))
            for ends in ((near, far), (far, near)):
                threading.Thread(target=carry, args=ends).start()
        """
    asked, repo = [], ordering(tmp_path, url)
    agrees = User(confirm=lambda question: asked.append(question) or True)
    through = {"DATABASE_URL": url.replace(f":{far}/", f":{port}/")}
    with running([sys.executable, "-c", textwrap.dedent(tunnel)], lambda: listening(port)):
        for user, env, says in (
            (User(), {}, "which was not allowed. Use --yes"),
            (agrees, {}, "as the live service does"),
            (replace(agrees, yes=True), through, "may lead to another host. Use --copy-data"),
            (User(allowed=frozenset({"copy_data"})), through, "as the live service does"),
        ):
            before = count(url)
            with debugging(repo, WRONG_NUMBER, user=user, env=env) as session:
                assert says in reproduced(session).detail
            assert count(url) == before + 1
    assert len(asked) == 1 and "Copy the PostgreSQL database" in asked[0]


@slow
@confined
def test_failing_to_reproduce_on_a_partial_copy_is_reported_as_that(tmp_path, monkeypatch):
    monkeypatch.setattr(interface, "WHOLE_COPY_BYTES", 100_000)
    monkeypatch.setattr(dump, "SMALL_TABLE_BYTES", 50_000)
    url = new_database(
        "create table orders as select generate_series(1, 9000) as id",
        "create function total() returns bigint as 'select count(*) from orders' language sql",
        "analyze",
    )
    code = f"""
        import psycopg
        def order(): return psycopg.connect({url!r}).execute("select total()").fetchone()[0]
        """
    with debugging(shop_with(tmp_path, code), WRONG_NUMBER, user=YES) as session:
        baseline = reproduced(session)
    assert not baseline.confirmed
    assert "the copy has 0 of about 9,000 in `orders`, so the bug may need" in baseline.detail


def investigated(session):
    session.run.record(RunStarted(command="debug", repo=str(session.run.workspace.repo)))
    investigate(session, Problem(session.url, session.scenario), 600)
    return Findings.of(session.run.journal.events)


@slow
@confined
def test_a_setup_that_the_copy_has_had_is_not_applied_twice(tmp_path):
    url = new_database(*ORDERS, "create table users (name text primary key)")
    code = f"""
        import psycopg
        db = psycopg.connect({url!r}, autocommit=True)
        FEES = []
        def total(): return db.execute("select count(*) from orders").fetchone()[0] - sum(FEES)
        """
    steps = [f"prices.db.execute({text!r}) and 1" for text in ("insert into users values (1)", ADD)]
    setup = tuple(map(call, [*steps, "prices.FEES.append(10)"]))
    repo = shop_with(tmp_path, code)
    scenario = Scenario(call("prices.total()"), Expectation(200, '"12"'), setup)
    with debugging(repo, scenario, user=YES) as session:
        for step in setup:
            assert send(session.url, step, 30).status == 200
        session.localizer.record_live()
        assert session.localizer.pool().answer.text == '"-8"'
        patch = session.patches.keep(edit(repo, "prices.py", "- sum", "+ sum"))
        checks = {check.name: check.result for check in session.patches.verify(patch).checks}
    assert checks["replay"] == "passed"
    assert count(url) == 2


@slow
@confined
def test_repeated_queries_show_on_a_replica_however_fast_it_is(tmp_path):
    # Only the live server makes a query wait: the copy has another port.
    url = new_database(*ORDERS)
    code = f"""
        import psycopg
        db = psycopg.connect({url!r}, autocommit=True)
        def order():
            for number in range(30):
                db.execute("select pg_sleep(0.1) where inet_server_port() is not null")
        """
    with debugging(
        shop_with(tmp_path, code), Scenario(ORDER, Expectation(ms=1000)), user=YES
    ) as session:
        found = investigated(session)
    assert (found.outcome, found.reproduction.status) == ("diagnosed", "confirmed"), (
        found.reproduction
    )
    assert "makes 30 queries from prices.py:5, as the live" in found.reproduction.detail


@slow
@confined
def test_failing_to_reproduce_names_the_clock_in_the_sql(tmp_path):
    url = new_database()
    code = f"""
        import psycopg
        def order():
            db = psycopg.connect({url!r})
            return db.execute("select CURRENT_TIMESTAMP::text").fetchone()[0]
        """
    with debugging(shop_with(tmp_path, code), Scenario(ORDER), user=YES) as session:
        session.localizer.record_live()
        detail = session.replicas.reproduce(Response(404, "")).detail
    assert "SQL uses `CURRENT_TIMESTAMP`, which on the copy is the present" in detail


@slow
@confined
@pytest.mark.parametrize("said", ["has no room for a copy", "`rare`"])
def test_a_full_disk_or_a_missing_extension_leaves_the_diagnosis(tmp_path, monkeypatch, said):
    url = new_database(*ORDERS, "create extension tcn")
    if "rare" in said:
        sql(url, "update pg_extension set extname = 'rare' where extname = 'tcn'")
    else:
        monkeypatch.setattr(dump.PostgresDump, "file", lambda *_: Path("/dev/full"))
    code = f"""
        import psycopg
        def average(prices):
            psycopg.connect({url!r}).execute("select 1")
            return sum(prices) / len(prices)
        """
    scenario = Scenario(Request("GET", "/average?shelf=bare"))
    with debugging(shop_with(tmp_path, code), scenario, user=YES) as session:
        found = investigated(session)
    assert (found.outcome, found.cause.file, found.cause.line) == ("diagnosed", "prices.py", 4)
    assert said in found.reproduction.detail


@slow
@confined
def test_a_copy_that_fails_leaves_the_diagnosis(tmp_path):
    url, _ = guarded()
    code = f"""
        import psycopg
        db = psycopg.connect({url!r}, autocommit=True)
        def average(prices):
            db.execute("select 1")
            return sum(prices) / len(prices)
        """
    repo = shop_with(tmp_path, code)
    with serve(repo, COMMAND) as server:
        # The open connection lives on, and no new one is let in.
        sql(url.replace(f"guarded:{PASSWORD}", "postgres"), "alter role guarded nologin")
        try:
            done = autodebugger(
                "debug", f"{server.url}/average?shelf=bare", "--yes", "--format=json", cwd=repo
            )
        finally:
            sql(url.replace(f"guarded:{PASSWORD}", "postgres"), "alter role guarded login")
    result = json.loads(done.stdout)
    assert (result["root_cause"]["file"], result["root_cause"]["line"]) == ("prices.py", 5)
    assert "not permitted to log in" in " ".join(done.stderr.split()), done.stderr
    assert "Traceback" not in done.stderr
    assert PASSWORD not in done.stdout + done.stderr


@slow
@confined
def test_only_a_yes_to_its_own_question_makes_a_scratch_database(tmp_path, monkeypatch):
    url, asked = new_database(*ORDERS), []
    repo, databases = ordering(tmp_path, url), "select datname from pg_database order by 1"
    before = sql(url, databases)
    monkeypatch.setattr(private, "PROGRAMS", ("not-installed",))
    with debugging(repo, WRONG_NUMBER, user=User(yes=True, confirm=asked.append)) as session:
        assert "lacks PostgreSQL's `not-installed`" in reproduced(session).detail
        answers = [fact.granted for _, fact in facts(session.run.journal.events, Approval)]
        assert (answers, asked) == ([True, False], [])
    with debugging(repo, WRONG_NUMBER, user=User(confirm=lambda _: True)) as session:
        assert (baseline := reproduced(session)).confirmed, baseline.detail
        with session.replicas.snapshot().start(runtime=False) as replica:
            other = f"prices.psycopg.connect({url!r}, dbname='postgres')"
            assert "A replica may not open the database `postgres`" in evaluate(replica, other)
    assert (count(url), sql(url, databases)) == (3, before)


@slow
@confined
@pytest.mark.parametrize("readable", [True, False])
def test_an_allowed_store_is_reset_or_else_the_patch_is_in_doubt(tmp_path, readable):
    live = new_database(*ORDERS)
    scratch, as_owner = guarded(*["create table closed ()"] * (not readable))
    user = User(
        replica_env=(("DATABASE_URL", scratch),), replica_allow=(next(in_urls(live)).address,)
    )
    repo = ordering(tmp_path, live)
    with debugging(repo, WRONG_NUMBER, user=user, env={"DATABASE_URL": live}) as session:
        assert reproduced(session).confirmed
        patch = session.patches.keep(
            edit(repo, "prices.py", ".fetchone()[0]", ".fetchone()[0] * 0")
        )
        doubts = {doubt.kind for doubt in session.patches.verify(patch).doubts}
    assert (DoubtKind.SHARED_DATA in doubts, count(as_owner) > 1) == (not readable, not readable)
    assert count(live) == 2


@slow
@confined
@pytest.mark.parametrize("in_variable", [True, False])
def test_a_regression_test_is_never_aimed_at_the_live_database(tmp_path, in_variable):
    url = new_database(*ORDERS)
    repo, env = ordering(tmp_path, url), {"DATABASE_URL": url} if in_variable else {}
    with debugging(repo, WRONG_NUMBER, user=YES, env=env) as session:
        assert reproduced(session).confirmed
        patch = session.patches.keep(
            edit(repo, "prices.py", ".fetchone()[0]", ".fetchone()[0] * 0")
        )
        verdict = session.patches.verify(patch)
    (detail,) = (check.detail for check in verdict.checks if check.name == "regression test")
    why = "it needs data in PostgreSQL" if in_variable else "outside the sandbox it would "
    assert detail.startswith(f"No test is kept: {why}")
    assert count(url) == 2


@slow
@confined
def test_failing_tests_get_a_server_on_which_they_make_their_own_database(tmp_path):
    url, _ = guarded("alter role guarded createdb")
    test = f"""
        import psycopg, prices

        def test_total():
            with psycopg.connect({url!r}, autocommit=True) as db:
                db.execute("drop database if exists test_totals")
                db.execute("create database test_totals")
            with psycopg.connect({url!r}, dbname="test_totals") as db:
                assert [prices.total(db, n) for n in (2, 3, 7)] == [4, 5, 9]
        """
    code = """
        def total(db, number):
            return db.execute("select 2").fetchone()[0] - number
        """
    repo = make_repo(tmp_path / "shop", {"prices.py": code, "test_prices.py": test})
    command = ("--", sys.executable, "-m", "pytest", "-q")
    done = autodebugger("fix-tests", "--yes", "--budget=1", *command, cwd=repo)
    assert "copy shows the same 1 failure" in " ".join((done.stdout + done.stderr).split())


@slow
@confined
def test_doctor_names_the_stores_and_their_size(tmp_path, cache):
    url, _ = guarded()
    env = {"CACHE": f"redis://:{PASSWORD}@127.0.0.1:{cache.port}/2"}
    repo = ordering(tmp_path, "unused", **{".env": f"DATABASE_URL={url}"})
    with serve(repo, COMMAND, runtime=False, env=env) as server:
        done = autodebugger("doctor", server.url, "--format=json", cwd=repo)
    (check,) = (each for each in json.loads(done.stdout)["checks"] if each["name"] == "stores")
    assert check["result"] == "passed" and check["detail"].count("a run copies all of it") == 2
    assert f"the Redis database `2` at 127.0.0.1:{cache.port}" in check["detail"]
    assert PASSWORD not in done.stdout


@slow
@confined
@pytest.mark.parametrize("with_reapers", [False, True])
def test_nothing_outlives_a_killed_debugger_and_the_next_command(tmp_path, cache, with_reapers):
    url = new_database(*ORDERS)
    env = {"DATABASE_URL": url, "CACHE": f"redis://:{PASSWORD}@127.0.0.1:{cache.port}/2"}
    repo = ordering(tmp_path, url)

    def ours():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * process.cwd().startswith(temp)
        return found

    def segments():
        rows = Path("/proc/sysvipc/shm").read_text().splitlines()[1:]
        return [row for row in rows if int(row.split()[4]) in {each.pid for each in started}]

    with server_folder() as temp, serve(repo, COMMAND, env=env) as server:
        os.chmod(temp, 0o711)
        argv = [*AUTODEBUGGER, "debug", f"{server.url}/eval", "-d", "prices.order()", "--yes"]
        argv += ["--expect-text", "never", "--model", "none"]
        options = {"cwd": repo, "env": {**os.environ, "TMPDIR": temp}}
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL, **options) as debugger:
            wait_for(lambda: glob(f"{temp}/*/s/*/*"))  # Path.glob fails if a folder goes.
            time.sleep(random.Random(with_reapers).uniform(0, 3))
            debugger.send_signal(signal.SIGSTOP)
            started = psutil.Process(debugger.pid).children(recursive=True)
            for each in psutil.Process(debugger.pid).children() if with_reapers else ():
                each.kill()
            debugger.kill()
        wait_for(lambda: not ours())
        if with_reapers:
            assert any(Path(temp).glob(f"{PREFIX}*"))
            subprocess.run([*AUTODEBUGGER, "runs"], capture_output=True, **options)
        wait_for(lambda: not any(Path(temp).glob(f"{PREFIX}*")), timeout=10)
        assert with_reapers or not segments()


def test_replica_options_that_came_with_the_repo_need_consent(tmp_path):
    text = 'copy_data = true\nreplica_allow = ["127.0.0.1:5433"]\nreplica_env = {STORE = "scratch"}'
    repo = make_repo(tmp_path, {"autodebugger.toml": text})
    assert load_settings(repo, lambda _: False) == Settings()
    agreed = load_settings(repo, lambda _: True)
    assert (agreed.copy_data, agreed.replica_env) == (True, {"STORE": "scratch"})


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://me:p%40ss@db:6432/shop", ("db", 6432, "shop", "me", "p@ss")),
        ("postgresql+asyncpg://me@/shop?host=/none", ("/none/.s.PGSQL.5432", 0, "shop", "me", "")),
        ("postgresql://me@db", ("db", 5432, "me", "me", "")),
        ("mysql+pymysql://me:pw@/shop?unix_socket=/none/s", ("/none/s", 0, "shop", "me", "pw")),
        ("redis://:pw@cache", ("cache", 6379, "0", "", "pw")),
        ("redis:///3", ("localhost", 6379, "3", "", "")),
        ("unix:///none/redis.sock?db=4", ("/none/redis.sock", 0, "4", "", "")),
    ],
)
def test_a_url_is_read_as_its_driver_reads_it(url, expected):
    (store,) = in_urls(url)
    assert (store.host, store.port, store.database, store.user, store.password) == expected


def test_sightings_of_one_server_are_merged_and_test_databases_left_out():
    names = ("postgres", "test_shop", "shop")
    seen = [Store("PostgreSQL", "127.0.0.1", 5432, name, "me") for name in names]
    (stores,) = by_server([*seen, *in_urls("postgres://me:pw@localhost/shop?sslmode=require")])
    assert stores == [
        Store("PostgreSQL", "localhost", 5432, "shop", "me", "pw", {"sslmode": "require"})
    ]


def test_a_later_request_is_credited_only_with_its_own_writes():
    def row(number, before, after, action):
        return Write("PostgreSQL", "shop", "orders", action, {"id": number}, before, after)

    earlier = [row(1, "a", "b", "update"), row(2, None, "c", "insert"), row(3, "d", "e", "update")]
    now = [earlier[0], row(3, "d", None, "delete"), row(4, None, "f", "insert")]
    assert list(since(earlier, now)) == [
        row(3, "e", None, "delete"),
        now[2],
        row(2, "c", None, "delete"),
    ]
