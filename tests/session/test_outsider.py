from autodebugger.journal.facts import Message, Progress, ToolCall
from autodebugger.tools.dispatch import dispatch
from autodebugger.tools.results import bounded
from tests.support.repos import make_repo, make_session

IN_CODE, LIVE, OWN = "billing@example.org", "lovelace@example.org", "noreply@example.org"


def test_a_patch_gets_a_real_value_only_if_that_is_no_news_to_git(tmp_path):
    with make_session(make_repo(tmp_path, {"app.py": f"SENDER = '{IN_CODE}'\n"})) as session:
        model = session.outsider
        in_code, live, own = model.shown(session.run, [IN_CODE, LIVE, OWN])
        earlier = [{"old": "", "new": OWN}, {"old": LIVE, "new": LIVE}]
        session.run.record(
            ToolCall(tool="try_patch", plugin="Replica", arguments={"edits": earlier})
        )
        edit = {"file": "app.py", "old": in_code, "new": f"{in_code} {live} {own}"}
        [meant] = model.arguments(session.run, "try_patch", {"edits": [edit]})["edits"]
    assert (meant["old"], meant["new"]) == (IN_CODE, f"{IN_CODE} {live} {OWN}")


def test_a_branch_is_named_only_in_the_repos_words_or_the_users(tmp_path):
    with make_session(make_repo(tmp_path, {"app.py": "def refund(): ...\n"})) as session:
        session.run.record(Message(role="user", text="Commit it on SHOP-12."))
        for name, kept in (("fix/refund", True), ("SHOP-12", True), ("fix/refund-ada", False)):
            assert (
                bool(session.outsider.arguments(session.run, "commit_patch", {"branch": name}))
                == kept
            )


def test_no_page_or_summary_holds_a_piece_of_a_value(tmp_path):
    with make_session(tmp_path) as session:
        event = session.run.record(Progress(text=f"To {LIVE}"))
        page = dispatch(session, "read_result", {"handle": event.id, "length": 10}).output
        assert "lovel" not in session.outsider.shown(session.run, page)["text"]
    for width in range(400, 430):
        assert "love…" not in bounded({"text": f"{LIVE} " * 99}, "e1", width)
