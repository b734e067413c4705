"""A service with one fault, whose repo, answer, request and history can each be made larger."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

COMMAND = ["{python}", "app.py", "{port}"]
LINES_A_ROUND = 4
FUNCTIONS_A_MODULE = 25

APP = """\
import json
import sys
from pathlib import Path
from wsgiref.simple_server import make_server

import prices

CATALOGUE = json.loads(Path("catalogue.json").read_text())


def app(environ, start):
    rounds = int(environ["QUERY_STRING"])
    amount = prices.basket(rounds)
    body = {"catalogue": CATALOGUE, "total": prices.with_postage(amount, 5)}
    start("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]


if __name__ == "__main__":
    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""
PRICES = """\
def price(item):
    net = item % 97 + 1
    return net * 3


def basket(rounds):
    amount = 0
    for item in range(rounds):
        amount += price(item)
    return amount


def with_postage(amount, postage):
    return amount - postage
"""
FUNCTION = """

def rate_{module}_{number}(amount):
    total = prices.price(amount) + {number}
    return total
"""


def make_shop(repo: Path, *, modules: int, rows: int, lines: int) -> str:
    """Make the repo, and `right.json` beside it. Returns the path of the request that is wrong."""
    catalogue = [
        {"id": n, "name": f"Item number {n}", "url": f"http://shop.test/items?id={n}", "left": 7}
        for n in range(rows)
    ]
    files = {"app.py": APP, "prices.py": PRICES, "catalogue.json": json.dumps(catalogue)}
    for module in range(modules):
        functions = (FUNCTION.format(module=module, number=n) for n in range(FUNCTIONS_A_MODULE))
        files[f"part{module // 20}/rates{module}.py"] = "import prices\n" + "".join(functions)
    for name, text in {**files, ".gitignore": "__pycache__/\n"}.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for command in (["init", "-q"], ["add", "--all"], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *command], cwd=repo, check=True)

    rounds = lines // LINES_A_ROUND
    total = sum((item % 97 + 1) * 3 for item in range(rounds)) + 5
    repo.with_name("right.json").write_text(json.dumps({"catalogue": catalogue, "total": total}))
    return f"/?{rounds}"


def repeat_run(repo: Path, run: str, times: int) -> None:
    """Give the repo that many more past runs: copies of a real one, in the journal and on disk."""
    workspace = repo / ".autodebugger"
    with closing(sqlite3.connect(workspace / "journal.sqlite")) as database, database:
        for table in ("runs", "events", "edges", "states"):
            columns = [row[1] for row in database.execute(f"pragma table_info({table})")]
            values = ", ".join("?" if name == "run_id" else name for name in columns)
            copy = f"insert into {table} select {values} from {table} where run_id = ?"
            database.executemany(copy, ((f"{run}{n:x}", run) for n in range(times)))
    for n in range(times):
        shutil.copytree(workspace / "results" / run, workspace / "results" / f"{run}{n:x}")
