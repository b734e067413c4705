import gzip
import json
import random
import tracemalloc

import pytest

from autodebugger.incident.logs import log_sources, patterns, scan
from autodebugger.incident.tools.logs import analyze_log_patterns, search_logs
from autodebugger.journal.facts import Progress
from autodebugger.journal.log import facts
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.tools.dispatch import call
from autodebugger.tools.results import read_result
from tests.support.repos import make_session, write_files
from tests.support.signals import TRACEBACK, asking

START = 1_773_489_600


def log(*events):
    return "".join(f"{START + second} {text}\n" for second, text in sorted(events))


def steady(seed=1):
    chance = random.Random(seed)
    return [
        *((n, f"INFO sold {chance.getrandbits(60):x} to user {n}") for n in range(600)),
        *((chance.randrange(600), f"ERROR card {n} was declined") for n in range(30)),
    ]


INCIDENT = log(
    *steady(),
    *((n, "INFO cache warm") for n in range(0, 390, 5)),
    *((n, "WARNING retrying") for n in [*range(0, 400, 50), *range(400, 600, 2)]),
    *((n, f"ERROR order {n} failed\n{TRACEBACK}") for n in range(400, 600, 4)),
    (395, "INFO deployed 4af31bc"),
)


@pytest.fixture
def ask(tmp_path):
    return asking(write_files(tmp_path, {"app.log": INCIDENT}), log_files=["app.log"])


@pytest.mark.parametrize(
    ("arguments", "total"),
    [
        ({"query": "FAILED order"}, 50),
        ({"query": '"failed order"'}, 0),
        ({"query": "db.py"}, 50),
        ({"query": r"order 4\d\d|deployed", "regex": True}, 26),
        ({"query": "", "level": "warning"}, 30 + 108 + 50),
        ({"query": "sold", "since": str(START + 10), "until": "2026-03-14 12:00:19"}, 10),
    ],
)
def test_a_search_counts_all_that_match(ask, arguments, total):
    found = ask("search_logs", limit=3, **arguments)

    assert (found.total, sum(found.counts), len(found.records)) == (total, total, min(total, 3))


@pytest.mark.parametrize("split", ["", str(START + 400)])
def test_patterns_say_what_is_new_and_what_was_always_there(ask, split):
    found = ask("analyze_log_patterns", split=split)

    assert found.split.timestamp() == START + 400
    assert [(p.template, p.trend, p.count) for p in found.patterns] == [
        ("retrying", "rising", 108),
        ("order <*> failed | KeyError: 'a7'", "new", 50),
        ("deployed <*>", "rare", 1),
        ("card <*> was declined", "steady", 30),
        ("cache warm", "gone", 78),
        ("sold <*> to user <*>", "steady", 600),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_errors_at_an_even_rate_are_not_new(tmp_path, seed):
    write_files(tmp_path, {"app.log": log(*steady(seed))})

    assert asking(tmp_path, log_files=["app.log"])("analyze_log_patterns").new_problems == 0


def test_errors_are_grouped_with_the_frame_that_raised(ask):
    first, second = ask("get_error_logs").patterns

    assert (first.count, second.count, first.example.frames[-1].line) == (50, 30, 40)


def test_a_new_reason_does_not_hide_in_an_old_message(tmp_path):
    said = {"level": "error", "msg": "the request could not be served at all", "path": "/a/1"}
    records = [said | {"error": "bad json"}, said | {"error": "pool exhausted", "status": 500}]
    records += [said | {"error": "disk full"}]
    write_files(tmp_path, {"app.log": "\n".join(map(json.dumps, records))})

    found = asking(tmp_path, log_files=["app.log"])("get_error_logs")

    assert [pattern.template for pattern in found.patterns] == [
        "the request could not be served at all | bad json",
        "GET /a/<*> 500 | the request could not be served at all | pool exhausted",
        "the request could not be served at all | disk full",
    ]


def test_past_the_most_patterns_the_rest_are_counted_together(ask, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_PATTERNS", 2)

    found = ask("analyze_log_patterns")

    assert patterns.OTHERS in [pattern.template for pattern in found.patterns]
    assert sum(pattern.count for pattern in found.patterns) == found.total


def test_a_file_brings_its_rotated_parts_and_none_is_read_twice(tmp_path):
    parts = ("app.log-20260301", "app.2026-03-02.log", "app.log.10.gz", "app.log.2", "app.log")
    texts = {f"logs/{name}": f"INFO:shop:{name}\n".encode() for name in (*parts, "app.logic.py")}
    texts["logs/app.log.10.gz"] = gzip.compress(texts["logs/app.log.10.gz"])
    write_files(tmp_path, texts)

    for places in (["logs/app.log"], ["logs"], ["logs/app.log", "logs/*.log"]):
        found = asking(tmp_path, log_files=places)("get_recent_logs")
        assert sorted(record.message for record in found.records) == sorted(parts)


def test_the_latest_records_come_from_the_end_of_a_large_file(ask, monkeypatch):
    monkeypatch.setattr(log_sources, "_TAIL_BYTES", 2000)

    found = ask("get_recent_logs", limit=2)

    assert [record.time.timestamp() for record in found.records] == [START + 598, START + 599]
    assert found.lines < 100


def test_a_snapshot_comes_back_from_behind_a_prefix(tmp_path):
    snapshot = {"id": "s1", "timestamp": START * 1000, "probe": {"id": "quote"}, "captures": {}}
    line = json.dumps({"snapshot": snapshot, "format": 1})
    write_files(tmp_path, {"a.log": f"{line}\nweb says {line}\n{json.dumps({'message': line})}\n"})

    found = asking(tmp_path, log_files=["a.log"])("search_logs", query="snapshot quote")

    assert [record.snapshot for record in found.records] == [snapshot] * 3


def test_a_concise_answer_is_short_and_its_handle_gives_the_whole_without_secrets(tmp_path):
    secret = "ghp_" + "a1B2" * 9
    write_files(tmp_path, {"app.log": INCIDENT + f"ERROR:shop:bad {secret} password=hunter2x\n"})
    with make_session(tmp_path, Settings(log_files=["app.log"])) as session:
        found = call(session, search_logs, query="", level="error")
        mined = call(session, analyze_log_patterns).value
        page = call(session, read_result, handle=found.value.handle).value
        kept = [(session.run.folder / result.handle).read_text() for result in (found.value, mined)]

        assert len(json.dumps(found.output)) < 3000 < page.total_characters
        assert page.cites == (found.event,)
        assert len(json.loads(kept[0])["result"]["records"]) == 50
        assert not any(part in text for part in ("a1B2", "hunter2") for text in kept)
        with pytest.raises(InputError, match="no artifact"):
            call(session, read_result, handle="artifacts/../../journal.sqlite")


def test_only_configured_files_and_those_of_the_repo_can_be_read(tmp_path):
    line = "INFO:shop:private\n"
    write_files(tmp_path, {"out.log": line, "repo/.env": line, "repo/logs/own.log": line})
    repo = tmp_path / "repo"
    (repo / "logs/link.log").symlink_to(tmp_path / "out.log")

    def total(settings, *only):
        return asking(repo, log_files=settings)("search_logs", query="private", sources=only).total

    assert total([], "logs/own.log") == total(["logs"]) == total([], "logs/*") == 1
    assert total([tmp_path / "out.log"], str(tmp_path / "out.log")) == 1
    assert total([], ".e*") is None
    for name in ("../out.log", "logs/link.log", ".env"):
        with pytest.raises(RefusedError):
            total([], name)


def test_with_no_log_the_total_is_unknown_and_the_settings_are_named(tmp_path):
    found = asking(tmp_path)("get_error_logs")

    assert (found.total, "log_files" in found.summary) == (None, True)


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("(", "not a regular expression"),
        ("(a{9999}){9999}", "too large"),
        ("(a|aa)+$", "took over"),
    ],
)
def test_a_wrong_or_endless_regular_expression_is_refused(tmp_path, monkeypatch, pattern, said):
    monkeypatch.setattr(scan, "_SECONDS_FOR_ONE_RECORD", 0.05)
    write_files(tmp_path, {"app.log": f"INFO:shop:{'a' * 80}!\n"})

    with pytest.raises(InputError, match=said):
        asking(tmp_path, log_files=["app.log"])("search_logs", query=pattern, regex=True)


@pytest.mark.slow
def test_a_long_read_shows_progress_and_holds_little_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(log_sources, "PROGRESS_SECONDS", 0)
    size = (tmp_path / "app.log").write_text(f"{START} INFO sold {'x' * 2000}\n" * 8000)
    with make_session(tmp_path, Settings(log_files=["app.log"])) as session:
        call(session, search_logs, query="", sources=["absent.log"])  # Imports are not counted.
        tracemalloc.start()
        try:
            found = call(session, search_logs, query="sold", limit=5).value
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        said = [progress.text for _, progress in facts(session.run.journal.events, Progress)]

    assert (found.total, peak < size / 3) == (8000, True)
    assert 10 <= len(said) <= 20 and "of 16 MB of logs" in said[-1]
