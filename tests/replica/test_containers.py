"""Replicas from the image of a service in a container, and copies of its siblings' data."""

import json
import os
import subprocess
import tempfile
import textwrap
from ast import literal_eval
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from threading import Event

import pytest

from autodebugger.problem.exchange import Request
from autodebugger.replica import Allowance, TreeSnapshot, tree_snapshot
from autodebugger.replica.container.clients import LABEL, labelled
from autodebugger.replica.processes import swept_folder
from autodebugger.replica.stores import postgres, redis
from autodebugger.replica.stores.addresses import why_elsewhere
from autodebugger.replica.stores.interface import Store
from autodebugger.replica.test_runner import run_suite
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.settings import Settings
from autodebugger.support.errors import ReplicaError
from autodebugger.target.client import send
from autodebugger.target.containers.engine import Engine
from autodebugger.target.containers.finder import by_name, service_in
from autodebugger.target.discovery import find_service
from tests.support.containers import execs_under, podman
from tests.support.pythons import find_python
from tests.support.repos import make_repo, write_files
from tests.support.servers import AUTODEBUGGER, wait_for
from tests.support.shop import FILES, STOCK, averaging, evaluate, get

pytestmark = pytest.mark.slow
APP = textwrap.dedent(FILES["app.py"]).replace('"127.0.0.1"', '"0.0.0.0"')
BARE = get("/average?shelf=bare")
SUITE = """
    import prices

    def test_an_empty_shelf():
        assert prices.average([]) == 0
    """


def call(expression):
    return Request("POST", "/eval", body=expression.encode())


def taken(service, allowance=None):
    return TreeSnapshot.take(service, Settings(), allowance or Allowance())


@contextmanager
def with_copies(service, request):
    with taken(service) as snapshot:
        copies = snapshot.origin.copies
        for _ in range(2):  # A request stops at the first database that is not there.
            for source in copies.add(snapshot.find_stores([request])[0]):
                copies.pin(source)
                assert not source.failure
        yield snapshot


def test_copied_in_code_runs_on_the_containers_files_and_cannot_leave(tmp_path):
    files = {f"api/{name}": text for name, text in FILES.items()}
    files |= {"api/app.py": APP, "api/test_prices.py": SUITE}
    repo = make_repo(tmp_path / "shop", files)
    write_files(repo, {"api/built.db.txt": (built := Random(1).randbytes(2**22))})
    (tmp_path / "data").mkdir(0o777)
    (tmp_path / "data").chmod(0o777)
    (tmp_path / "data/upload").write_text("live")
    env = {"SHOP_DB": "/data/shop.db", "URL_PREFIX": "/app", "TEMPLATES": "/app/pages"}
    with podman() as engine:
        image = engine.copied_in(engine.python(shell=False), repo / "api")
        (repo / "api/built.db.txt").unlink()
        write_files(repo, {"api/.env": "ONLY=in the checkout"})
        argv, mounts = ["app.py", "8000"], {tmp_path / "data": "/data"}
        options = ["--user", "1000:1000", "--read-only"]
        web = engine.run(
            "web", image, "python", *argv, port=8000, env=env, mounts=mounts, options=options
        )
        for request in STOCK:
            send(web.url, request)
        service = find_service(web.url, repo)
        # An open database has its latest rows in a side file.
        send(web.url, call("setattr(os, 'held', sqlite3.connect(os.environ['SHOP_DB']))"))
        send(
            web.url,
            call(
                "os.held.executescript('pragma journal_mode=wal; update items set price=price+1')"
            ),
        )
        with taken(service) as snapshot:
            assert snapshot.origin.site.gaps() == []
            with snapshot.start(averaging(repo, path="api/prices.py"), runtime=False) as replica:
                assert replica.send(BARE).content() == {"average": 0}
                assert replica.send(get("/average?shelf=top")).content() == {"average": 4.5}
                assert replica.send(STOCK[0]).status == 200
                assert replica.notes().loaded.keys() == {"api/app.py", "api/prices.py"}
                assert (replica.root / "api/built.db.txt").read_bytes() == built
                assert (
                    evaluate(replica, "os.path.exists('.env'), os.listdir('/data')")
                    == "(False, [])"
                )
                paths = evaluate(replica, "os.environ['URL_PREFIX'], os.environ['TEMPLATES']")
                assert paths == repr(("/app", f"{replica.root}/api/pages"))
                assert "may not write to" in evaluate(replica, "open('/data/upload', 'w')")
                assert evaluate(replica, "__import__('socket').if_nameindex()") == "[(1, 'lo')]"
                evaluate(replica, "__import__('socket').create_connection(('web', 9000))")
                assert ("connect to", "web:9000") in replica.notes().refused
            # The image has no pytest.
            assert run_suite(snapshot, None, Event()).status == 1
            assert run_suite(snapshot, averaging(repo, path="api/prices.py"), Event()).passes == 1
            assert len(engine.containers(f"label={LABEL}")) == 1
        assert engine.containers(f"label={LABEL}") == []
        assert send(web.url, get("/")).content() == {"items": 2}
        with (
            pytest.raises(ReplicaError, match="have no network"),
            taken(service, Allowance.of((), ["127.0.0.1:5433"])),
        ):
            pass
        gone = replace(service.inside.container, image="0" * 64)
        with (
            pytest.raises(ReplicaError, match=r"Cannot use a container of the image .*not known"),
            taken(replace(service, inside=replace(service.inside, container=gone))) as snapshot,
        ):
            snapshot.origin.site.gaps()


@contextmanager
def another_users_folder():
    with swept_folder() as folder:
        os.chown(folder, 1234, 1234)
        yield folder


def test_a_package_mounted_under_another_name_is_patched_on_the_oldest_python(
    tmp_path, monkeypatch
):
    # As for a debugger that is not root, under an engine that is.
    monkeypatch.setattr(tree_snapshot, "swept_folder", another_users_folder)
    app = APP.replace("import prices", "from . import prices")
    files = {"src/__init__.py": "", "src/app.py": app, "src/prices.py": FILES["prices.py"]}
    repo, argv = make_repo(tmp_path / "shop", files), ["-m", "shop.app", "8000"]
    with podman() as engine:
        image = engine.python(python=find_python("3.9"), libraries=())
        settings = {"env": {"SHOP_DB": "/tmp/shop.db"}, "mounts": {repo / "src": "/srv/shop"}}
        web = engine.run(
            "web", image, "python", *argv, port=8000, options=["-w", "/srv"], **settings
        )
        with taken(find_service(web.url, repo)) as snapshot:
            assert snapshot.origin.site.supervised
            patch = averaging(repo, path="src/prices.py")
            with ForkServer.start(snapshot, [BARE], patch) as server:
                assert server.run(Trial([BARE])).answers[0].content() == {"average": 0}
                assert server.replica.notes().loaded_original == []
                assert evaluate(server.replica, "os.getuid()") == "1234"


@pytest.mark.parametrize(
    "command", ["pyuwsgi --ini /app/web.ini", "gunicorn -b unix:/run/web app:app"]
)
def test_a_server_with_a_file_of_options_or_on_a_unix_socket(tmp_path, command):
    options = "[uwsgi]\nhttp-socket = :8000\nchdir = %d\nmodule = app:app\n"
    app = """
        import flask, prices

        app = flask.Flask(__name__)
        app.get("/average")(lambda: {"average": prices.average([])})
        open("started", "w").close()
        """
    repo = make_repo(tmp_path / "shop", {**FILES, "app.py": app, "web.ini": options})
    with podman() as engine:
        settings = {
            "mounts": {repo: "/app"},
            "options": ["-w", "/app", "-p", "127.0.0.1:8000:8000"],
        }
        web = engine.run("web", engine.python(), *command.split(), **settings)
        wait_for(lambda: (repo / "started").exists())
        with (
            taken(service_in(by_name(web.name), None, 0, repo)) as snapshot,
            ForkServer.start(snapshot, [BARE], averaging(repo)) as server,
        ):
            assert server.run(Trial([BARE])).answers[0].content() == {"average": 0}


STORES = """
    import os, psycopg, redis

    def order():
        with psycopg.connect(os.environ["DATABASE_URL"]) as db:
            number = db.execute("insert into orders default values returning id").fetchone()[0]
        return number, redis.Redis("cache").incr("orders")

    def prepare():
        with psycopg.connect(os.environ["DATABASE_URL"]) as db:
            db.execute("create table orders (id serial primary key)")
    """
ORDER = call("prices.order()")


@contextmanager
def shop_with(engine, folder, code, url):
    repo = make_repo(folder / "shop", {**FILES, "app.py": APP, "prices.py": code})
    settings = {"env": {"DATABASE_URL": url}, "mounts": {repo: "/app"}, "options": ["-w", "/app"]}
    web = engine.run("web", engine.python(), "python", "app.py", "8000", port=8000, **settings)
    assert send(web.url, call("prices.prepare()")).status == 200
    yield web, find_service(web.url, repo)


def answers(outcome):
    return [json.loads(each.text) for each in outcome.answers]


def test_mariadb_is_copied_too(tmp_path):
    code = """
        import pymysql

        def run(text):
            login = dict(host="db", user="app", password="devpass", database="app")
            with pymysql.connect(**login, autocommit=True) as db, db.cursor() as cursor:
                cursor.execute(text)
                return cursor.lastrowid

        prepare = lambda: run("create table orders (id int auto_increment primary key)")
        order = lambda: run("insert into orders values ()")
        """
    with podman() as engine:
        engine.mariadb("db")
        with shop_with(engine, tmp_path, code, "") as (web, service):
            assert send(web.url, ORDER).content() == "1"
            with with_copies(service, ORDER) as snapshot, snapshot.start(runtime=False) as replica:
                assert [replica.send(ORDER).content() for _ in "12"] == ["2", "3"]
            assert send(web.url, ORDER).content() == "2"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with podman() as engine:
        engine.postgres("db")
        engine.redis("cache")
        engine.run("pooler", engine.python(), "sleep", "3600")
        url = "postgresql://app:devpass@db/app"
        with shop_with(engine, tmp_path_factory.mktemp("shop"), STORES, url) as running:
            yield engine, *running


def test_siblings_are_copied_and_served_from_their_own_images(shop, monkeypatch):
    engine, web, service = shop
    monkeypatch.setattr(postgres.client, "programs", None)
    monkeypatch.setattr(redis, "PROGRAMS", ("/usr/local/bin/redis-server",))
    before, first = engine.containers(), literal_eval(send(web.url, ORDER).content())[0]
    following = [repr((first + step,) * 2) for step in (1, 2)]
    with with_copies(service, ORDER) as snapshot:
        stores = [source.stores[0] for source in snapshot.origin.copies.sources]
        assert {each.address for each in stores} == {"db:5432", "cache:6379"}
        assert not any(map(why_elsewhere, stores))
        with ForkServer.start(snapshot, [ORDER]) as server:
            for _ in range(2):
                outcome = server.run(Trial([ORDER, ORDER]))
                assert answers(outcome) == following
            assert {each.kind for each in outcome.writes} == {"PostgreSQL", "Redis"}
            assert len(engine.containers(f"label={LABEL}")) == 3

        def why(host):
            return why_elsewhere(snapshot.origin.site.located(Store("PostgreSQL", host, 5432, "a")))

        assert "the container pooler listens there" in why("pooler")
        assert why("10.89.7.7") == "it is on another host"
    assert send(web.url, ORDER).content() == following[0]
    assert engine.containers() == before


def test_an_exec_that_hangs_is_given_up_on_and_an_idle_one_is_not(shop):
    service, store = shop[2], Store("PostgreSQL", "db", 5432, "app")
    with taken(service) as idle:
        before = execs_under(os.getpid())
        with taken(service) as hung:
            (client,) = execs_under(os.getpid()) - before
            client.suspend()
            with pytest.raises(ReplicaError, match="container web: it has stopped answering"):
                hung.origin.site.located(store)
        assert not why_elsewhere(idle.origin.site.located(store))


def test_a_container_is_removed_though_the_engine_fails_to_list_it_at_first(shop, tmp_path):
    engine, asked = shop[0], tmp_path / "asked"
    (flaky := tmp_path / "flaky").write_text(
        f"""#!/bin/sh
        echo >> {asked}
        [ "$(wc -l < {asked})" -gt 3 ] || exit 125
        exec podman "$@"
        """
    )
    flaky.chmod(0o755)
    with labelled(Engine(str(flaky))) as run:
        label = run[run.index("--label") + 1]
        engine("create", "--label", label, "--network=none", engine.python(), "python")
    assert engine.containers(f"label={label}") == []


def test_a_killed_debugger_leaves_no_container_volume_process_or_file(shop):
    engine, web, service = shop

    def state():
        agents = engine("top", web.name).count("_replica")
        return engine.containers(), engine.volumes(), agents

    before = state()
    argv = [*AUTODEBUGGER, "debug", f"{web.url}/eval", "--data", "prices.order()", "--yes"]
    argv += ["--expect-text", "never", "--model", "none"]
    with tempfile.TemporaryDirectory() as temp, tempfile.TemporaryFile() as log:
        env = os.environ | {"TMPDIR": temp}
        with subprocess.Popen(argv, cwd=service.repo, env=env, stdout=log, stderr=log) as debugger:
            try:
                running = (f"label={LABEL}", "status=running")
                wait_for(
                    lambda: debugger.poll() is not None or len(engine.containers(*running)) == 3
                )
                assert debugger.poll() is None, os.pread(log.fileno(), 9999, 0)
                assert state()[2] and os.listdir(temp)
            finally:
                debugger.kill()
        wait_for(lambda: state() == before and not os.listdir(temp))
