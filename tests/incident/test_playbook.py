"""The incident playbook on faults that no demo has, each beside errors that were always there."""

from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from autodebugger.incident import playbook
from autodebugger.incident.logs import budget, lines, log_sources
from autodebugger.incident.playbook import investigate_incident
from autodebugger.incident.scope import open_incident
from autodebugger.incident.tools.timeline import latest_timeline
from autodebugger.investigation.memory.recollections import Recollection
from autodebugger.investigation.result import finish_run
from autodebugger.journal.facts import ToolCall
from autodebugger.journal.log import facts
from autodebugger.session.run import User
from autodebugger.settings import Settings
from tests.support.outages import END, Outage, at, diagnosed, opened_run, rejected
from tests.support.repos import write_files
from tests.support.servers import free_port

CRASH = """Traceback (most recent call last):
  File "/usr/lib/python3/site-packages/flask/app.py", line 880, in dispatch
    return view()
  File "/srv/app/shop/cart.py", line 2, in total
    price = cart['cost']
KeyError: 'cost'"""
RUNBOOK = """
    # Checkout errors

    ## {cause}

    Drain the node.

    ```check
    tool: {tool}
    args: {args}
    expect: {{path: total, op: ">", value: 0}}
    ```
"""


@pytest.fixture
def outage(tmp_path):
    return Outage(tmp_path)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Cannot write upload {n}: [Errno 28] No space left on device", "disk-full"),
        ("POST https://pay.example.com failed: x509: certificate has expired", "certificate"),
        ("QueuePool limit of size 5 overflow 10 reached, connection timed out", "pool-exhausted"),
        ("Error 111 connecting to cache-1:6379. Connection refused.", "dependency-down"),
        ("Ledger entry {n} has a checksum that nobody signed", "logged-error"),
    ],
)
def test_a_new_error_is_the_cause_and_the_chronic_one_is_not(outage, message, kind):
    result = outage.logs("ERROR", message, start=70).diagnose("Checkout fails")

    assert (result.outcome, result.root_cause.kind) == ("diagnosed", kind)
    assert message[-20:] in result.root_cause.summary
    assert "SMTP" in rejected(result)
    assert result.incident.onset == at(70)
    assert result.incident.evidence[0].evidence.startswith("e")


@pytest.mark.parametrize("seed", range(2))
def test_a_healthy_service_has_no_cause(tmp_path, seed):
    outage = Outage(tmp_path, seed).log(60, "INFO", "Deployed version 2.4.0")
    outage.log(61, "ERROR", "Read timed out").logs("WARNING", "`old` is deprecated", start=60)
    outage.metric("p99_ms", 120, 160).metric("requests_per_second", 40, 90).metric("rss_mb", 300)

    result = outage.diagnose("It feels slow, and there are errors since the deploy")

    assert (result.outcome, result.root_cause) == ("not_reproduced", None)


def test_the_first_failure_is_the_cause_of_the_louder_ones_that_follow(outage):
    outage.logs("ERROR", "deadlock detected in transaction {n}", start=60, every=1)
    outage.logs("ERROR", "Timed out waiting for a connection from the pool", start=68, every=0.1)

    result = outage.diagnose("500s")

    assert result.root_cause.kind == "locks"
    assert "pool" in rejected(result)


def test_an_error_that_thins_out_with_the_traffic_has_not_ended(outage):
    dry = "Timed out waiting for a connection from the pool"
    outage.logs("ERROR", dry, start=60).logs("ERROR", dry, start=62, end=78, every=0.1)
    outage.logs("INFO", "Served cart {n} to a customer", start=62, end=78, every=0.05)
    outage.metric("error_rate", 0.001, 0.3)

    assert outage.diagnose("500s").root_cause.kind == "pool-exhausted"


def test_a_crash_is_tied_to_the_commit_that_touched_its_line_and_not_the_latest(outage):
    guilty = outage.commit(
        -90, "Rename a key", {"shop/cart.py": "def total(cart):\n    price = cart['cost']\n"}
    )
    outage.commit(55, "Be polite", {"shop/mail.py": "GREETING = 'Dear customer'\n"})
    outage.logs("ERROR", "Unhandled exception", start=60, exc_info=CRASH)

    result = outage.diagnose("Carts answer 500")

    assert result.incident.commit == guilty
    assert (result.root_cause.file, result.root_cause.line) == ("shop/cart.py", 2)
    assert "Be polite" in rejected(result)


def test_include_leaves_the_other_files_of_the_project_out(outage):
    outage.commit(58, "Rename a key", {"shop/cart.py": "def total(cart):\n    cart['cost']\n"})
    outage.logs("ERROR", "Unhandled exception", start=60, exc_info=CRASH)

    result = outage.diagnose("Carts answer 500", include=["*.toml"])

    assert (result.incident.commit, result.root_cause.file) == (None, "")


def test_a_setting_that_was_changed_is_named(outage):
    sha = outage.commit(50, "Tidy", {"settings.toml": "pool_size = 2\n"})
    outage.log(59, "INFO", f"Deployed {sha[:8]}")
    outage.logs("ERROR", "connection pool exhausted", start=60)

    cause = outage.diagnose("Errors since the deploy").root_cause

    assert (cause.kind, cause.place) == ("bad-config", "settings.toml:1")
    assert "`pool_size = 20` to `pool_size = 2`" in cause.summary


@pytest.mark.parametrize(("minute", "doubted"), [(59, True), (20, False)])
def test_a_deploy_that_names_nothing_of_it_is_doubted_only_if_just_before(outage, minute, doubted):
    outage.commit(-600, "Close the file", {"shop/log.py": "file.close()\n"})
    sha = outage.commit(10, "Greet", {"shop/mail.py": "GREETING = 'Hi'\n"})
    outage.log(5, "INFO", "Deployed version 1.0.0").log(minute, "INFO", f"Deployed {sha[:8]}")

    result = outage.logs("ERROR", "connection pool exhausted", start=60).diagnose("Errors")

    assert result.incident.commit is None
    assert ("not ruled out" in result.root_cause.summary) == doubted


def test_a_deploy_beside_a_full_disk_is_not_blamed(outage):
    outage.log(59, "INFO", "Deployed version 2.4.0")
    outage.logs("ERROR", "No space left on device", start=60)

    assert "2.4.0" not in outage.diagnose("Errors since the deploy").root_cause.summary


@pytest.mark.parametrize(("minute", "blamed"), [(59, True), (75, False), (15, False)])
def test_with_nothing_logged_a_deploy_is_the_cause_only_just_before(outage, minute, blamed):
    outage.log(minute, "INFO", "Deployed version 2.4.0").metric("p99_ms", 120, 2000)

    result = outage.diagnose("p99 is 2 s since the deploy")

    assert result.outcome == ("diagnosed" if blamed else "inconclusive")
    assert "2.4.0" in (result.root_cause.summary if blamed else rejected(result))


def test_a_slowness_that_worsens_after_a_later_deploy_began_with_its_first_step(outage):
    outage.logs("WARNING", "Slow query took {n} ms: SELECT * FROM items WHERE cart = ?", start=40)
    outage.log(80, "INFO", "Deployed version 2.4.0")
    outage.metric("p99_ms", 20, lambda minutes: 200 + 300 * max(minutes - 41, 0), start=40)

    result = outage.diagnose("It is slow since the last deploy")

    assert (result.root_cause.kind, result.incident.onset) == ("slow-query", at(40))
    assert "2.4.0" in rejected(result)
    assert "then grew" in result.incident.symptoms[0]


def test_of_two_commits_that_fit_equally_neither_is_blamed(outage):
    outage.commit(50, "Greet", {"shop/mail.py": "GREETING = 'Hi'\n"})
    outage.commit(55, "Count", {"shop/count.py": "COUNT = 1\n"})

    assert outage.metric("p99_ms", 120, 2000).diagnose("Slow").outcome == "inconclusive"


@pytest.mark.parametrize(("rush_ends", "kind"), [(END, "load"), (68, "pool-exhausted")])
def test_traffic_is_the_cause_only_if_it_lasts_as_the_trouble_does(outage, rush_ends, kind):
    outage.metric("requests_per_second", 40, 200, end=rush_ends)

    result = outage.logs("ERROR", "connection pool exhausted", start=60).diagnose("Errors")

    assert result.root_cause.kind == kind
    assert "pool" in result.root_cause.summary


def test_a_leak_is_the_cause_of_running_out_of_memory(outage):
    outage.metric("rss_mb", 300, lambda minutes: 300 + 8 * minutes, start=20, noise=0.005)
    outage.logs("ERROR", "Worker {n} was sent SIGKILL! Perhaps out of memory?", start=100)

    assert outage.diagnose("Workers crash").root_cause.kind == "memory-leak"


def test_a_slow_leak_is_not_the_cause_of_a_sudden_failure(outage):
    outage.metric("rss_mb", 300, lambda minutes: 300 + 2 * minutes, start=0, noise=0.005)
    outage.logs("ERROR", "password authentication failed for user shop", start=80)

    assert outage.diagnose("Logins fail").root_cause.kind == "credentials"


def test_a_cache_that_warms_up_is_no_leak(outage):
    outage.metric("rss_mb", 300, lambda minutes: 300 + 20 * min(minutes, 15), start=5, noise=0.005)

    assert outage.diagnose("Is it leaking?").root_cause is None


def test_an_incident_that_is_over_is_explained_too(outage):
    outage.logs("ERROR", "lookup ledger.internal: no such host", start=40, end=55, every=0.2)

    result = outage.metric("error_rate", 0.002, 0.4, start=40, end=55).diagnose("A blip of errors")

    assert result.root_cause.kind == "dns"


def test_a_log_that_is_all_trouble_is_explained_by_most_of_it(tmp_path):
    outage = Outage(tmp_path, noise=False).logs("INFO", "Tick {n}", every=2)

    result = outage.logs("ERROR", "accept: Too many open files").diagnose("It is down")

    assert result.root_cause.kind == "file-limit"


def test_a_log_of_a_few_lines_is_enough(tmp_path):
    outage = Outage(tmp_path, noise=False)
    for minute in range(6):
        outage.log(minute, "INFO", f"Served cart {minute}")
    for minute in range(6, 10):
        outage.log(minute, "ERROR", 'column "coupon" does not exist')

    assert outage.diagnose("Errors").root_cause.kind == "schema"


@pytest.mark.parametrize(("query", "holds"), [("node-7", True), ("node-3", False)])
def test_a_runbook_s_cause_stands_or_falls_by_its_checks(outage, query, holds):
    args = f"{{query: {query}, since: $onset}}"
    book = RUNBOOK.format(cause="A node is bad", tool="search_logs", args=args)
    write_files(outage.folder, {"books/checkout.md": book})
    outage.log(10, "INFO", "node-3 joined").logs("ERROR", "Bad block on node-7", start=60)

    result = outage.diagnose("Checkout errors", documents=[str(outage.folder / "books")])

    assert result.root_cause.summary.startswith("A node is bad.") == holds
    assert ("A node is bad" in rejected(result)) != holds


def test_a_runbook_cannot_call_a_tool_that_acts(outage):
    book = RUNBOOK.format(cause="Restart", tool="execute_remediation", args="{name: restart}")
    write_files(outage.folder, {"checkout.md": book})
    outage.logs("ERROR", "Bad block", start=60)
    session = outage.run("Checkout errors", documents=[str(outage.folder / "checkout.md")])

    assert diagnosed(session).root_cause.kind == "logged-error"
    assert "execute_remediation" not in {
        call.tool for _, call in facts(session.run.journal.events, ToolCall)
    }


def test_a_source_that_is_down_is_named_and_the_run_goes_on(outage):
    down = {"prometheus_url": f"http://127.0.0.1:{free_port()}"}
    quiet = outage.diagnose("Errors", **down)
    result = outage.logs("ERROR", "No space left on device", start=60).diagnose("Errors", **down)

    assert quiet.outcome == "inconclusive"
    assert result.root_cause.kind == "disk-full"
    assert [s.source for s in result.incident.sources if s.state == "down"] == ["prometheus"]
    assert "prometheus: down" in Path(result.report).read_text(encoding="utf-8")


def test_with_no_source_it_says_what_to_give(tmp_path):
    result = Outage(tmp_path, noise=False).diagnose("It is slow")

    assert result.outcome == "inconclusive"
    assert "--file" in Path(result.report).read_text(encoding="utf-8")


def test_logs_that_do_not_measure_latency_do_not_clear_a_slow_service(outage):
    result = outage.diagnose("It is slow")

    assert result.outcome == "inconclusive"
    assert "none of them measures latency" in Path(result.report).read_text(encoding="utf-8")


def test_a_dependency_s_latency_explains_the_service_s(outage):
    outage.metric("http_p99_ms", 100, 900).metric("payments_latency_ms", 20, 820)
    outage.metric("cache_latency_ms", 1, 5)

    assert "payments" in outage.diagnose("Checkout is slow").root_cause.summary


def test_when_stuck_it_reads_the_file_that_the_user_names(outage):
    elsewhere = Outage(outage.folder / "db", noise=False).logs("INFO", "Checkpoint {n}")
    (log,) = elsewhere.logs("WARNING", "deadlock detected", start=60).write()
    session = outage.metric("p99_ms", 100, 900).run("Slow")
    session.run.user = User(ask=lambda question: f"Look at {log}, please")

    assert diagnosed(session).root_cause.kind == "locks"


def test_a_second_look_repeats_no_hypothesis(outage):
    with outage.logs("ERROR", "No space left on device", start=60).run("Errors") as session:
        investigate_incident(session, 600)
        first = finish_run(session.run)
        investigate_incident(session, 600)
        second = finish_run(session.run)

    assert second.root_cause.summary == first.root_cause.summary
    assert [(h.id, h.state) for h in second.hypotheses] == [
        (h.id, h.state) for h in first.hypotheses
    ]


def test_of_the_commits_in_a_deploy_the_one_that_changes_code_is_named(outage):
    guilty = outage.commit(40, "Count each", {"shop/count.py": "COUNT = 1\n"})
    last = outage.commit(50, "Fix a typo", {"README.md": "Shop\n"})

    result = outage.log(59, "INFO", f"Deployed {last}").metric("p99_ms", 120, 2000).diagnose("Slow")

    assert result.incident.commit == guilty
    assert "Count each" in result.root_cause.summary
    assert "typo" not in result.root_cause.summary


def test_a_log_that_the_budget_cut_short_clears_nothing(outage, monkeypatch):
    monkeypatch.setattr(log_sources, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(lines, "_BLOCK", 1000)
    ticks = count()
    for module in (log_sources, budget):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: 15 * next(ticks)))

    result = outage.logs("ERROR", "No space left on device", start=110).diagnose("Errors")

    assert result.outcome == "inconclusive"
    assert "larger --budget" in result.incident.sources[0].detail


def test_of_a_log_too_large_for_the_budget_the_end_explains_the_trouble(outage, monkeypatch):
    monkeypatch.setattr(budget, "BYTES_A_SECOND", 0)
    monkeypatch.setattr(budget, "LEAST_BYTES", 30_000)

    result = outage.logs("ERROR", "No space left on device", start=110).diagnose("Errors")

    assert "No space left" in result.root_cause.summary
    assert "Only the latest" in result.incident.sources[0].detail


def test_two_samples_do_not_show_that_all_is_well(tmp_path):
    (tmp_path / "m.csv").write_text(f"time,p99_ms\n{at(0)},40\n{at(1)},900\n")
    opened = open_incident(tmp_path, files=[str(tmp_path / "m.csv")])

    assert diagnosed(opened_run(tmp_path, "Slow", opened, Settings())).outcome == "inconclusive"


def test_a_window_that_misses_the_sources_is_named(outage):
    opened = open_incident(outage.folder, files=outage.write())
    opened = opened.model_copy(update={"since": at(END + 5).isoformat()})

    result = diagnosed(opened_run(outage.folder, "Errors", opened, Settings()))

    assert "Widen --since" in Path(result.report).read_text(encoding="utf-8")


def test_a_lead_just_an_hour_late_raises_the_question_of_time_zones(outage):
    outage.metric("p99_ms", 100, 900, start=30).logs("WARNING", "deadlock detected", start=90)

    result = outage.diagnose("Slow")

    assert result.outcome == "inconclusive"
    assert "AD_LOG_TIMEZONE" in Path(result.report).read_text(encoding="utf-8")


def test_a_recalled_cause_that_does_not_fit_is_tested_first_and_falls(outage, monkeypatch):
    past = Recollection("As in run 1: A disk is full.", 0.4, "e1", None)
    monkeypatch.setattr(playbook, "recall", lambda *_: [past])
    outage.logs("ERROR", "No space left on device", start=90)
    session = outage.logs("ERROR", "deadlock detected", start=40, every=0.1).run("Checkout errors")

    result = diagnosed(session)

    tested = [
        call for _, call in facts(session.run.journal.events, ToolCall) if call.tool == "line_up"
    ]
    disk = next(s for s in latest_timeline(session.run)[1].signals if "No space" in s.name)
    assert tested[0].arguments["cause"] == disk.id
    assert result.root_cause.kind == "locks"
    assert "disk is full" in rejected(result)
