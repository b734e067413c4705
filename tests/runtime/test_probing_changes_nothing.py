"""Whatever is probed, a program gives the same result, exception and order of effects."""

import ast
import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.programs import OUTCOME, PRELUDE, programs
from tests.support.puppet import puppet
from tests.support.pythons import CURRENT, VERSIONS, find_python

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("AD_TEST_EXAMPLES", "4"))
CASES = [*((version, "swap") for version in VERSIONS), (CURRENT, "settrace")]
CASES += [(version, "monitoring") for version in VERSIONS if int(version[2:]) >= 12]
CONDITIONS = [None, None, "a > 0", "c == 1 or d", "loud == 1", "counter < 9", "1 // b", "@duration"]
UNLIMITED = {"snapshots_per_second": 1e9, "probe_cpu_share": 1e9, "queue_bytes": 2e5}


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def live(request, tmp_path_factory):
    version, engine = request.param
    repo = tmp_path_factory.mktemp("programs")
    with puppet(repo, find_python(version), engine=engine, limits=UNLIMITED) as process:
        process.engine, process.version = engine, tuple(map(int, version.split(".")))
        # The collector runs when it likes, and would free objects in another order each time.
        process.run(OUTCOME + "\nimport gc; gc.disable()")
        yield process


def probes_for(source, random):
    own = [
        n
        for n in ast.walk(ast.parse(source))
        if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    own = [function for function in own if function.lineno > PRELUDE.count("\n")]
    lines = sorted({n.lineno for f in own for n in ast.walk(f) if isinstance(n, ast.stmt)})
    places = [{"lines": line} for line in random.sample(lines, min(12, len(lines)))]
    for function in own * 2:
        moment = random.choice([None, "entry", "exit", "exception"])
        places.append({"methodName": function.name, "evaluate_at": moment})
    extras = {"template": "{a} {loud}", "watch": ["b + c"], "sampling": {"snapshotsPerSecond": 1e6}}
    probes = [{**place, **extras, "when": random.choice(CONDITIONS)} for place in places]
    return [*probes, {"methodName": "main"}]


@settings(
    derandomize=True,
    max_examples=EXAMPLES,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(source=programs(), random=st.randoms(use_true_random=True))
def test_probing_never_changes_a_result_an_exception_or_the_order_of_effects(live, source, random):
    if live.engine != "swap" and live.version < (3, 13):
        # There a tracer must read `f_locals`, which refreshes the dict that `locals()` gave out,
        # and keeps what it holds alive.
        source = source.replace("seen = locals()", "seen = dict(locals())")
        source = source.replace('effects.append(["freed", self.label])', "pass")
    name = live.module(source)
    outcomes = "[gc.collect() * 0 or outcome(m, n) for n in range(4)]"
    before = live(outcomes)
    ids = [
        live.drop({"source_file": f"{name}.py", **probe}) for probe in probes_for(source, random)
    ]
    *_, on_main = [live.answer(probe_id) for probe_id in ids]
    probed = live(outcomes)
    statuses = live.statuses()
    live.clear()
    assert probed == before
    assert live(outcomes) == before
    assert statuses[on_main.id].hits == 4
    assert [s.detail for s in statuses.values() if "runtime failed" in s.detail] == []
    assert live.errors() == ""
