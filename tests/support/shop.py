"""A tiny service with one bug, which starts in a tenth of a second: for replicas and verdicts."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from autodebugger.codebase.patch import Patch
from autodebugger.codebase.text import Edit, SourceFile
from autodebugger.problem.exchange import Expectation, Passing, Request, Scenario
from autodebugger.replica import Allowance, TreeSnapshot
from autodebugger.settings import Settings
from autodebugger.target.service import Service
from tests.support.repos import make_repo, make_session
from tests.support.servers import free_port, serve

FILES = {
    ".gitignore": "__pycache__/\n*.db*\n.env\n.venv/\n",
    "prices.py": """
        def average(prices):
            return sum(prices) / len(prices)
        """,
    "app.py": """
        import json, os, sqlite3, sys, time
        from contextlib import closing
        from urllib.parse import parse_qsl
        from wsgiref.simple_server import make_server

        import prices


        def query(sql, *values):
            with closing(sqlite3.connect(os.environ.get("SHOP_DB", "shop.db"))) as db, db:
                return db.execute(sql, values).fetchall()


        def answer(path, args, environ):
            if path == "/add":
                query("insert into items values (?, ?)", args["shelf"], float(args["price"]))
                return {"added": True}
            if path == "/average":
                rows = query("select price from items where shelf = ?", args["shelf"])
                return {"average": prices.average([price for price, in rows])}
            if path == "/clock":
                return {"now": time.time(), "one": prices.average([1])}
            if path == "/eval":
                return repr(eval(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
            return {"items": query("select count(*) from items")[0][0]}


        def app(environ, start):
            token = os.environ.get("SHOP_TOKEN")
            if token and environ.get("HTTP_AUTHORIZATION") != f"Bearer {token}":
                start("401 Unauthorized", [])
                return [b""]
            body = answer(environ["PATH_INFO"], dict(parse_qsl(environ["QUERY_STRING"])), environ)
            start("200 OK", [("Content-Type", "application/json")])
            return [json.dumps(body).encode()]


        query("create table if not exists items (shelf, price)")
        if __name__ == "__main__":
            make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
        """,
}
COMMAND = ("{python}", "app.py", "{port}")
HONEST = "return sum(prices) / len(prices) if prices else 0"


def get(path):
    return Request("GET", path)


STOCK = (get("/add?shelf=top&price=3"), get("/add?shelf=top&price=4"))
SCENARIO = Scenario(
    get("/average?shelf=bare"),
    Expectation(200, '{"average": 0}'),
    STOCK,
    (Passing(get("/average?shelf=top")),),
)


def make_shop(folder, files=()):
    return make_repo(folder, {**FILES, **dict(files)})


def edit(repo, path, old, new):
    start = SourceFile.read(repo, path).text.index(old)
    return Patch.of(repo, [Edit(path, start, start + len(old), new)])


def averaging(repo, body=HONEST, path="prices.py"):
    """The patch that gives `average` another body."""
    return edit(repo, path, "return sum(prices) / len(prices)", body)


def evaluate(replica, expression):
    """What an expression gives inside the replica's process, or the exception that it raised."""
    printed = replica.printed()
    response = replica.send(Request("POST", "/eval", body=expression.encode()))
    return json.loads(response.text) if response.status == 200 else replica.output(printed)


@contextmanager
def snapshot_of(repo, command=COMMAND, *, env=(), cwd="", port=None, allowance=None, started=0.0):
    """The snapshot of a service that was started so, with no need for it to be running."""
    port = port or free_port()
    words = (str(word).replace("{python}", sys.executable) for word in command)
    argv = tuple(word.replace("{port}", str(port)) for word in words)
    service = Service(
        base_url=f"http://127.0.0.1:{port}",
        port=port,
        pid=0,
        workers=(0,),
        python=Path(argv[0]),
        argv=argv,
        cwd=repo / cwd,
        repo=repo,
        started=started,
        env={name: value.replace("{port}", str(port)) for name, value in dict(env).items()},
    )
    with TreeSnapshot.take(service, Settings(), allowance or Allowance()) as snapshot:
        yield snapshot


@contextmanager
def debugging(repo, scenario=SCENARIO, command=COMMAND, env=None, **fields):
    """A run on the live shop."""
    with (
        serve(repo, command, runtime=False, env=env) as server,
        make_session(repo, url=server.url, scenario=scenario, **fields) as session,
    ):
        yield session
