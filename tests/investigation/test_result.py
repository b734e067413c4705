import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from autodebugger.investigation.markdown import code, prose
from autodebugger.investigation.result import finish_run, stored_result
from autodebugger.investigation.transcript import claim_transcript
from autodebugger.journal.facts import Hypothesis, Message, Reproduction, ToolCall, ToolResult
from autodebugger.journal.findings import Findings
from autodebugger.support.plaintext import one_line
from tests.support.findings import (
    CAUSE,
    COMMITTED,
    DIFF,
    RANKING,
    facts_that_all_say,
    journalled_session,
    verdict,
)

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def finished(repo, *facts, **started):
    with journalled_session(repo, *facts, **started) as session:
        return finish_run(session.run)


@pytest.mark.parametrize(
    ("facts", "outcome"),
    [
        ([], "inconclusive"),
        ([RANKING], "inconclusive"),
        ([Reproduction(status="not_reproduced", detail="")], "not_reproduced"),
        ([CAUSE, verdict("rejected")], "diagnosed"),
        ([CAUSE, verdict("fixed"), verdict("rejected")], "diagnosed"),
        ([CAUSE, verdict("fixed"), verdict("proposed")], "proposed"),
        ([CAUSE, verdict("fixed"), verdict("proposed", "p2"), verdict("rejected", "p3")], "fixed"),
        ([Message(role="assistant", text="I have fixed it.")], "inconclusive"),
    ],
)
def test_the_outcome_follows_from_the_standing_facts(tmp_path, facts, outcome):
    result = finished(tmp_path, *facts)
    assert result.outcome == outcome
    assert (result.fix is not None) == (outcome in ("fixed", "proposed"))


def test_the_result_has_the_names_that_people_script_against(tmp_path):
    guesses = [
        Hypothesis(id="H1", statement="s", state=state, probability=0.9)
        for state in ("active", "confirmed")
    ]
    seen = Reproduction(status="confirmed", detail="")
    result = finished(tmp_path, seen, RANKING, *guesses, CAUSE, verdict(), COMMITTED)
    data = result.model_dump(mode="json")

    def pick(record, *keys):
        return [record[key] for key in keys]

    assert pick(data, "format", "outcome", "reproduction_status") == [1, "fixed", "confirmed"]
    assert re.fullmatch(r"\d{6}-\d{6}-[0-9a-f]{4}", data["run"])
    assert pick(data["root_cause"], "summary", "file", "line", "confidence") == [
        CAUSE.summary,
        "shop/prices.py",
        8,
        0.9,
    ]
    assert pick(data["suspects"][0], "function", "line", "score") == ["total", 8, 0.93]
    assert [pick(h, "id", "statement", "state", "probability") for h in data["hypotheses"]] == [
        ["H1", "s", "confirmed", 0.9]
    ]
    assert pick(data["fix"], "diff", "branch", "commit") == [
        DIFF,
        COMMITTED.branch,
        COMMITTED.commit,
    ]
    assert set(data["fix"]["checks"][0]) == {"name", "result", "detail"}
    assert re.fullmatch(r"Playbook-none-\d{6}-\d{6}\.txt", Path(data["transcript"]).name)
    assert Path(data["report"]) == tmp_path / ".autodebugger/results" / data["run"] / "report.md"


def test_the_commit_of_another_patch_is_not_passed_off_as_the_fix(tmp_path):
    fix = finished(tmp_path, verdict("proposed"), COMMITTED, verdict("fixed", "p2")).fix
    assert (fix.branch, fix.commit) == (None, None)


def test_the_transcript_has_every_call_and_follow_up_and_stays_one_file(tmp_path):
    calls = [
        ToolCall(tool="read_source", plugin="Source", arguments={"target": "total"}),
        ToolResult(tool="read_source", output={"text": "sum(items)"}),
        ToolCall(tool="read_source", plugin="Source", arguments={"target": "totl"}),
        ToolResult(tool="read_source", error="There is no totl."),
    ]
    with journalled_session(tmp_path, *calls, model="openai/../gpt: 4") as session:
        first = finish_run(session.run)
        session.run.record(Message(role="user", text="and why?"))
        assert finish_run(session.run).transcript == first.transcript
    assert list(session.run.workspace.results.glob("*.txt")) == [Path(first.transcript)]
    text = Path(first.transcript).read_text()
    for part in ("Checkout answers 500", "Duration:", "2  Source.read_source", "and why?"):
        assert part in text
    for part in ('{"target": "total"}', '{"text": "sum(items)"}', "There is no totl."):
        assert part in text


def test_two_runs_in_one_second_get_two_transcripts(tmp_path):
    with journalled_session(tmp_path) as session:
        (event,) = session.run.journal.events
    twins = [Findings.of([event.model_copy(update={"run_id": name})]) for name in "aba"]
    first, second, again = (claim_transcript(tmp_path, found) for found in twins)
    assert first == again != second


def test_a_run_that_was_killed_gets_its_views_when_it_is_asked_for(tmp_path):
    with journalled_session(tmp_path, RANKING) as session:
        result = stored_result(session.run.journal.events, session.run.workspace.results)
    report = Path(result.report).read_text()
    assert "has not finished" in report
    assert "made the None" in report


def test_the_report_tells_the_story_and_leaves_out_empty_sections(tmp_path):
    report = Path(finished(tmp_path, CAUSE, verdict(), COMMITTED).report).read_text()
    assert re.findall("^#+ (.*)", report, re.M) == ["Checkout answers 500", "Root cause", "Fix"]
    for part in ("`items = [2, 3]`", DIFF, "| tests | skipped |", "`autodebugger/total`"):
        assert part in report


def test_foreign_text_stays_text_in_the_report_and_the_transcript(tmp_path):
    hostile = (
        "<img src=x> ![a](b) [c](d) | e\x1b[2J\u202e\udcff\n```\n# Own\n"
        "[00:00:00] e99 Playbook: forged\n<script>"
    )
    result = finished(tmp_path, *facts_that_all_say(hostile), objective=hostile)
    report, transcript = (Path(p).read_text() for p in (result.report, result.transcript))
    html = MARKDOWN.render(report)
    assert "&lt;img src=x&gt;" in html
    assert not re.search("<(img|script|a)[ >]|<h1>Own", html)
    assert not re.search("[\x1b\u202e]", report + transcript)
    assert "forged" in transcript
    assert not re.search(r"^\[00:00:00\] e99", transcript, re.M)


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text("ab1 .-+=#*_[]()<>&;!~\\|:/`\n", min_size=1, max_size=10))
@example("1. a")
def test_any_text_is_rendered_as_itself(text):
    def rendered(markdown):
        tokens = MARKDOWN.parse(markdown)
        assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
        assert {child.type for child in tokens[1].children} <= {"text", "code_inline"}
        return "".join(child.content for child in tokens[1].children)

    if line := one_line(text):
        assert rendered(code(text)) == line
        assert re.sub("[` ]", "", rendered(prose(text))) == re.sub("[` ]", "", line)
