"""The tools for recording, origins and experiments, as a model or the console calls them."""

import pytest

from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import dispatch
from tests.support import example
from tests.support.repos import make_session
from tests.support.servers import serve

FILE, LINE = example.fault("unbook")


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    repo = example.make_example(tmp_path_factory.mktemp("rooms"))
    with (
        serve(repo, example.SERVER) as live,
        make_session(repo, url=live.url, scenario=example.scenario("unbook")) as session,
    ):
        yield lambda tool, **arguments: dispatch(session, tool, arguments).output


@pytest.mark.slow
def test_one_call_gives_the_exception_the_chain_and_suspects_with_values(call):
    recorded = call("record_request")
    assert recorded["shows_symptom"]
    assert recorded["symptom"].startswith("TypeError")
    assert (recorded["chain"][0]["file"], recorded["chain"][0]["line"]) == (FILE, LINE)
    crash = next(s for s in recorded["suspects"] if s["file"] == "rooms/views.py")
    assert crash["values"]["cancellation.refund_cents"] == "None"


def test_why_follows_a_named_expression_and_names_the_branches(call):
    origin = call("why", file="pricing.py", line=LINE, expression="paid")
    assert origin["chain"][-1]["value"].isdigit()
    assert "total_price" in {link["function"] for link in origin["chain"]}
    assert origin["branches"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"file": "nowhere.py", "line": 1}, "Name one of: .*rooms/pricing.py"),
        ({"file": FILE, "line": LINE + 2}, f"It did run {FILE}:{LINE}"),
        ({"file": FILE, "line": LINE, "expression": "cost"}, "It evaluated: .*paid"),
        ({"file": FILE}, "A line of"),
    ],
)
def test_a_wrong_place_names_the_nearest_that_would_work(call, arguments, words):
    with pytest.raises(InputError, match=words):
        call("why", **arguments)


@pytest.mark.slow
def test_experiments_tell_the_cause_from_a_bystander(call):
    flipped = call("run_experiment", file=FILE, line=LINE - 3, action="flip", only=1)
    assert (flipped["symptom"], flipped["evaluations"]) == ("closer", 2)
    assert not flipped["passing_changed"]
    always = call("run_experiment", file=FILE, line=LINE - 3, action="flip")
    assert always["passing_changed"]
    assert call("run_experiment", file=FILE, line=LINE, action="skip")["symptom"] == "stays"
    with pytest.raises(InputError, match="not a Python expression"):
        call("run_experiment", file=FILE, line=LINE, action="force", value="1 +")


@pytest.mark.slow
def test_shrinking_gives_requests_that_work(call):
    assert any(
        "course=" in request or "/rooms/" in request
        for request in call("shrink_request")["passing"]
    )
