"""Source files as people save them are probed and recorded like a clean one."""

import pytest

from autodebugger.localize.statements import Code
from autodebugger.problem.recording import Recording
from tests.support.puppet import puppet, values
from tests.support.pythons import VERSIONS, find_python

pytestmark = pytest.mark.slow

CLEAN = """\
# {heading}

def price(count):
    name = "é"; total = count * 2
    if total:
        return [name, total]
"""
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "form-feeds": CLEAN.replace("\n\ndef", "\f\n\f\n\fdef").encode(),
    "line-separators": CLEAN.format(heading="a\u2028b\x85c\x1c").encode(),
    "latin-1": CLEAN.format(heading="coding: latin-1").encode("latin-1"),
    "gbk": CLEAN.format(heading="-*- coding: gbk -*-").encode("gbk"),
    "no-last-newline": CLEAN.rstrip().encode(),
}
RECORD = """
    from _autodebugger_runtime import agent
    from _autodebugger_runtime.recording import live_recorder as recorder

    def recorded(module):
        order = {"id": "test", "files": [module.__name__ + ".py"]}
        taker = recorder.LiveRecorder(agent._agent.config, order)
        taker.wsgi(lambda environ, start_response: module.price(3), {}, None)
        return taker.close()["tape"]
"""


@pytest.fixture(scope="module", params=[VERSIONS[0], VERSIONS[-1]])
def live(request, tmp_path_factory):
    with puppet(tmp_path_factory.mktemp("sources"), find_python(request.param)) as process:
        process.run(RECORD)
        yield process


@pytest.mark.parametrize("form", SAVED)
def test_lines_values_and_expressions_are_those_of_the_clean_file(live, form):
    probe = live.probe(live.module(SAVED[form]), [6])
    assert (probe.state, probe.engine, probe.function) == ("installed", "swap", "price")
    recording, code = Recording.read(live("recorded(m)")), Code(live.repo)
    [snapshot] = live.snapshots(probe)
    assert values(snapshot["captures"]["lines"]["6"]["locals"]) == {"name": "é", "total": "6"}
    seen = {
        (site.line, code.text(site), recording.values[recording.value[event]].text)
        for event in recording.request
        if (site := recording.site_of(event)).kind == "value"
    }
    assert seen == {(4, '"é"', "'é'"), (4, "count * 2", "6"), (6, "[name, total]", "['é', 6]")}
