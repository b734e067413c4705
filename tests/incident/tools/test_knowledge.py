import random

import pytest

from autodebugger.incident.knowledge import library
from autodebugger.incident.knowledge.library import Library
from autodebugger.incident.knowledge.runbooks import read_document
from autodebugger.incident.tools.knowledge import get_known_issues
from autodebugger.investigation.protocol.checks import holds
from autodebugger.journal.facts import RootCause, RunStarted
from autodebugger.journal.facts.protocol import Check
from autodebugger.session.run import User
from autodebugger.session.runs import start_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.tools.dispatch import call, dispatch
from tests.support.repos import make_session, write_files
from tests.support.signals import asking

START = 1_773_489_600
RUNBOOK = """\
---
tags: mail, smtp
remediations: [restart_mailer]
---
Receipts are late
=================

Customers get no receipt.

```sh
# not a heading
```

## The mail queue is stuck

Drain the queue.

```check
tool: search_logs
args: {query: relay, since: 14:00, until: 2026-03-14}
expect: {path: total, op: ">", value: 0}
```
"""
SIGNS = {
    "Connections are taken": (
        "QueuePool limit of size 5 overflow 10 reached, connection timed out",
        "pool_in_use",
    ),
    "The database has no": ("FATAL: sorry, too many clients already", ""),
    "The service leaks": ("", "rss_mb"),
    "Transactions are": ("sqlite3.OperationalError: database is locked", ""),
    "A dependency's host": ("socket.gaierror: [Errno -2] Name or service not known", ""),
    "A dependency's cert": ("[SSL: CERTIFICATE_VERIFY_FAILED] self-signed certificate", ""),
    "The disk is full": ("OSError: [Errno 28] No space left on device", ""),
    "The service has run out": ("OSError: [Errno 24] Too many open files", ""),
    "Threads are": ("", "threads"),
    "The code and the": ('column "vat" of relation "orders" does not exist', ""),
    "A module that": ("ModuleNotFoundError: No module named 'stripe'", ""),
}
"""For each cause in our runbooks: the error that it logs, and the metric that it makes grow."""


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    documents = Library.of((), tmp_path_factory.mktemp("empty")).documents
    assert [fault for document in documents for fault in document.faults] == []
    return [cause for document in documents for cause in document.runbook.causes]


@pytest.mark.parametrize("fault", [*SIGNS, None])
def test_our_checks_hold_for_their_own_fault_and_for_no_other(tmp_path, causes, fault):
    error, growing = SIGNS.get(fault, ("", ""))
    columns = ("pool_in_use", "rss_mb", "threads")
    rows = ([START + n, *(20 + n * (name == growing) for name in columns)] for n in range(30))
    files = {
        "app.log": f"{START + 9} ERROR {error or 'card declined'}\n" * 5,
        "m.csv": "\n".join(",".join(map(str, row)) for row in [["time", *columns], *rows]),
    }
    settings = Settings(log_files=["app.log"], metric_files=["m.csv"])

    def passes(check):
        arguments = {k: str(START) if v == "$onset" else v for k, v in check.args.items()}
        return holds(Check(**check.expect), dispatch(session, check.tool, arguments).output)[0]

    with make_session(write_files(tmp_path, files), settings) as session:
        held = [cause.statement for cause in causes if all(map(passes, cause.checks))]
    assert [statement[: len(fault or "")] for statement in held] == [fault] * bool(fault)
    assert len(causes) == len(SIGNS)


@pytest.mark.parametrize(
    ("symptom", "runbook"),
    [
        ("pods get OOMKilled every night", "memory"),
        ("psycopg_pool.PoolTimeout", "connection-pool"),
        ("calls to payments hang", "dependencies"),
        ("slow queries on /orders", "slow-queries"),
        ("Where are my receipts?", "mail"),
        ('SMTP" OR (NEAR *', "mail"),
        ("mail", "mail"),
    ],
)
def test_a_symptom_finds_its_runbook(tmp_path, symptom, runbook):
    ask = asking(write_files(tmp_path, {"docs/ops/mail.md": RUNBOOK}), runbook_paths=["docs"])

    assert ask("search_runbooks", query=symptom).runbooks[0].id == runbook
    assert ask("get_troubleshooting_guide", topic=symptom).runbook.id == runbook


def test_nothing_fits_words_that_no_runbook_has(tmp_path):
    assert asking(tmp_path)("search_runbooks", query="the unicorn is in it").total == 0
    assert asking(tmp_path)("get_troubleshooting_guide", topic="?").runbook is None


def test_a_runbook_saved_on_windows_gives_its_cause_and_checks_and_replaces_ours(tmp_path):
    typed = RUNBOOK.replace("remediations:", "Remediations:").replace("tool:", "Tool:")
    typed = typed.replace(
        '{path: total, op: ">", value: 0}', "\n\tpath: total\n\tOp: Above\n\tvalue: 0"
    )
    write_files(tmp_path, {"docs/memory.MD": typed.replace("\n", "\r\n").encode("utf-16")})

    runbook = asking(tmp_path, runbook_paths=["docs"])(
        "get_troubleshooting_guide", topic="memory"
    ).runbook

    (cause,) = runbook.causes
    assert (runbook.title, runbook.remediations) == ("Receipts are late", ("restart_mailer",))
    assert (cause.statement, cause.text) == ("The mail queue is stuck", "Drain the queue.")
    assert cause.checks[0].args == {"query": "relay", "since": "14:00", "until": "2026-03-14"}
    assert cause.checks[0].expect == {"path": "total", "op": "above", "value": 0}


@pytest.mark.parametrize(
    ("block", "said"),
    [("tool: [", "expected"), ("tool: x", "expect: Field required"), ("a: &a [1]\nb: *a", "alias"),
     ("tool: x\nexpect: {path: a, op: near}", "op: Input should be")],
)  # fmt: skip
def test_a_wrong_check_is_named_and_takes_its_cause_with_it(tmp_path, block, said):
    write_files(tmp_path, {"mail.md": f"{RUNBOOK}\n```check\n{block}\n```\n"})

    found = asking(tmp_path, runbook_paths=["mail.md", "gone"])("search_runbooks", query="receipts")

    assert (found.runbooks[0].id, found.runbooks[0].causes) == ("mail", ())
    assert "check at line 24" in found.summary and said in found.summary
    assert "gone is down" in found.summary


def test_runbooks_past_the_limit_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "MAX_CHARACTERS", 100)
    write_files(tmp_path, dict.fromkeys(("a.md", "b.md", "c.md"), RUNBOOK))

    reports = Library.of([tmp_path], tmp_path).reports

    assert [(each.source, each.state) for each in reports] == [("a.md", "ok"), ("b.md", "down")]


def test_damaged_runbooks_never_crash(tmp_path):
    chance, path = random.Random(5), tmp_path / "a.md"
    scraps = [
        "\n",
        ": ",
        "!!set ",
        "!!int ",
        "!!float ",
        "!!bool ",
        "? ",
        "- ",
        "[",
        "\0",
        "```",
        '"\\ud800"',
    ]
    for _ in range(60):
        at = chance.choice([n + 1 for n, letter in enumerate(RUNBOOK) if letter in " \n"])
        path.write_text(RUNBOOK[:at] + chance.choice(scraps) + RUNBOOK[at:])

        assert read_document(path, "a.md").runbook.model_dump_json()


def test_past_runs_with_a_cause_and_written_incidents_are_known_issues(tmp_path):
    files = {
        "docs/postmortems/may.md": "# Checkout was down\nAn hour.\n## Root cause\nAn expired key.",
        "docs/known-issues.md": "## Checkout is slow on Mondays\nA backup.\n## Fonts\nOld.",
        "docs/checkout.md": "# How checkout works\n\nWell.\n",
    }
    settings = Settings(runbook_paths=["docs"])
    workspace = Workspace.of(write_files(tmp_path, files), settings)

    def started(objective):
        return start_session(
            workspace, settings, RunStarted(command="debug", repo="", objective=objective), User()
        )

    past = [("Checkout answers 500", "An empty cart."), ("Checkout answers 500", "An empty cart."),
            ("Login fails", "A wrong salt."), ("Checkout again", "")]  # fmt: skip
    for objective, cause in past:
        with started(objective) as session:
            if cause:
                session.run.record(
                    RootCause(summary=cause, file="a.py", line=3, confidence=0.9), ["e1"]
                )
    with started("Checkout fails") as session:
        found = call(session, get_known_issues, query="checkout").value

    assert found.total == 3
    assert {(issue.cause, issue.place) for issue in found.issues} == {
        ("An empty cart.", "a.py:3"),
        ("An expired key.", ""),
        ("A backup.", ""),
    }
