"""What a leader is told between its steps, as its model receives it."""

from autodebugger.agents.choice import choose_model
from autodebugger.agents.orchestrator import Orchestrator
from autodebugger.journal.facts import RunStarted
from autodebugger.settings import Settings
from tests.support.model_server import call, model_server, say
from tests.support.repos import make_repo, make_session


def test_a_leader_is_reminded_after_two_collections_and_rereads_a_plan_that_changed(tmp_path):
    make_repo(tmp_path, {"pool.py": "SIZE = 1\n"})
    look = [call("search_text", pattern=word) for word in "abcde"]
    noted = call("record_finding", text="The pool holds one.")
    guess = call("propose_hypothesis", statement="The pool is too small.", probability=0.4)
    script = [*look[:3], noted, *look[3:], guess, call("update_plan", progress="x"), say("Done.")]
    with (
        model_server(script) as server,
        make_session(tmp_path, Settings(**server.settings())) as session,
    ):
        session.run.leader = "Orchestrator"
        session.run.record(RunStarted(command="debug", repo=str(tmp_path), objective="It is slow"))
        Orchestrator(session, choose_model(session.run.settings), 300, lambda _: None).follow_up(
            "Look."
        )

    reminders = [seen.text.count("You have collected more evidence") for seen in server.requests]
    assert reminders == [0, 0, 1, 1, 1, 1, 2, 2, 2]
    plans = [seen.text.count("Reread the plan before") for seen in server.requests]
    assert plans == [0] * 7 + [1, 1]
    assert "The pool holds one." in server.requests[-1].told[-1]
    assert "| H1 | active | 0.40 |" in server.requests[-1].told[-1]
