"""What a replica's own copy of PostgreSQL and Redis costs, as ratios from one run.

    uv run python -m benchmarks.data_copies.run [--small] [--results FILE]

A session debugs app.py with no flag about data. With --results, each case is saved as it ends, and
the same command goes on after the last one saved.
"""

import argparse
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import redis

from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.replica.trials import Trial
from autodebugger.session.run import User
from tests.support.outside import need_server, running
from tests.support.postgres import new_database, sql
from tests.support.repos import make_repo, make_session
from tests.support.servers import free_port, listening, serve

SERVER = ["{python}", "-m", "gunicorn", "app:application", "-b", "127.0.0.1:{port}"]
SERVER += ["--no-control-socket"]
SCENARIO = Scenario(Request("POST", "/settle"), Expectation(200, '{"balance": 100}'))
FEW = 5_000
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"


def statements(rows: int, key: str) -> list[str]:
    return [
        f"CREATE TABLE shop_account (id {key} PRIMARY KEY, balance int)",
        f"CREATE TABLE shop_sale (id {key} PRIMARY KEY, account_id int, cents int)",
        f"{COUNTING.format(100)} INSERT INTO shop_account (balance) SELECT 0 FROM n",
        f"{COUNTING.format(rows)} INSERT INTO shop_sale (account_id, cents)"
        " SELECT 1 + i % 100, 1 FROM n",
        "ANALYZE",
    ]


@contextmanager
def data(repo: Path, kind: str, rows: int) -> Iterator[dict[str, str]]:
    """The service's variables. Redis has a key for every 20 rows."""
    if kind == "sqlite":
        with closing(sqlite3.connect(repo / "shop.sqlite3")) as database:
            database.executescript(";".join(statements(rows, "integer")))
        yield {}
        return
    link = "ALTER TABLE shop_sale ADD FOREIGN KEY (account_id) REFERENCES shop_account"
    url, port = new_database(*statements(rows, "serial"), link), free_port()
    argv = [need_server("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with running(argv, lambda: listening(port)), redis.Redis("127.0.0.1", port) as cache:
        for start in range(0, rows // 20, 250):
            cache.mset({f"sale:{number}": 1 for number in range(start, start + 250)})
        yield {"DATABASE_URL": url, "REDIS_URL": f"redis://127.0.0.1:{port}/0"}
        # The live service got the request once, and no trial reached its data.
        assert sql(url, "SELECT min(balance) FROM shop_account") == [(-100,)]


def measure(kind: str, rows: int, trials: int) -> dict[str, float]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        source = Path(__file__).with_name("app.py").read_text()
        repo = make_repo(folder, {"app.py": source, ".gitignore": "*.sqlite3\n"})
        env = cleanup.enter_context(data(repo, kind, rows))
        live = cleanup.enter_context(serve(repo, SERVER, env=env))
        session = make_session(repo, url=live.url, scenario=SCENARIO, user=User(yes=True))
        cleanup.enter_context(session)

        began = time.perf_counter()
        session.localizer.record_live()
        baseline = session.replicas.reproduce()
        assert baseline.confirmed, baseline.detail
        result = {"first_replica": time.perf_counter() - began}

        pool = session.localizer.pool()
        assert not pool.cold, pool.cold
        began = time.perf_counter()
        outcomes = pool.run_all(Trial(pool.failing, seconds=10) for _ in range(trials))
        result["trials_a_second"] = trials / (time.perf_counter() - began)
        assert {each.answers[-1].text for each in outcomes} == {'{"balance": -100}'}

        if kind != "sqlite":
            assert {len(each.writes) for each in outcomes} == {3}
            copies = session.replicas.snapshot().origin.copies
            result["left_out"] = sum(each.total - each.copied for each in copies.left_out)
            with copies.instances() as copy:
                result["reset"] = statistics.median(reset_seconds(copy) for _ in range(trials))
        return result


def reset_seconds(copy) -> float:
    changes = {
        "PostgreSQL": "UPDATE shop_sale SET cents = 2 WHERE id = 7;"
        " INSERT INTO shop_sale (account_id, cents) VALUES (1, 0)",
        "Redis": "SET sale:7 2",
    }
    copy.begin()
    for store in copy.stores:
        copy.query(changes[store.kind], store)
    began = time.perf_counter()
    writes = copy.reset()
    seconds = time.perf_counter() - began
    assert len(writes) == 3, writes
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="a fiftieth of the rows, to try it")
    parser.add_argument("--results", type=Path, metavar="FILE")
    options = parser.parse_args()
    many, most, trials = (20_000, 200_000, 40) if options.small else (10**6, 10**7, 300)
    saved = options.results and options.results.exists()
    results = json.loads(options.results.read_text()) if saved else {}
    cases = [("sqlite", FEW), ("postgresql", FEW), ("postgresql", many), ("postgresql", most)]
    names = [f"{kind}, {rows:,} rows, {trials} trials" for kind, rows in cases]
    for name, case in zip(names, cases, strict=True):
        if name not in results:
            results[name] = measure(*case, trials)
            if options.results:
                options.results.write_text(json.dumps(results, indent=1))
        print(name, {key: round(value, 4) for key, value in results[name].items()}, flush=True)
    sqlite, few, large, largest = (results[name] for name in names)
    assert large["left_out"] == 0, "the reset has to be measured on a whole copy"
    speed = few["trials_a_second"] / sqlite["trials_a_second"]
    reset = large["reset"] / few["reset"]
    first = largest["first_replica"] / few["first_replica"]
    print(f"Trials a second, against SQLite: {speed:.2f} times (at least 0.5)")
    print(f"Reset, {many:,} rows against {FEW:,}: {reset:.2f} times (at most 2)")
    print(f"First replica, {most:,} rows against {FEW:,}: {first:.2f} times (at most 5)")
    return 0 if speed >= 0.5 and reset <= 2 and first <= 5 else 1


if __name__ == "__main__":
    sys.exit(main())
