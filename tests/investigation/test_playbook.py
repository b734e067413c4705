"""The playbook, from a URL to its outcome, on real services."""

import re
from contextlib import contextmanager
from functools import partial

import pytest

from autodebugger.investigation import confidence
from autodebugger.investigation.playbook import investigate
from autodebugger.investigation.protocol.calibration import calibrate
from autodebugger.investigation.report import report
from autodebugger.investigation.toolbox import all_tools
from autodebugger.journal.facts import Progress, RunStarted, ToolCall
from autodebugger.journal.facts.protocol import Calibration
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts, latest
from autodebugger.problem.statement import problem_from_data
from autodebugger.session.run import User
from autodebugger.settings import Settings
from autodebugger.support.errors import UnreachableError
from autodebugger.target.client import send
from autodebugger.tools.dispatch import dispatch
from tests.support import example
from tests.support.repos import make_repo, make_session
from tests.support.servers import serve

FLASK = ["{python}", "-m", "flask", "--app", "app", "run", "--port", "{port}"]
HEAD = "from flask import Flask, jsonify, request\n\napp = Flask(__name__)\n"
YES = User(yes=True)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_regression_test")]


@contextmanager
def debugged(repo, server, data, user=YES, settings=None, repeats=0):
    with serve(repo, server) as live:
        problem = problem_from_data(data, live.url)
        for request in problem.scenario.setup:
            send(live.url, request)
        with make_session(
            repo, settings, url=live.url, scenario=problem.scenario, user=user
        ) as session:
            session.run.record(RunStarted(command="debug", repo=str(repo)))
            if repeats:
                calibrate(session, repeats, lambda on: investigate(on, problem, 240))
            else:
                investigate(session, problem, 240)
            yield session, Findings.of(session.run.journal.events)


def flask(folder, source, **files):
    files = {f"{name}.py": text for name, text in files.items()}
    return make_repo(folder, {"app.py": HEAD + source.replace("\n        ", "\n"), **files})


def problem(path, answer=..., *passing, **more):
    data = {"repro": {"method": "GET", "path": path}, **more}
    data["passing"] = [{"request": {"method": "GET", "path": each}} for each in passing]
    return data if answer is ... else data | {"expect": {"status": 200, "json": answer}}


def added(found):
    lines = found.verdict.diff.splitlines()[2:]
    return [line[1:].strip() for line in lines if line.startswith("+")]


@contextmanager
def example_fixed(folder, name, user=YES):
    repo = example.make_example(folder)
    with debugged(repo, example.SERVER, example.PROBLEMS[name], user) as (session, found):
        # These now book a room, change a query and make one. A person has to accept that.
        acts = name in ("back-to-back", "cheapest-room", "lab-door")
        unaccepted = [change for change in found.verdict.changes if change.needs_acceptance]
        assert bool(unaccepted) == acts, found.verdict
        assert found.outcome == ("proposed" if unaccepted else "fixed"), found.verdict
        assert (found.cause.file, found.cause.line) == example.fault(name)
        assert (found.suspects[0].file, found.suspects[0].line) == example.fault(name)
        assert example.FIXES[name][2].strip() in found.verdict.diff
        assert (found.cause.basis == "fixed_patch") == (found.outcome == "fixed")
        assert found.cause.confidence == confidence.RATES[found.cause.basis]
        assert len(found.suspects) >= 10
        assert any(link.value for link in found.cause.chain)
        assert [h.state for h in found.hypotheses].count("confirmed") == 1
        assert found.hypothesis_state.reproduction.status == "confirmed"
        assert not found.hypothesis_state.stuck
        assert not list(session.run.workspace.probes.iterdir())
        yield session, found


# The README's tests, the wheel's and the next one each fix one of these.
ELSEWHERE = ("unbook", "suitable-rooms", "back-to-back")


@pytest.mark.parametrize("name", [name for name in example.PROBLEMS if name not in ELSEWHERE])
def test_each_fault_of_the_example_is_fixed_where_it_is(tmp_path, name):
    with example_fixed(tmp_path, name) as (_, found):
        assert len(found.live_requests) == 1


def test_trials_that_write_to_a_database_leave_the_users_data_alone(tmp_path):
    with example_fixed(tmp_path, "back-to-back", User()) as (session, found):
        assert len(found.live_requests) == 1
        again = send(session.url, session.scenario.repro)
        assert again.status == found.live_requests[0].status == 409


def test_a_pattern_that_was_compiled_at_import_is_mended(tmp_path):
    source = """
        from tags import tags_in

        @app.get("/tags")
        def tags():
            return jsonify(tags_in(request.args["text"]))
    """
    tags = 'import re\nTAG = re.compile(r"#([a-z]+)")\ndef tags_in(t):\n    return TAG.findall(t)\n'
    data = problem("/tags?text=%23web2+and+%23x9y", ["web2", "x9y"], "/tags?text=%23a_b+%23Z+%23c")
    with debugged(flask(tmp_path, source, tags=tags), FLASK, data) as (_, found):
        assert added(found) == ['TAG = re.compile(r"#([a-z0-9]+)")']
        assert found.cause.chain[0].note == "at import"


@pytest.mark.parametrize(("last", "is_known"), [("len(found) - 1", False), ("-1", True)])
def test_a_guard_comes_from_an_experiment_or_from_a_known_kind(tmp_path, last, is_known):
    source = f"""
        def runs(items):
            found = []
            for item in items:
                if found[{last}][0] == item:
                    found[-1][1] += 1
                else:
                    found.append([item, 1])
            return found

        @app.get("/runs")
        def encode():
            return jsonify(runs(request.args["text"]))
    """
    data = problem("/runs?text=aabccc", [["a", 2], ["b", 1], ["c", 3]], "/runs?text=")
    with debugged(flask(tmp_path, source), FLASK, data) as (_, found):
        assert (found.outcome, added(found)) == (
            "fixed",
            [f"if found and found[{last}][0] == item:"],
        )
        assert ("has no item to take" in found.cause.summary) == is_known


def test_a_page_with_a_fresh_token_in_every_answer_is_still_compared(tmp_path):
    source = """
        import secrets

        @app.get("/books/<int:copies>")
        def book(copies):
            note = "On the shelf" if copies >= 0 else "All lent out"
            return f'<form><input name="t" value="{secrets.token_hex(16)}"></form><p>{note}</p>'
    """
    data = problem("/books/0", ..., "/books/1", expect={"text": "All lent out"})
    with debugged(flask(tmp_path, source), FLASK, data) as (session, found):
        assert "copies > 0" in added(found)[0]
        assert not any(said.warning for _, said in facts(session.run.journal.events, Progress))


DOUBLE = """
        @app.get("/grow/<int:n>")
        def grow(n):
            return jsonify(n * 2)
"""
RIVALS = """
        @app.get("/due/<int:price>/<int:fee>/<int:credit>")
        def due(price, fee, credit):
            return jsonify(price + fee + credit)
"""


def test_rival_patches_are_shown_and_not_offered_until_a_person_settles_them(tmp_path):
    data, repo, asked = problem("/due/30/7/7", 30), flask(tmp_path, RIVALS), []
    with debugged(repo, FLASK, data) as (_, found):
        assert (found.outcome, found.verdict) == ("diagnosed", None)
        assert found.withheld.request.startswith("GET /due/")
        rivals = found.withheld.patches
        assert len({each.answer for each in rivals}) == len(rivals) > 1
        assert found.cause.basis == "withheld_patches"
        assert found.withheld.request in report(found.events)

    def take_the_credit_off(question):
        asked.append(question)
        price, fee, credit = map(int, re.search(r"/due/(\d+)/(\d+)/(\d+)", question).groups())
        return re.search(rf"^ *(\d)\. .*200 {price + fee - credit}\b", question, re.M)[1]

    user = User(confirm=lambda _: True, ask=take_the_credit_off)
    with debugged(repo, FLASK, data, user) as (_, found):
        assert asked
        assert found.outcome == "fixed"
        assert added(found) == ["return jsonify(price + fee - credit)"]


def test_with_no_right_answer_a_vanished_crash_is_only_proposed(tmp_path):
    source = """
        def double(n):
            n * 2

        @app.get("/grow/<int:n>")
        def grow(n):
            return jsonify(double(n) + 1)
    """
    with debugged(flask(tmp_path, source), FLASK, problem("/grow/4")) as (_, found):
        assert (found.outcome, found.cause.basis) == ("proposed", "known_kind")
        rates = [each.probability for each in found.hypothesis_state.in_state("confirmed")[0].log]
        assert rates == sorted(rates), "A patch that passes takes nothing from the diagnosis."
        assert found.cause.summary.startswith("`double")
        assert "no-return" not in report(found.events)


def test_an_answer_that_no_edit_gives_is_inconclusive_and_says_what_was_ruled_out(tmp_path):
    asked, data = [], problem("/grow/4", "eight or so")
    user = User(confirm=lambda _: True, ask=lambda question: asked.append(question) or "Try grow.")
    with debugged(flask(tmp_path, DOUBLE), FLASK, data, user) as (_, found):
        assert found.outcome == "inconclusive"
        assert ["Every hypothesis was rejected" in question for question in asked] == [True]
        assert [c.tool for _, c in facts(found.events, ToolCall)].count("search_patches") == 2
        assert "Why the investigation failed" in report(found.events)
        assert found.suspects[0].source == "return jsonify(n * 2)"
        assert found.hypotheses[0].state == "rejected"


def test_checks_that_ran_reject_and_confirm_and_repeats_leave_the_service_alone(tmp_path):
    source = """
        @app.post("/pay/<int:cents>")
        def pay(cents):
            password = "hunter-two"
            fee = len(password) // 5
            currency = "EUR"
            return jsonify(due=cents - fee, currency=currency)
    """
    answer = {"status": 200, "json": {"due": 102, "currency": "EUR"}}
    data = {"repro": {"method": "POST", "path": "/pay/100"}, "expect": answer}
    with debugged(flask(tmp_path, source), FLASK, data, repeats=2) as (session, found):
        tests = found.hypothesis_state.tests.values()
        for state, says in (("rejected", "refutes"), ("confirmed", "supports")):
            held = found.hypothesis_state.in_state(state)[0]
            assert any(t.says(held.id) == says and t.ran.result in held.cites for t in tests)
        kinds = [event.event_type for event in found.events]
        assert kinds.index("minimal_reproduction") < kinds.index("verdict")
        assert "hunter-two" not in str([test.plan.predictions for test in tests])
        done = latest(found.events, Calibration)
        assert [repeat.seed for repeat in done.repeats] == [1, 2]
        assert done.agreement >= 0.5
        assert done.mean > 0
        assert len(found.live_requests) == 1
        reports = [path.read_text() for path in session.run.folder.glob("calibration/*/report.md")]
        assert ["Live requests" in text for text in reports] == [False, False]


def test_an_edit_that_only_switches_code_off_is_no_patch_and_confirms_no_cause(tmp_path):
    source = """
        @app.get("/say/<word>")
        def say(word):
            words = [word]
            words.append("please")
            return jsonify(words)
    """
    with debugged(flask(tmp_path, source), FLASK, problem("/say/hi", ["hi"])) as (_, found):
        assert (found.outcome, found.verdict) == ("inconclusive", None)
        assert '-    words.append("please")' in found.withheld.patches[0].diff


def test_an_experiment_that_no_patch_can_follow_is_repeated_and_given_its_measured_rate(tmp_path):
    source = """
        @app.get("/say/<word>")
        def say(word):
            if word == "hi":
                return jsonify("hello")
            else:
                return jsonify(word)
    """
    data = problem("/say/hi", "hi", "/say/hi?loud")
    with debugged(flask(tmp_path, source), FLASK, data) as (_, found):
        assert (found.outcome, found.cause.confidence) == (
            "diagnosed",
            confidence.RATES["experiment"],
        )
        shown = found.hypothesis_state.reproduced_by(found.cause.hypotheses[0])
        assert shown.plan.tool == "repeat_experiment"


def test_experiments_that_work_in_several_functions_confirm_no_cause(tmp_path):
    source = """
        def is_greeting(word):
            if word == "hi":
                return len(word)
            else:
                return None

        @app.get("/say/<word>")
        def say(word):
            if is_greeting(word):
                return jsonify("hello")
            else:
                return jsonify(word)
    """
    data = problem("/say/hi", "hi", "/say/hi?loud")
    with debugged(flask(tmp_path, source), FLASK, data) as (_, found):
        assert (found.outcome, found.cause) == ("inconclusive", None)
        (said,) = [p.text for _, p in facts(found.events, Progress) if "several func" in p.text]
        assert '`word == "hi"` False at app.py:' in said
        assert "`is_greeting(word)` False at app.py:" in said


def test_a_crash_whose_patch_only_removes_code_is_explained_by_its_recording(tmp_path):
    source = """
        @app.get("/words/<text>")
        def words(text):
            parts = text.split("-")
            assert len(parts) == 1
            return jsonify(parts)
    """
    data = problem("/words/a-b", ["a", "b"], "/words/a")
    with debugged(flask(tmp_path, source), FLASK, data) as (_, found):
        assert found.outcome == "proposed"
        assert found.cause.basis == "recording"


def test_a_request_that_is_right_is_not_reproduced(tmp_path):
    with debugged(flask(tmp_path, DOUBLE), FLASK, problem("/grow/4", 8)) as (_, found):
        assert (found.outcome, len(found.live_requests)) == ("not_reproduced", 1)
        assert found.suspects


def test_a_crash_that_no_replica_shows_is_diagnosed_from_the_live_recording(tmp_path):
    outside = tmp_path / "outside.log"
    source = f"""
        def rate(name):
            open({str(outside)!r}, "a").close()
            return len(name) - 4

        @app.get("/cost/<name>")
        def cost(name):
            return jsonify(chr(rate(name)))
    """
    with debugged(flask(tmp_path / "repo", source), FLASK, problem("/cost/jam", 0)) as (
        session,
        found,
    ):
        assert (found.outcome, found.verdict) == ("diagnosed", None)
        assert "return len(name) - 4" in [link.source for link in found.cause.chain]
        assert "--replica-env" in found.reproduction.detail
        assert "The recording in the live service leads" in found.cause.summary
        session.close()
        investigate(session, problem_from_data(problem("/cost/jam", 0), session.url), 240)
        assert len(Findings.of(session.run.journal.events).live_requests) == 1
        assert any(said.warning for _, said in facts(session.run.journal.events, Progress))


SLOW = """
        import threading
        import time

        def query(key):
            time.sleep(0.01)
            return key

        @app.get("/report")
        def report():
            rows = []
            for key in range(60):
                rows.append(query(key))
            return jsonify(len(rows))

        def wait_for_stock():
            threading.Event().wait()

        @app.get("/stock")
        def stock():
            wait_for_stock()
"""


def test_a_slow_request_names_the_repeated_call_and_its_loop(tmp_path):
    data = problem("/report", expect={"ms": 100})
    with debugged(flask(tmp_path, SLOW), FLASK, data) as (_, found):
        assert found.outcome == "diagnosed"
        assert [s.source for s in found.suspects[:2]] == [
            "time.sleep(0.01)",
            "for key in range(60):",
        ]
        assert "60 runs" in found.cause.summary


SHELVES = """
        from sqlalchemy import Column, ForeignKey, Integer, create_engine, select
        from sqlalchemy.orm import Session, declarative_base, relationship

        Base, engine = declarative_base(), create_engine("sqlite:///shelves.db")

        class Shelf(Base):
            __tablename__ = "shelf"
            id = Column(Integer, primary_key=True)
            books = relationship("Book")

        class Book(Base):
            __tablename__ = "book"
            id = Column(Integer, primary_key=True)
            shelf_id = Column(ForeignKey("shelf.id"))

        Base.metadata.create_all(engine)
        with Session(engine) as session, session.begin():
            if not session.get(Shelf, 1):
                session.add_all(Shelf(books=[Book()]) for _ in range(300))

        @app.get("/books")
        def books():
            with Session(engine) as session:
                shelves = session.scalars(select(Shelf))
                return jsonify(sum(len(shelf.books) for shelf in shelves))
"""


def test_a_query_for_each_row_gets_a_patch_that_gives_the_same_answer_from_fewer(tmp_path):
    data = problem("/books", expect={"ms": 1})
    with debugged(flask(tmp_path, SHELVES), FLASK, data) as (_, found):
        assert "each of its 300 rows" in found.cause.summary
        assert "selectinload(Shelf.books)" in found.verdict.diff
        replay = next(check for check in found.verdict.checks if check.name == "replay")
        assert replay.result == "passed"
        assert "The answer is the same, from 2 queries" in replay.detail
        assert found.outcome == "proposed"  # No replica answers within a millisecond.


def test_a_slow_request_that_is_stated_by_a_tool_is_judged_by_its_queries_too(tmp_path):
    edit = {
        "file": "app.py",
        "old": 'relationship("Book"',
        "new": 'relationship("Book", lazy="selectin"',
    }
    repo = flask(tmp_path, SHELVES)
    with serve(repo, FLASK) as live, make_session(repo, user=YES) as session:
        call = partial(dispatch, session, among=all_tools())
        call("set_problem", {"url": f"{live.url}/books", "expect_ms": 1})
        assert call("record_request", {}).output["shows_symptom"]
        checks = call("try_patch", {"edits": [edit]}).output["checks"]

    assert "The answer is the same, from 2 queries" in checks[1]["detail"]


def test_a_hang_gives_the_stack_where_it_waits(tmp_path):
    repo, settings = flask(tmp_path, SLOW), Settings(request_timeout=3)
    with debugged(repo, FLASK, problem("/stock", expect={"ms": 100}), YES, settings) as (_, found):
        assert found.outcome == "diagnosed"
        assert [link.function for link in found.cause.chain] == ["stock", "wait_for_stock"]
    with (
        pytest.raises(UnreachableError, match=r"it is at app\.py:\d+.*--expect-ms"),
        debugged(repo, FLASK, problem("/stock"), YES, settings),
    ):
        pass


VAULT = """
        from werkzeug.security import check_password_hash

        def knows(word):
            return check_password_hash("nothing$a$b", word)

        @app.get("/vault")
        def vault():
            word = request.args.get("word", "")
            if not {check}:
                return "", 401
            return jsonify("open")

        @app.get("/hall")
        def hall():
            return jsonify("empty")
"""


@pytest.mark.parametrize("check", ["knows(word)", 'check_password_hash("nothing$a$b", word)'])
def test_a_check_that_always_crashes_in_a_dependency_is_named_and_not_bypassed(tmp_path, check):
    source = VAULT.format(check=check)
    data = problem("/vault?word=ab", "open", "/hall")
    with debugged(flask(tmp_path, source), FLASK, data) as (session, found):
        assert "werkzeug/security.py" in found.cause.summary
        assert found.outcome == "diagnosed", found.verdict.diff
        said = [each.text for _, each in facts(session.run.journal.events, Progress)]
        assert any("only by avoiding the call at app.py" in text for text in said)


def test_what_a_dependency_is_given_is_mended_though_no_request_gets_through_it(tmp_path):
    source = """
        from werkzeug.security import check_password_hash, generate_password_hash

        @app.get("/vault")
        def vault():
            word = request.args.get("word", "")
            stored = generate_password_hash("ab", "pbkdf2:sha256:1")
            sample = "nothing$a$b"
            if not check_password_hash(sample, word):
                return "", 401
            return jsonify("open")
    """
    with debugged(flask(tmp_path, source), FLASK, problem("/vault?word=ab", "open")) as (_, found):
        assert added(found) == ["if not check_password_hash(stored, word):"]


def test_a_refusal_that_a_framework_raises_is_no_crash_and_its_condition_is_mended(tmp_path):
    source = """
        from flask import abort

        @app.get("/seats/<int:wanted>")
        def seats(wanted):
            if wanted >= 4:
                abort(409)
            return jsonify(4 - wanted)
    """
    with debugged(flask(tmp_path, source), FLASK, problem("/seats/4", 0)) as (_, found):
        assert added(found) == ["if wanted > 4:"]
