import socket
import textwrap
from contextlib import suppress
from dataclasses import replace

import pytest

from autodebugger.journal.facts import Progress, Reproduction
from autodebugger.journal.log import facts, latest
from autodebugger.problem.exchange import Expectation, Response, Scenario
from autodebugger.replica import gaps, landlock
from autodebugger.session.run import User
from autodebugger.support.errors import ReplicaError
from autodebugger.target.client import send
from tests.support.postgres import new_database, sql
from tests.support.shop import FILES, SCENARIO, STOCK, averaging, debugging, get, make_shop
from tests.support.verdicts import judge

pytestmark = pytest.mark.slow


def test_the_symptom_is_confirmed_and_journalled_once(tmp_path):
    with debugging(make_shop(tmp_path / "shop")) as session:
        baseline = session.replicas.reproduce(session.live.send(SCENARIO.repro))
        assert session.replicas.reproduce() is baseline
    assert [response.content() for response in baseline.passing] == [{"average": 3.5}]
    ((_, fact),) = facts(session.run.journal.events, Reproduction)
    assert fact.status == "confirmed"
    assert "500 from ZeroDivisionError, as the live service does" in fact.detail


def test_the_data_is_copied_before_our_first_live_request(tmp_path):
    with debugging(make_shop(tmp_path / "shop"), Scenario(STOCK[0])) as session:
        session.live.send(STOCK[0])
        with session.replicas.snapshot().start(runtime=False) as replica:
            assert replica.send(get("/")).content() == {"items": 0}


@pytest.mark.parametrize(
    ("earlier", "setup", "with_data"), [(STOCK, STOCK, False), (STOCK, [get("/")], True)]
)
def test_the_start_that_shows_the_symptom_is_kept(tmp_path, earlier, setup, with_data):
    # Setting up twice makes four items, and setting up too little makes none.
    app = textwrap.dedent(FILES["app.py"]).replace("[0][0]}", "[0][0] == 2 and 'wrong'}")
    scenario = Scenario(get("/"), Expectation(200, '{"items": false}'), tuple(setup))
    with debugging(make_shop(tmp_path / "shop", {"app.py": app}), scenario) as session:
        for request in earlier:
            send(session.url, request)
        baseline = session.replicas.reproduce(session.live.send(scenario.repro))
    assert baseline.confirmed
    assert bool(baseline.snapshot.contents.data) == with_data


@pytest.mark.parametrize(
    ("live", "exception", "detail"),
    [
        (Response(404), "", "but the live service answers 404"),
        (Response(500), "builtins.KeyError", "raises ZeroDivisionError, but the live service"),
    ],
)
def test_another_symptom_than_the_live_one_confirms_nothing(tmp_path, live, exception, detail):
    repo = make_shop(tmp_path / "shop")
    with debugging(repo) as session:
        assert detail in session.replicas.reproduce(live, exception).detail
        verdict = judge(session, averaging(repo))
        assert judge(session, averaging(repo, "return (")).outcome == "rejected"
    assert latest(session.run.journal.events, Reproduction).status == "failed"
    assert verdict.outcome == "proposed"
    assert "could not be replayed" in verdict.reason


def test_a_crash_that_confinement_caused_is_not_the_bug_until_the_service_is_lent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as cache:
        host, port = cache.getsockname()
        calling = f"import socket; socket.create_connection({(host, port)}).close(); return"
        prices = textwrap.dedent(FILES["prices.py"]).replace("return", calling)
        repo = make_shop(tmp_path / "shop", {"prices.py": prices})
        scenario = replace(SCENARIO, setup=())
        with debugging(repo, scenario) as session:
            confined = session.replicas.reproduce(Response(500))
        with debugging(repo, scenario, user=User(replica_allow=(f"{host}:{port}",))) as session:
            allowed = session.replicas.reproduce(Response(500))
    assert (confined.confirmed, allowed.confirmed) == (False, True)
    assert f"connect to `{host}:{port}`, and the sandbox refused. Allow a" in confined.detail


@pytest.mark.skipif(bool(gaps()), reason="this system cannot confine a replica in full")
@pytest.mark.parametrize("given", ["nothing", "live", "scratch"])
def test_a_replica_places_no_order_in_the_live_database(tmp_path, given):
    urls = {name: new_database("create table orders (n int)") for name in ("live", "scratch")}
    prices = f"""
        import os, psycopg

        def average(prices):
            with psycopg.connect(os.environ.get("ORDERS", {urls["live"]!r})) as database:
                database.execute("insert into orders values (1)")
            return 1 / len(prices)
    """
    user = User(
        replica_allow=(urls["live"].partition("@")[2].partition("/")[0],),
        replica_env=(("ORDERS", urls[given]),) if given in urls else (),
    )
    repo = make_shop(tmp_path / "shop", {"prices.py": prices})
    scenario = Scenario(SCENARIO.repro, SCENARIO.expect)
    with debugging(repo, scenario, user=user) as session, suppress(ReplicaError):
        session.replicas.reproduce(session.live.send(SCENARIO.repro))
    fact = latest(session.run.journal.events, Reproduction)
    orders = [sql(url, "select count(*) from orders")[0][0] for url in urls.values()]
    if given == "scratch":
        assert (fact.status, orders) == ("confirmed", [1, 0])  # Replicas get a copy of it.
    else:
        assert orders == [1, 0]
        assert urls["live"].rpartition("/")[2] in fact.detail
        assert "Make a scratch database" in fact.detail


@pytest.mark.parametrize("agrees", [True, False])
@pytest.mark.usefixtures("no_regression_test")
def test_where_the_kernel_cannot_confine_the_user_is_told_and_asked(tmp_path, monkeypatch, agrees):
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    asked = []
    user = User(confirm=lambda question: asked.append(question) or agrees)
    repo = make_shop(tmp_path / "shop")
    with debugging(repo, user=user) as session:
        verdict = judge(session, averaging(repo))
    assert len(asked) == 1
    assert "not C extensions" in latest(session.run.journal.events, Progress).text
    assert verdict.outcome == ("fixed" if agrees else "proposed")


def test_yes_alone_starts_no_unconfined_replica(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    with debugging(make_shop(tmp_path / "shop"), user=User(yes=True)) as session:
        assert session.live.send(SCENARIO.repro).status == 500
        with pytest.raises(ReplicaError, match="--replica-unconfined"):
            session.replicas.reproduce()
    assert latest(session.run.journal.events, Reproduction).status == "skipped"


def test_a_real_crash_that_fails_to_report_itself_is_still_the_bug(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tracker:
        reports = f"import socket; socket.socket().connect_ex({tracker.getsockname()})"
        prices = f"def average(prices):\n    try: {reports}\n    finally: return 1 / len(prices)\n"
        with debugging(make_shop(tmp_path / "shop", {"prices.py": prices})) as session:
            baseline = session.replicas.reproduce(Response(500))
    assert baseline.start.repro.refusal
    assert baseline.confirmed


def test_an_answer_that_is_right_already_confirms_nothing(tmp_path):
    scenario = Scenario(get("/"), Expectation(text="items"))
    with debugging(make_shop(tmp_path / "shop"), scenario) as session:
        session.live.send(scenario.repro)
        assert "which is not the symptom" in session.replicas.reproduce().detail


def test_the_replica_is_compared_with_the_live_answer_whoever_asked_for_it(tmp_path):
    with debugging(make_shop(tmp_path / "shop")) as session:
        assert "no live answer is at hand" in session.replicas.reproduce().detail
        send(session.url, get("/add?shelf=bare&price=1"))
        session.live.send(SCENARIO.repro)
        assert "but the live service answers 200" in session.replicas.reproduce().detail


def test_code_that_is_loaded_from_the_real_repo_is_noticed(tmp_path):
    repo = tmp_path / "shop"
    by_path = f"import runpy, types; code = runpy.run_path({str(repo / 'prices.py')!r})"
    loads = f"{by_path}; prices = types.SimpleNamespace(**code)"
    make_shop(repo, {"app.py": FILES["app.py"].replace("import prices", loads)})
    with debugging(repo) as session:
        baseline = session.replicas.reproduce()
    assert not baseline.confirmed
    assert "ran prices.py from the real repo" in baseline.detail
