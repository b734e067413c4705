"""The planning files, the lessons and the notes, as views of a real journal."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from autodebugger.investigation.memory import plan_files
from autodebugger.investigation.memory.lessons import is_typo
from autodebugger.investigation.memory.recollections import recall
from autodebugger.investigation.memory.tools import TOOLS
from autodebugger.investigation.memory.trees import patterns_in
from autodebugger.investigation.memory.writer import keep_files
from autodebugger.investigation.protocol import beliefs
from autodebugger.investigation.result import finish_run
from autodebugger.journal.facts import Reproduction, RootCause
from autodebugger.journal.facts.causal import MemoryRead, MemoryWrite
from autodebugger.journal.facts.memory import Lesson
from autodebugger.journal.log import facts
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import dispatch
from tests.support.findings import CAUSE, COMMITTED, RANKING, journalled_session, verdict
from tests.support.repos import make_repo

TOOL = {tool.name: tool for tool in TOOLS}


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "the shop é", {"shop/prices.py": "def total(items):\n    pass\n"})


def finished(repo, *facts, **started):
    with journalled_session(repo, *facts, **started) as session:
        finish_run(session.run)
    return session


def text(folder, name):
    return (folder / name).read_text(encoding="utf-8")


def elsewhere(summary):
    return RootCause(summary=summary, file="", line=0, confidence=0.9)


def test_the_files_follow_the_run_and_the_leaders_tools_with_versions(repo):
    with journalled_session(repo, RANKING) as session:
        keep_files(session.run)
        beliefs.propose(session, "The sum is dropped.", 0.4, ["e1"])
        assert "Test H1: The sum is dropped." in text(session.run.folder, "TODO.md")
        source = dispatch(session, "read_source", {"target": "shop/prices.py"}).event
        dispatch(session, TOOL["record_finding"], {"text": "# It has <b>no</b> return"})
        dispatch(session, TOOL["update_plan"], {"approach": "Read it.", "progress": "Halfway"})
        dispatch(
            session, TOOL["update_plan"], {"approach": "Probe it.", "actions": list("abcdefg")}
        )
        plan = dispatch(session, TOOL["read_plan"], {}).value.text

        assert rf"- \# It has \<b\>no\</b\> return (Playbook, from {source})" in text(
            session.run.folder, "findings.md"
        )
        assert "Probe it." in text(session.run.folder, "task_plan.md")
        assert "Read it." not in plan
        assert all(part in plan for part in ("Probe it.", "It has <b>no</b>", "| H1 | active |"))
        assert "noted: Halfway" in text(session.run.folder, "progress.md")
        assert text(session.run.folder, "TODO.md").endswith(
            "".join(f"- [ ] {c}\n" for c in "abcdefg")
        )
        reads = {
            read.name: read.version for _, read in facts(session.run.journal.events, MemoryRead)
        }
        assert reads == {"task_plan.md": 2, "TODO.md": 1}


@pytest.mark.parametrize(
    ("tool", "arguments", "why"),
    [
        ("record_finding", {"text": "A guess"}, "Nothing has been collected"),
        ("record_finding", {"text": "A guess", "evidence": ["e1"]}, "no tool's result"),
        ("update_plan", {"actions": ["one", "two"]}, "3 to 7"),
        ("update_plan", {"actions": list("abcdefgh")}, "at most 7"),
        ("update_plan", {}, "nothing to update"),
    ],
)
def test_a_bad_update_is_refused_and_writes_nothing(repo, tool, arguments, why):
    with journalled_session(repo) as session:
        with pytest.raises(InputError, match=why):
            dispatch(session, TOOL[tool], arguments)
        assert not facts(session.run.journal.events, MemoryWrite)


def test_there_are_three_to_seven_next_actions_in_every_state(repo):
    states = [Reproduction(status="not_reproduced", detail="It works."), RANKING, CAUSE]
    states += [verdict("proposed", reason="Thin."), verdict(), COMMITTED]
    with journalled_session(repo, *states, objective="Sometimes, only in production") as session:
        events = session.run.journal.events
        lists = {plan_files.run_files(events[:n])["TODO.md"] for n in range(1, len(events) + 1)}
    assert len(lists) >= 6
    assert all(3 <= each.count("- [ ] ") <= 7 for each in lists)


def test_a_reusable_cause_is_filed_by_symptom_with_a_decision_tree_and_a_typo_is_not(repo):
    slip = verdict().model_copy(update={"diff": "-    return totl\n+    return total\n"})
    typo = finished(repo, RANKING, CAUSE, slip, objective="Basket page is blank")
    first, again = (finished(repo, RANKING, CAUSE, verdict()) for _ in range(2))
    nothing = finished(repo, objective="Search | finds nothing")

    memory = first.run.workspace.memory
    rows = text(memory, "sessions.md").splitlines()[-4:]
    assert [row.split("`")[1] for row in rows] == [
        nothing.run.id,
        again.run.id,
        first.run.id,
        typo.run.id,
    ]
    assert r"Search \| finds nothing" in rows[0]
    assert rows[3].endswith("| a typo |")
    note = text(memory, rows[1].partition("[note](")[2].removesuffix(") |"))
    assert "1. Does the request run `sum(items)`" in note
    assert "- Yes: see cause 1." in note
    assert "Seen in 2 runs" in note
    assert "+ return sum(items)" in note
    common = {"intermittent", "sudden", "slow-degradation", "only-in-development"}
    assert len({path.stem for path in (memory / "notes").iterdir()} - common) == 1
    assert all("- No: " in text(memory / "notes", f"{name}.md") for name in common)


@pytest.mark.parametrize(
    ("old", "new", "typo"),
    [
        ("x = recieve(a)", "x = receive(a)", True),
        ('row["adress"]', 'row["address"]', True),
        ("x.strip(p)", "x.lstrip(p)", False),
        ("x.rstrip(p)", "x.lstrip(p)", False),
        ("min(a, b)", "max(a, b)", False),
        ("a < b", "a <= b", False),
        ("math.floor(a)", "math.ceil(a)", False),
        ("sum(a)", "return sum(a)", False),
    ],
)
def test_only_a_misspelling_is_a_one_off(old, new, typo):
    assert is_typo([f"- {old}", f"+ {new}"]) is typo


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("It fails one in ten times", ["intermittent"]),
        ("500s since yesterday\u2019s deploy", ["sudden"]),
        ("The list gets slower until we restart", ["slow-degradation"]),
        ("Works on my machine, and a veces falla", ["intermittent", "only-in-development"]),
        ("The random password page answers 500", []),
    ],
)
def test_a_common_pattern_is_known_by_the_users_words(words, names):
    assert list(patterns_in(words)) == names


def test_runs_that_end_together_are_all_in_sessions(repo):
    runs = [journalled_session(repo, objective=f"Fault {n}") for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(finish_run, (session.run for session in runs)))
    for session in runs:
        finish_run(session.run)
        session.close()
        assert len(facts(session.run.journal.events, Lesson)) == 1
        assert session.run.id in text(session.run.workspace.memory, "sessions.md")


def test_a_file_that_the_user_took_over_stays_and_a_blocked_folder_stops_no_run(repo, caplog):
    with journalled_session(repo, RANKING) as session:
        (session.run.folder / "TODO.md").write_text("Mine")
        session.run.workspace.memory.write_text("In the way")
        assert finish_run(session.run).outcome == "inconclusive"
    assert text(session.run.folder, "TODO.md") == "Mine"
    assert "ended: inconclusive" in text(session.run.folder, "progress.md")
    assert "Cannot keep the memory files" in caplog.text


def test_a_cause_outside_the_code_is_recalled_for_a_like_symptom_only(repo):
    past = finished(repo, elsewhere("The pool is full."), objective="Checkout requests time out")
    finished(repo, elsewhere("The disk is full."), objective="Uploads are refused")
    finished(repo, objective="Checkout requests time out, with no cause found")
    with journalled_session(repo, objective="Checkout times out since 14:05") as session:
        (memory,) = recall(session.run, ["e1"])
        assert recall(session.run) == [memory]
        assert memory.statement == f"As in run {past.run.id}: The pool is full."
        assert memory.probability <= 0.5
        assert finish_run(session.run).root_cause is None


def test_with_memory_off_nothing_is_recalled_or_learnt(repo):
    finished(repo, elsewhere("The pool is full."))
    with journalled_session(repo, elsewhere("Another.")) as session:
        session.run.settings = session.run.settings.model_copy(update={"memory": False})
        assert recall(session.run) == []
        finish_run(session.run)
    assert session.run.id not in text(session.run.workspace.memory, "sessions.md")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_that_an_editor_saved_again_is_still_kept_up(repo, encoding):
    sessions = finished(repo, objective="Café is closed").run.workspace.memory / "sessions.md"
    sessions.write_text(sessions.read_text("utf-8"), encoding, newline="\r\n")

    assert finished(repo, objective="Another").run.id in sessions.read_text("utf-8")
