import io
from contextlib import suppress

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from rich.console import Console

from autodebugger.console.progress import watching
from autodebugger.console.prompt import obey
from autodebugger.console.prompt.commands import COMMANDS
from autodebugger.console.prompt.editor import Words
from autodebugger.console.prompt.service_commands import _body
from autodebugger.journal.facts import Hypothesis, LiveRequest, Progress, RootCause
from autodebugger.journal.facts.protocol import PlannedTest, RanTest, Reading
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import dispatch
from tests.support.findings import RANKING, facts_that_all_say, journalled_session
from tests.support.repos import make_repo

SOURCE = """
    class Till:

        def total(self, items):
            return sum(items)  # \x1b[2J

"""


@pytest.fixture
def session(tmp_path):
    with journalled_session(make_repo(tmp_path, {"shop/prices.py": SOURCE}), RANKING) as session:
        yield session


@pytest.fixture
def console():
    return Console(file=io.StringIO(), width=80, markup=False)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", ["source", "send", "snapshots", "sql", "suspects"]),
        ("source sh", ["shop/prices.py:8", "shop/prices.py"]),
        ("usages tot", ["Till.total"]),
        ("probe Ti", ["Till", "Till.total"]),
        ("diff ", []),
    ],
)
def test_completion_offers_what_the_command_takes(session, typed, offered):
    completions = Words(session, COMMANDS).get_completions(Document(typed), CompleteEvent())
    assert [completion.text for completion in completions] == offered


@pytest.mark.parametrize(
    "line",
    [
        "why does it crash?",
        "commit to an answer",
        "/rooms answers 500",
        "print the totals",
        "hello",
    ],
)
def test_a_sentence_goes_to_the_model_even_when_it_begins_like_a_command(session, console, line):
    heard = []
    obey(session, console, line, heard.append)
    assert heard == [line]


def test_a_command_is_journalled_as_the_users_and_its_call_depends_on_it(session, console):
    obey(session, console, "SOURCE shop/prices.py", pytest.fail)
    typed, call, _ = session.run.journal.events[-3:]
    assert (typed.payload["text"], call.agent_id) == ("SOURCE shop/prices.py", "User")
    assert call.causal_parent_ids == (typed.id,)
    assert console.file.getvalue().splitlines()[1:5] == [
        "    1 │ class Till:",
        "    2 │",
        "    3 │     def total(self, items):",
        "    4 │         return sum(items)  # \\x1b[2J",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diff", "No patch has passed"),
        ("commit", "No patch has passed"),
        ("probe a.py:1 --whn x", "takes --when"),
        ("send POST /a {oops", "not JSON"),
        ("what now", "need a model"),
        ("/", "no command"),
    ],
)
def test_a_command_that_cannot_be_done_says_why(session, console, line, message):
    with pytest.raises(InputError, match=message):
        obey(session, console, line)


def test_help_lists_every_command(session, console):
    obey(session, console, "help")
    first_words = {line.split()[0] for line in console.file.getvalue().splitlines()}
    assert first_words >= set(COMMANDS)


def test_progress_counts_live_requests_and_tells_each_change_of_a_hypothesis_once(session, console):
    guess = Hypothesis(id="H1", statement="It is stale", state="active", probability=0.5)
    settled = guess.model_copy(update={"state": "rejected", "evidence": "It is fresh"})
    request = LiveRequest(request="GET /a", status=500, ms=3)
    session.run.record(request)
    with watching(console, session.run.journal):
        for fact in (Progress(text="Recording"), request, guess, guess, settled):
            session.run.record(fact)
    session.run.say("Nobody is watching")
    assert [line.split(maxsplit=1)[1] for line in console.file.getvalue().splitlines()] == [
        "• Recording",
        "→ GET /a 500 3 ms, live #2",
        "? H1: It is stale",
        "✗ H1 rejected: It is fresh",
    ]


def test_progress_tells_a_test_of_the_playbook_once_and_none_after_the_cause(session, console):
    guess = Hypothesis(id="H1", statement="It is stale", state="active", probability=0.2)

    def tested(name, author):
        session.run.record(
            PlannedTest(id=name, question="Old?", tool="t", predictions=(), author=author)
        )
        reading = Reading(hypothesis="H1", says="supports")
        session.run.record(RanTest(id=name, status="ran", readings=[reading]))
        session.run.record(guess.model_copy(update={"evidence": f"Old? Yes. ({name})"}))

    with watching(console, session.run.journal):
        session.run.record(guess)
        tested("T1", "code")
        tested("T2", "model")
        session.run.record(RootCause(summary="It is elsewhere", confidence=0.9))
        tested("T3", "code")
    assert [line.split(maxsplit=1)[1] for line in console.file.getvalue().splitlines()] == [
        "? H1: It is stale",
        "· H1: Old? Yes.",
        "· T2 supports H1",
    ]


def test_progress_shows_foreign_text_as_text(session, console):
    with watching(console, session.run.journal):
        for fact in facts_that_all_say("\x1b[2J\r[b]"):
            session.run.record(fact, [session.run.journal.events[-1].id])
    assert "\\x1b[2J\\r[b]" in console.file.getvalue()
    assert "\x1b" not in console.file.getvalue()


def test_progress_leaves_the_error_that_ends_a_run_to_the_run(session, console):
    def work():
        with suppress(InputError):
            dispatch(session, "read_source", {"target": "passing.py"}, agent="Playbook")
        dispatch(session, "read_source", {"target": "fatal.py"}, agent="Playbook")

    with pytest.raises(InputError), watching(console, session.run.journal):
        work()
    assert "passing.py" in console.file.getvalue()
    assert "fatal.py" not in console.file.getvalue()


def test_a_pages_styles_do_not_crowd_out_its_text():
    page = "<html><style>" + "p {}\n" * 99 + "</style>\n<h1>Forbidden</h1>"
    assert _body(page).plain == "<html><style>…</style>\n<h1>Forbidden</h1>"
