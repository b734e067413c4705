"""Recorded or merely rewritten, a program gives the same result, exception and order of effects."""

import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Code
from autodebugger.problem.capture import Capture
from autodebugger.problem.exchange import Expectation, Request, Response
from autodebugger.problem.recording import Recording
from tests.support.programs import OUTCOME, programs
from tests.support.puppet import puppet
from tests.support.pythons import VERSIONS, find_python

pytestmark = pytest.mark.slow

RECORD = """
import gc
gc.disable()
from _autodebugger_runtime import agent
from _autodebugger_runtime.recording import live_recorder as recorder

def outcomes(module):
    return [gc.collect() * 0 or outcome(module, n) for n in range(4)]

def armed(name):
    return recorder.LiveRecorder(agent._agent.config, {"id": "test", "files": [name + ".py"]})

def recorded(taker, module):
    return taker.wsgi(lambda environ, start_response: outcomes(module), {}, None)
"""


@pytest.fixture(scope="module", params=VERSIONS)
def live(request, tmp_path_factory):
    with puppet(tmp_path_factory.mktemp("programs"), find_python(request.param)) as process:
        process.run(OUTCOME + RECORD)
        yield process


@settings(
    derandomize=True,
    max_examples=int(os.environ.get("AD_TEST_EXAMPLES", "5")),
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(source=programs())
def test_recording_never_changes_a_result_an_exception_or_the_order_of_effects(live, source):
    name = live.module(source)
    before = live("outcomes(m)")
    live.probe(name, "main")
    live.run(f"taker = armed({name!r})")
    assert f"{name}.py" not in live("taker.report['left_out']")
    assert live("outcomes(m)") == before
    assert live("recorded(taker, m)") == before
    recording = Recording.read(live("taker.close()")["tape"])
    live.clear()
    assert live("outcomes(m)") == before
    mains = [site for site, _ in recording.calls if recording.sites[site].name == "main"]
    assert len(mains) == 4
    capture = Capture(Request("GET", "/"), Response(500), recording, 0)
    localization = Localization(capture, Code(live.repo), Expectation())
    assert all(
        other < event for event, inputs in enumerate(localization.flow.inputs) for other in inputs
    )
    assert localization.chain_from(localization.suspects()[0].place)
    assert live.errors() == ""
