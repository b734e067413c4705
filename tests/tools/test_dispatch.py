import jsonschema
import pytest

from autodebugger.investigation.toolbox import all_tools
from autodebugger.journal.log import MAX_DEPTH, MAX_SIZE
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import dispatch
from autodebugger.tools.registry import input_schema
from tests.support.model_wires import NAME, check_schema
from tests.support.repos import make_session


@pytest.mark.slow
def test_every_tool_can_be_offered_to_every_provider():
    for tool in all_tools().values():
        assert NAME.fullmatch(f"{tool.plugin}-{tool.name}")
        assert 0 < len(tool.description) <= 1024
        jsonschema.Draft202012Validator.check_schema(schema := input_schema(tool))
        check_schema(tool.name, schema)


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: nested(MAX_DEPTH), "nested"),
        (lambda: "x" * MAX_SIZE, "larger"),
        (lambda: [0] * 300_000, "larger"),
    ],
)
def test_arguments_past_a_limit_are_refused_and_left_out_of_the_journal(tmp_path, make, reason):
    with make_session(tmp_path) as session, pytest.raises(InputError, match=reason):
        dispatch(session, "read_result", {"handle": make()})

    asked, failed = session.run.journal.events
    assert (asked.payload["tool"], asked.payload["arguments"]) == ("read_result", {})
    assert reason in failed.payload["error"]
