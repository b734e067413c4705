import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from autodebugger.cli import build_app
from autodebugger.investigation.result import finish_run
from autodebugger.jobs.pastruns import note_repo
from autodebugger.journal.facts import Hypothesis
from autodebugger.support.errors import InputError
from tests.support.command import command
from tests.support.findings import (
    CAUSE,
    COMMITTED,
    RANKING,
    facts_that_all_say,
    journalled_session,
    verdict,
)
from tests.support.repos import make_repo
from tests.support.servers import autodebugger


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(make_repo(tmp_path / "the shop é", {"shop/api.py": ""}))
    return Path.cwd()


def finished(repo, *facts, interrupted=False, **started):
    with journalled_session(repo, *facts, **started) as session:
        return finish_run(session.run, interrupted=interrupted)


def printed(*args, columns=80):
    env = {"COLUMNS": str(columns)}
    return CliRunner().invoke(build_app(), args, env=env, catch_exceptions=False).stdout


def test_runs_are_listed_newest_first_with_how_each_ended(repo):
    finished(repo, verdict(), objective="first")
    finished(repo, interrupted=True, objective="second")
    journalled_session(repo, objective="third").close()
    listed = json.loads(printed("runs", "--format", "json"))["runs"]
    assert [(run["objective"], run["state"]) for run in listed] == [
        ("third", "unfinished"),
        ("second", "interrupted"),
        ("first", "fixed"),
    ]
    text = printed("runs", "--limit", "2")
    assert listed[0]["run"] in text
    assert "first" not in text
    assert "1 older" in text


def test_show_gives_the_result_again_by_id_prefix_or_last(repo):
    first, last = finished(repo, verdict()), finished(repo, CAUSE)
    for name, result in (("last", last), (first.run, first), (first.run[:-1].upper(), first)):
        if name == "last" or not last.run.startswith(name.lower()):
            shown = json.loads(printed("show", name, "--format", "json"))
            assert shown == result.model_dump(mode="json")
    assert printed("show", "--report") == Path(last.report).read_text()
    assert printed("show", "--transcript") == Path(last.transcript).read_text()
    with pytest.raises(InputError, match="2 runs begin with"):
        printed("show", first.run[:2])


def test_a_run_that_is_not_there_gets_one_line_and_status_2(repo):
    done = command("show", "last")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "no runs" in done.stderr
    assert not (repo / ".autodebugger").exists()
    run = finished(repo).run
    with pytest.raises(InputError, match=f"no run 'x'; the last is {run}"):
        printed("show", "x")


def test_a_run_is_found_from_the_folder_where_it_was_started(repo, tmp_path, monkeypatch):
    run = finished(repo).run
    monkeypatch.chdir(tmp_path)
    assert "No runs yet" in printed("runs")
    assert run in printed("runs", "--repo", str(repo))
    note_repo(repo)
    assert run in printed("show", "last")


def test_values_stand_beside_their_lines_where_there_is_room_and_below_where_not(repo):
    finished(repo, RANKING, CAUSE, verdict(), COMMITTED)
    narrow, wide = printed("show"), printed("show", columns=120)
    assert re.search(r"▶ +8 │ sum\(items\) +items = \[2, 3\]", narrow)
    assert re.search(r"currency\)\)}\n +↳ total\(basket.items\) = None", narrow)
    assert re.search(r"currency\)\)} +total\(basket.items\) = None", wide)
    order = ["Cause", "+    return sum(items)", "✓ expectation", "Fixed.", "a1b2c3d on autodeb"]
    assert sorted(order, key=narrow.index) == order
    assert "Suspects" not in narrow
    assert not re.search(" $", narrow, re.M)


def test_with_no_cause_the_suspects_and_what_was_ruled_out_are_shown(repo):
    guess = Hypothesis(
        id="H1", statement="The rate is stale", state="rejected", probability=0, evidence="It is 1."
    )
    finished(repo, RANKING, guess)
    text = printed("show")
    for part in ("shop/prices.py:8", "made the None", "The rate is stale", "Inconclusive."):
        assert part in text


def test_foreign_text_steers_no_terminal(repo):
    hostile = "\x1b]0;title\x07\x1b[2J\r[bold]x[/bold] :smile:"
    finished(repo, *facts_that_all_say(hostile), objective=hostile)
    text = printed("show", columns=200) + printed("runs", columns=200)
    assert not re.search("[\x1b\x07\r]", text)
    assert "[bold]x[/bold] :smile:" in text


@pytest.mark.slow
def test_a_terminal_that_knows_only_ascii_still_gets_the_findings(repo):
    finished(repo, CAUSE, verdict())
    done = autodebugger("show", cwd=repo, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert "items = [2, 3]" in done.stdout
