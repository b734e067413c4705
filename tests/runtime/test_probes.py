"""What a probe captures, under each engine and on each Python."""

import time

import pytest

from tests.support.puppet import puppet, values
from tests.support.pythons import VERSIONS, find_python
from tests.support.servers import wait_for

ENGINES = [
    (version, engine)
    for version in VERSIONS
    for engine in ("swap", "monitoring", "settrace")
    if engine != "monitoring" or int(version[2:]) >= 12
]
PRICE = """
    def price(seats, rate=2):
        total = seats * rate
        if total > 100:
            raise ValueError("too dear")
        return total + 1
"""


@pytest.fixture(scope="module", params=ENGINES, ids="-".join)
def process(request, tmp_path_factory):
    version, engine = request.param
    repo = tmp_path_factory.mktemp("sp ace é")
    limits = {"snapshots_per_second": 1e6}
    with puppet(repo, find_python(version), engine=engine, limits=limits) as process:
        process.engine = engine
        yield process
        assert process.errors() == ""


@pytest.fixture
def live(process):
    yield process
    for path in process.workspace.probes.iterdir():
        path.unlink()


def test_a_function_probe_captures_arguments_locals_result_and_duration(live):
    name = live.module(PRICE)
    probe = live.probe(name, "price")
    assert (probe.state, probe.engine, probe.file) == ("installed", live.engine, f"{name}.py")
    assert live("m.price(3)") == 7
    [snapshot] = live.snapshots(probe)
    assert values(snapshot["captures"]["entry"]["arguments"]) == {"seats": "3", "rate": "2"}
    assert values(snapshot["captures"]["return"]["locals"]) == {"total": "6", "@return": "7"}
    assert snapshot["duration"] > 0
    assert snapshot["probe"]["location"] == {"file": f"{name}.py", "method": "price"}
    assert snapshot["stack"][0] == {"fileName": f"{name}.py", "function": "price", "lineNumber": 5}
    assert (snapshot["pid"], snapshot["language"]) == (live.process.pid, "python")


def test_an_exception_probe_captures_only_the_calls_that_raise(live):
    probe = live.probe(live.module(PRICE), "price", evaluate_at="EXCEPTION")
    live.run("m.price(1)\ntry: m.price(99)\nexcept ValueError: pass")
    [snapshot] = live.snapshots(probe)
    ended = snapshot["captures"]["return"]
    assert (ended["throwable"]["type"], ended["throwable"]["message"]) == ("ValueError", "too dear")
    assert values(ended["locals"]) == {"total": "198"}
    assert snapshot["stack"][0]["lineNumber"] == 4


def test_a_line_probe_sees_what_is_bound_before_the_line_runs(live):
    probe = live.probe(live.module(PRICE), [2, 5])
    live("m.price(3)")
    first, second = (snapshot["captures"]["lines"] for snapshot in live.snapshots(probe))
    assert first["2"]["locals"] == {}
    assert values(second["5"]["locals"]) == {"total": "6"}
    assert values(second["5"]["arguments"]) == {"seats": "3", "rate": "2"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "when"),
    [([5], "total == 6"), ("price", "seats == 3"), ("price", "total == 6 and @return == 7")],
)
def test_a_condition_picks_its_calls(live, place, when):
    probe = live.probe(live.module(PRICE), place, when=when)
    live("[m.price(n) for n in range(9)]")
    assert len(live.snapshots(probe)) == live.status(probe).hits == 1


def test_templates_and_watches_are_evaluated_and_their_failures_only_reported(live):
    fields = {"template": "{seats} cost {total}", "watch": ["total + 1", "seats.missing"]}
    probe = live.probe(live.module(PRICE), [5], **fields)
    assert live("m.price(3)") == 7
    [snapshot] = live.snapshots(probe)
    assert snapshot["message"] == "3 cost 6"
    assert values(snapshot["captures"]["lines"]["5"]["watches"]) == {"total + 1": "7"}
    assert [e["expr"] for e in snapshot["evaluationErrors"]] == ["seats.missing"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "at"), [([5], None), ("price", None), ("price", "entry"), ("price", "exit")]
)
def test_a_condition_that_raises_counts_as_false_and_is_reported(live, place, at):
    probe = live.probe(live.module(PRICE), place, when="seats == 2 or saets > 1", evaluate_at=at)
    assert live("[m.price(n) for n in (1, 2, 3)]") == [3, 5, 7]
    status = live.status(probe)
    assert (len(live.snapshots(probe)), status.hits, status.failures) == (1, 1, 2)
    assert status.state == "installed"
    assert "counts as false: `saets` has no value here." in status.detail


def test_a_datadog_log_probe_logs_where_its_condition_holds_and_captures_nothing(live):
    total = {"dsl": "total", "json": {"ref": "total"}}
    when = {"dsl": "", "json": {"eq": [{"ref": "seats"}, 3]}}
    fields = {"type": "LOG_PROBE", "when": when, "segments": [{"str": "{cost} "}, total]}
    probe = live.probe(live.module(PRICE), "price", **fields)
    live("[m.price(n) for n in range(9)]")
    [snapshot] = live.snapshots(probe)
    assert (snapshot["message"], snapshot["captures"]) == ("{cost} 6", {"return": {}})


def test_every_kind_of_function_can_be_probed(live):
    name = live.module("""
        import asyncio, contextlib, functools

        def bare(function):
            return lambda *args: function(*args)

        class Base:
            def size(self):
                return 1

        class Room(Base):
            __seats = 4
            def size(self):
                __extra = 1
                return super().size() + self.__seats + __extra
            @property
            def label(self):
                return "A"
            @staticmethod
            @functools.lru_cache(None)
            def cached(n):
                return n

        @bare
        def wrapped():
            return "wrapped"

        def outer(n):
            def inner():
                return n
            return inner

        def numbers():
            yield 1
            yield from [2, 3]
            return "spent"

        @contextlib.contextmanager
        def opened():
            yield

        async def pages():
            await asyncio.sleep(0)
            yield 1
            return

        async def fetch():
            await asyncio.sleep(0.001)
            return [page async for page in pages()][0]

        made_before, bound_before = outer(5), Room().size
    """)
    results = {
        "Room.size": "6",
        "Room.label": "A",
        "cached": "8",
        "wrapped": "wrapped",
        "outer.inner": "5",
        "numbers": "spent",
        "opened": "NoneType",
        "pages": "NoneType",
        "fetch": "1",
    }
    ids = {f: live.drop({"source_file": f"{name}.py", "methodName": f}) for f in results}
    probes = {function: live.answer(probe_id) for function, probe_id in ids.items()}
    live.run("""
        m.bound_before(), m.Room().label, m.Room.cached(8), m.wrapped(), m.made_before()
        list(m.numbers()), m.asyncio.run(m.fetch())
        with m.opened(): pass
    """)
    for function, probe in probes.items():
        [snapshot] = live.snapshots(probe)
        assert values(snapshot["captures"]["return"]["locals"])["@return"] == results[function]
        assert "throwable" not in snapshot["captures"]["return"]


def test_concurrent_calls_keep_their_own_values_also_in_threads_that_were_running(live):
    name = live.module("""
        import asyncio, time
        from concurrent.futures import ThreadPoolExecutor

        def slow(n):
            time.sleep(0.005)
            return -n

        async def waits(n):
            await asyncio.sleep(0.005 / n)
            return -n

        async def all_at_once():
            await asyncio.gather(*map(waits, range(1, 9)))

        pool = ThreadPoolExecutor(4)
        list(pool.map(slow, range(8)))
    """)
    probes = [live.probe(name, "slow"), live.probe(name, "waits")]
    live.run("list(m.pool.map(m.slow, range(1, 9))); m.asyncio.run(m.all_at_once())")
    for probe in probes:
        calls = [snapshot["captures"] for snapshot in live.snapshots(probe)]
        pairs = {
            (values(c["entry"]["arguments"])["n"], values(c["return"]["locals"])["@return"])
            for c in calls
        }
        assert pairs == {(str(n), str(-n)) for n in range(1, 9)}


def test_a_probe_waits_for_its_module_and_sees_the_very_first_call(live):
    name = live.module(PRICE + "    price(4)\n", load=False)
    probe = live.probe(name, "price")
    assert probe.state == "waiting"
    live.run(f"import {name}")
    assert len(live.snapshots(probe)) == 1
    wait_for(lambda: live.status(probe).state == "installed")


def test_deleting_the_file_restores_the_code_also_of_closures_made_meanwhile(live):
    name = live.module("""
        def outer():
            def inner():
                yield 1
                return 2
            return inner
    """)
    live.run("import sys; outer, inner = m.outer.__code__, m.outer().__code__")
    source = (live.repo / f"{name}.py").read_bytes()
    probe = live.probe(name, "inner")
    live.run("made = m.outer(); paused = made(); next(paused)")
    live.clear()
    assert live("[running(m.outer) is outer, running(made) == inner]") == [True, True]
    assert live("[list(paused), list(made()), sys.gettrace()]") == [[], [1], None]
    assert live.snapshots(probe) == []
    assert (live.repo / f"{name}.py").read_bytes() == source


def test_hits_past_the_rate_are_counted_as_drops(live):
    probe = live.probe(live.module(PRICE), [5], sampling={"snapshots_per_second": 0.001})
    live("[m.price(1) for _ in range(50)]")
    status = live.status(probe)
    assert (status.hits, status.snapshots, status.drops) == (50, 1, 49)


def test_a_probe_stops_at_its_hit_limit(live):
    probe = live.probe(live.module(PRICE), "price", hit_limit=2)
    live("[m.price(1) for _ in range(5)]")
    assert len(live.snapshots(probe)) == 2
    assert live.status(probe).state == "finished"


def test_a_line_that_cannot_be_probed_names_the_nearest_that_can(live):
    probe = live.probe(live.module(PRICE + "\n    LIMIT = 3\n"), [7])
    assert probe.state == "error"
    assert "line 5, in price" in probe.detail


def test_a_probe_expires_and_gives_the_code_back(live):
    name = live.module(PRICE)
    live.run("before = m.price.__code__")
    probe = live.probe(name, "price", expires_at=time.time() + 0.2)
    wait_for(lambda: live.status(probe).state == "expired")
    assert live("m.price(1) and running(m.price) is before")
    assert live.snapshots(probe) == []


def test_capture_runs_none_of_the_users_code_and_shows_no_secret(live):
    name = live.module("""
        sprung = []

        class Lazy:
            def __repr__(self): sprung.append("repr")
            def __eq__(self, other): sprung.append("eq")
            def __bool__(self): sprung.append("bool")
            def __getattr__(self, name): sprung.append(name)
            __class__ = property(lambda self: sprung.append("class"))

        lazy = Lazy()

        def login(user, db_password):
            return user
    """)
    probe = live.probe(name, "login", when="user == 1", template="{user}", watch="user.name")
    live.run("m.login(m.lazy, 'hunter2-hunter2'); m.login(1, 'hunter2-hunter2')")
    snapshots = live.snapshots(probe)
    assert snapshots
    assert "hunter2" not in str(snapshots)
    assert live("m.sprung") == []
