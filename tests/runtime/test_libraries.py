"""Real libraries that ship, compile, decompile or recompile functions, with rewritten code."""

import subprocess

import pytest

from autodebugger.codebase.text import Edit
from autodebugger.problem.recording import Recording
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.target.attach import detach
from tests.support.puppet import puppet, values
from tests.support.pythons import VERSIONS, find_python
from tests.support.repos import make_repo
from tests.support.servers import wait_for
from tests.support.shop import get, snapshot_of

TOOLS = """
    import gc, types
    from _autodebugger_runtime import agent
    from _autodebugger_runtime.rewrite import heap
    from _autodebugger_runtime.recording import live_recorder as recorder
    from _autodebugger_runtime.rewrite import source_match as sources

    def armed(module):
        order = {"id": "test", "files": [module.__name__ + ".py"]}
        return recorder.LiveRecorder(agent._agent.config, order)

    def recorded(taker, function):
        return taker.wsgi(lambda environ, start_response: [function()], {}, None)[0]

    def is_rewritten(function):
        return any("autodebugger" in name for name in heap.code_of(function).co_names)

    def is_masked():
        return type(vars(types.FunctionType)["__code__"]) is not types.GetSetDescriptorType
"""
SHIPPED = """
    import pickle, subprocess, sys
    import {pickler}

    def main():
        factor = 3
        def inner(x):
            return sum(n * factor for n in range(x))
        shipped = {pickler}.dumps([inner, lambda x: x + factor, lambda x: -x], **{options})
        worker = "import pickle, sys; print([f(4) for f in pickle.load(sys.stdin.buffer)])"
        done = subprocess.run([sys.executable, "-I", "-c", worker], input=shipped, stdout=-1)
        return done.stdout.decode().strip()
"""
JOBLIB = """
    from joblib import Parallel, delayed
    from joblib.externals.loky import get_reusable_executor

    def main():
        factor = 2
        def inner(x):
            return x * factor
        return Parallel(n_jobs=2)(delayed(inner)(n) for n in range(3))

    def stop():
        get_reusable_executor(reuse=True).shutdown()
"""
NUMBA = """
    import numba

    @numba.njit
    def inner(x):
        return x * 2

    def main():
        return [inner(4), numba.njit(lambda x: x + 1)(4)]
"""
PONY = """
    from pony.orm import *

    db = Database("sqlite", ":memory:")

    class Item(db.Entity):
        price = Required(int)

        def inner(self, x):
            return self.price > x

    db.generate_mapping(create_tables=True)
    with db_session:
        Item(price=5), Item(price=10), Item(price=20)

    @db_session
    def main():
        least = 5
        kept = (i.price for i in Item if i.inner(least))
        by_lambda = Item.select(lambda i: i.price > least).count()
        return [sorted(select(kept)), max(i.price for i in Item if i.price < 20), by_lambda]
"""
SQLALCHEMY = """
    from sqlalchemy import create_engine, lambda_stmt, literal_column, select

    def inner(x):
        statement = lambda_stmt(lambda: select(literal_column("1") + x))
        with create_engine("sqlite://").connect() as connection:
            return connection.scalar(statement)

    def main():
        return [inner(1), inner(5)]
"""
READERS = {
    "cloudpickle": (SHIPPED.format(pickler="cloudpickle", options={}), "[18, 7, -4]"),
    "dill": (SHIPPED.format(pickler="dill", options={"recurse": True}), "[18, 7, -4]"),
    "joblib": (JOBLIB, [0, 2, 4]),
    "numba": (NUMBA, [8, 5]),
    "pony": (PONY, [[10, 20], 10, 2]),
    "sqlalchemy": (SQLALCHEMY, [2, 6]),
}
CHECKED = """
    {head}
    def triple(n: int) -> int:
        result: int = n * 3
        return result

    def main():
        try:
            return [triple(2), triple("x")]
        except Exception as error:
            return type(error).__name__
"""
CHECKERS = {
    "typechecked": ("", "from typeguard import typechecked\n    @typechecked", "TypeCheckError"),
    "typeguard-hook": (
        "import typeguard; typeguard.install_import_hook([{!r}])",
        "import os\n",
        "TypeCheckError",
    ),
    "beartype-hook": (
        "import beartype.claw; beartype.claw.beartype_package({!r})",
        "import os\n",
        "BeartypeCallHintParamViolation",
    ),
}


@pytest.fixture
def live(tmp_path):
    """A process of its own, since each library keeps what it has compiled."""
    with puppet(tmp_path) as process:
        process.run(TOOLS)
        yield process


@pytest.fixture(scope="module", params=VERSIONS)
def bare(request, tmp_path_factory):
    with puppet(tmp_path_factory.mktemp("bare"), find_python(request.param)) as process:
        process.run(TOOLS)
        yield process


def closed(live):
    return Recording.read(live("taker.close()")["tape"])


def stored(recording):
    return {
        (site.function, site.name, recording.values[recording.value[event]].text)
        for event in recording.request
        if (site := recording.site_of(event)).kind in ("store", "param", "name")
    }


@pytest.mark.slow
@pytest.mark.parametrize("library", READERS)
def test_a_library_that_reads_code_works_while_it_is_probed_and_recorded(live, library):
    source, answer = READERS[library]
    name = live.module(source)
    for function in ("inner", "main"):
        probe = live.drop({"source_file": f"{name}.py", "methodName": function, "when": "1 == 2"})
        assert live.answer(probe).state == "installed"
    live.run("taker = armed(m)")
    assert live("[recorded(taker, m.main), m.main()]") == [answer, answer]
    assert stored(closed(live))
    assert live("m.main()") == answer
    live.clear()
    assert live("m.main()") == answer
    live.run("getattr(m, 'stop', list)()")
    assert set(live("[*map(is_rewritten, heap.functions_in([m.__file__])[m.__file__])]")) == {False}


def test_a_lambda_statement_that_was_cached_while_recorded_works_after_detach(live):
    name = live.module(SQLALCHEMY)
    assert live.probe(name, "inner").state == "installed"
    live.run("taker = armed(m)")
    assert live("[recorded(taker, m.main), is_rewritten(m.inner)]") == [[2, 6], True]
    closed(live)
    assert detach(live.workspace, [live.process.pid]) == [live.process.pid]
    assert live("[m.main(), m.inner(9)]") == [[2, 6], 10]
    assert set(live("[*map(is_rewritten, heap.functions_in([m.__file__])[m.__file__])]")) == {False}


def test_a_file_that_would_stop_the_service_for_long_is_never_compiled_in_it(live):
    name = live.module("def main():\n    return 1\n" + "#" * 2**20)
    live.run("sizes, plain = [], sources._compile")
    live.run("sources._compile = lambda text, flags: sizes.append(1) or plain(text, flags)")
    assert not live("sources.loaded_files()[m.__file__]['stale']")
    assert "larger than 1 MB" in live.probe(name, [2]).detail
    assert live("sizes") == []


@pytest.mark.slow
@pytest.mark.parametrize("witnessed", [True, False], ids=["run", "attach"])
@pytest.mark.parametrize("checker", CHECKERS)
def test_recompiled_functions_are_probed_and_recorded_with_their_checks(live, checker, witnessed):
    hook, head, error = CHECKERS[checker]
    name = live.module(CHECKED.format(head=head), load=False)
    live.run(f"{hook.format(name)}\nimport {name} as m")
    live.run("" if witnessed else "sources.import_hook.imported.clear()")
    assert not live("sources.loaded_files()[m.__file__]['stale']")
    probe = live.probe(name, [5])
    assert (probe.state, probe.engine) == ("installed", "swap")
    live.run("taker = armed(m)")
    assert live("taker.report['left_out']") == {}
    assert live("[recorded(taker, m.main), m.main()]") == [error, error]
    seen = stored(closed(live))
    assert ("triple", "result", "6") in seen
    assert {name for function, name, _ in seen if function == "triple"} <= {"n", "result", "int"}
    assert values(live.snapshots(probe)[0]["captures"]["lines"]["5"]["locals"]) == {"result": "6"}
    live.clear()
    assert live("m.main()") == error
    path = live.repo / f"{name}.py"
    path.write_text(path.read_text().replace("n * 3", "n * 4"))
    assert live("sources.loaded_files()[m.__file__]['stale']")


def test_a_probe_set_before_the_import_reaches_a_typechecked_function(live):
    name = live.module(CHECKED.format(head=CHECKERS["typechecked"][1]), load=False)
    probe = live.probe(name, [5])
    live.run(f"import {name} as m")
    wait_for(lambda: live("m.triple(1)") and live.snapshots(probe))


def test_shipped_code_runs_where_there_is_no_runtime(bare):
    bare.module("def main():\n    return lambda: [n for n in (n * 2 for n in (1, 2))]\n")
    bare.run("import marshal; taker = armed(m); made = recorded(taker, m.main)")
    assert bare("is_rewritten(m.main) and is_rewritten(made)")
    shipped = bare("marshal.dumps((m.main.__code__, made.__code__)).hex()")
    bare.run("taker.close()")
    worker = (
        f"import marshal, types; a, b = marshal.loads(bytes.fromhex({shipped!r}));"
        "print(types.FunctionType(a, globals())()(), types.FunctionType(b, globals())())"
    )
    command = [bare("__import__('sys').executable"), "-I", "-c", worker]
    assert subprocess.check_output(command, text=True) == "[2, 4] [2, 4]\n"


def test_a_generator_over_a_librarys_iterator_keeps_its_bytecode_and_others_report(bare):
    bare.module("""
        class Table:
            def __iter__(self):
                return Rows()
        class Rows:
            def __next__(self):
                raise StopIteration
        def main():
            query = (row.price for row in Table() if row.price > 1)
            return [query.gi_code.co_code.hex(), sum(n for n in [7])]
    """)
    before = bare("m.main()")
    bare.run("taker = armed(m)")
    assert bare("recorded(taker, m.main)") == before
    assert ("main", "n", "7") in stored(closed(bare))


def test_a_function_still_finds_itself_on_the_stack(bare):
    bare.module("import sys\ndef main():\n    return sys._getframe().f_code is main.__code__\n")
    bare.run("taker = armed(m)")
    assert bare("[recorded(taker, m.main), m.main(), bool(taker.close())]") == [True] * 3


def test_nothing_rewritten_stays_behind(bare):
    bare.module("""
        KEPT = []
        def main():
            KEPT.extend([lambda x=1: x, lambda x=1: x, lambda x=1: -x])
        def later():
            yield
            def closure():
                return 2
            KEPT.append(closure)
    """)
    bare.run("taker = armed(m); recorded(taker, m.main); running = m.later(); next(running)")
    assert bare("is_masked() and all(map(is_rewritten, m.KEPT))")
    bare.run("taker.close(); del taker; list(running); del running; made = None; gc.collect()")
    wait_for(lambda: not bare("is_masked()"))
    assert bare("[[f(), is_rewritten(f)] for f in m.KEPT]") == [[n, False] for n in (1, 1, -1, 2)]
    bare.run("sources.import_hook.imported.clear()")
    assert not bare("sources.loaded_files()[m.__file__]['stale']")


WEB = """
    {hook}
    from flask import Flask
    import calc

    app = Flask(__name__)
    app.get("/")(lambda: [calc.main()])
"""


@pytest.mark.slow
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_trial_keeps_the_checks_of_a_function_that_it_edits_or_records(tmp_path, checker):
    hook, head, error = CHECKERS[checker]
    files = {"app.py": WEB.format(hook=hook.format("calc")), "calc.py": CHECKED.format(head=head)}
    ask, command = [get("/")], ["{python}", "-m", "flask", "run", "--port", "{port}"]
    with (
        snapshot_of(make_repo(tmp_path / "web", files), command) as snapshot,
        ForkServer.start(snapshot, ask) as server,
    ):
        start = (snapshot.tree / "calc.py").read_text().index("n * 3")
        edited = server.run(Trial(ask, [Edit("calc.py", start, start, "1 // 0 + ")]))
        ran = server.run(Trial(ask, fresh=True, cover="")).ran
        recorded = server.run(Trial(ask, fresh=True, record={n: [*ran[n]] for n in ran}))
    assert edited.answers[0].content() == ["ZeroDivisionError"]
    assert recorded.answers[0].content() == [error]
    assert ("triple", "result", "6") in stored(recorded.recording)
