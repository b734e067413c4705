"""Code that cannot be swapped is traced, and other tracers are left in peace."""

import sys

import pytest

from tests.support.puppet import puppet, values
from tests.support.pythons import VERSIONS, find_python
from tests.support.servers import wait_for

DOUBLE = "def double(n):\n    twice = n * 2\n    return twice\n"
TRACER = """
    import sys
    lines = []
    def tracer(frame, event, arg):
        if event == "line" and frame.f_code.co_name == "double":
            lines.append(frame.f_lineno)
        return tracer
    sys.settrace(tracer)
"""


@pytest.fixture(params=VERSIONS)
def live(request, tmp_path):
    with puppet(tmp_path, find_python(request.param)) as process:
        process.fallback = "monitoring" if int(request.param[2:]) >= 12 else "settrace"
        yield process
        assert process.errors() == ""


@pytest.mark.slow
def test_code_whose_source_has_changed_or_is_missing_is_traced_as_it_was_loaded(live):
    changed = live.module(DOUBLE)
    (live.repo / f"{changed}.py").write_text("# Edited.\n" + DOUBLE.replace("2", "3"))
    compiled = live.module(DOUBLE, load=False)
    live.run(f"""
        import os, py_compile
        py_compile.compile("{compiled}.py", "{compiled}.pyc")
        os.unlink("{compiled}.py")
    """)
    live.run(f"import {changed}, {compiled}")
    for name, why in ((changed, "changed on disk"), (compiled, "cannot be read")):
        line, function = live.probe(name, [3]), live.probe(name, "double")
        assert why in line.detail
        if live.fallback == "settrace":
            assert (line.state, function.state) == ("error", "error")
            assert "you must ask for it" in line.detail
            assert live(f"[{name}.double(4), __import__('sys').gettrace() is None]") == [8, True]
            line, function = (live.probe(name, at, engine="settrace") for at in ([3], "double"))
        assert (line.engine, line.state, function.engine) == (
            live.fallback,
            "installed",
            line.engine,
        )
        assert live(f"{name}.double(4)") == 8
        [snapshot] = live.snapshots(line)
        assert values(snapshot["captures"]["lines"]["3"]["locals"]) == {"twice": "8"}
        assert len(live.snapshots(function)) == 1
        live.clear()


@pytest.mark.parametrize("version", VERSIONS)
def test_no_engine_is_chosen_that_would_change_what_locals_gave_out(tmp_path, version):
    source = "def names(a):\n    given = locals()\n    b = 1\n    return sorted(given)\n"
    with puppet(tmp_path, find_python(version)) as live:
        name = live.module(source)
        (live.repo / f"{name}.py").write_text("# Edited.\n" + source.replace("1", "2"))
        probe = live.probe(name, [4])
        assert probe.state == ("installed" if int(version[2:]) >= 13 else "error")
        assert live("m.names(1)") == ["a"]


def test_a_traced_probe_reaches_a_loop_that_is_already_running(live):
    name = live.module("""
        import threading, time

        def work():
            while True:
                started.set()
                time.sleep(0.01)

        started = threading.Event()
        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """)
    probe = live.probe(name, [6], engine=live.fallback)
    wait_for(lambda: live.snapshots(probe))


def test_a_traced_probe_outlives_a_swap_in_its_function(live):
    name = live.module(DOUBLE)
    probes = [live.probe(name, [3], engine=live.fallback), live.probe(name, "double")]
    live("m.double(1)")
    assert [len(live.snapshots(probe)) for probe in probes] == [1, 1]


def test_another_tracer_keeps_its_place_and_sees_its_lines(live):
    name = live.module(DOUBLE)
    live.run(TRACER)
    probe = live.probe(name, [3])
    refused = live.probe(name, [2], engine="settrace")
    assert (refused.state, "Another tracer" in refused.detail) == ("error", True)
    assert live("[m.double(2), sorted(set(lines)), sys.gettrace() is tracer]") == [4, [2, 3], True]
    assert len(live.snapshots(probe)) == 1


@pytest.mark.slow
def test_coverage_measures_the_same_lines_under_a_probe(tmp_path):
    with puppet(tmp_path, sys.executable) as live:
        name = live.module(DOUBLE + "\ndef unused():\n    return 1\n", load=False)
        live.run("import coverage; cov = coverage.Coverage(data_file=None); cov.start()")
        live.run(f"import {name} as m")
        probes = [live.probe(name, place) for place in ([3], "double", "unused")]
        live.run("m.double(1); cov.stop()")
        assert live("cov.analysis(m)[1:3]") == [[1, 2, 3, 5, 6], [6]]
        assert [len(live.snapshots(probe)) for probe in probes] == [1, 1, 0]
