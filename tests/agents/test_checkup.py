import pytest

from autodebugger.agents.agent import ModelError
from autodebugger.agents.checkup import check_tool_calls
from autodebugger.agents.choice import choose_model
from autodebugger.settings import Settings
from tests.support.model_server import call, model_server, say


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ([say("I called it: the word is amber.")], "did not call the tool"),
        ([call("fetch_word"), say("The word is green.")], "did not use its result"),
        ([call("fetch_word")] * 7, "did not finish"),
    ],
)
def test_a_model_that_cannot_work_with_tools_fails_the_check(script, line):
    with model_server(script) as server, pytest.raises(ModelError, match=line):
        settings = Settings(**server.settings())
        check_tool_calls(choose_model(settings), settings)
