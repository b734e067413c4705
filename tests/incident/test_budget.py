"""Logs that are larger than a budget can afford."""

import gzip

import pytest

from autodebugger.incident.logs import budget
from tests.support.repos import write_files
from tests.support.signals import asking

START = 1_773_489_600
LINE = 100


def log(first, end):
    return "".join(f"{START + n} INFO sold".ljust(LINE - 1, ".") + "\n" for n in range(first, end))


@pytest.fixture
def read(tmp_path, monkeypatch):
    """With room for 300 lines."""
    monkeypatch.setattr(budget, "LEAST_BYTES", 300 * LINE)
    monkeypatch.setattr(budget, "_STRIDE", 10 * LINE)

    def read(logs, **window):
        ask = asking(write_files(tmp_path, logs), log_files=["."])
        with budget.reading_within(0):
            found = ask("search_logs", query="", **{k: str(START + v) for k, v in window.items()})
        span = (found.first.timestamp() - START, found.last.timestamp() - START)
        return span, {source.source: source.state for source in found.sources}

    return read


def test_the_end_is_read_and_the_rest_is_said_to_be_missing(read):
    assert read({"app.log": log(0, 2000)}) == ((1701, 1999), {"app.log": "partial"})


def test_a_window_is_found_anywhere_in_the_file(read):
    logs = {"app.log": log(0, 2000)}

    assert read(logs, since=400, until=600) == ((400, 600), {"app.log": "ok"})
    (first, last), states = read(logs, until=900)
    assert (600 <= first < 650, last, states) == (True, 900, {"app.log": "partial"})


def test_rotated_parts_leave_no_hole_and_a_small_log_beside_them_is_read_whole(read):
    logs = {
        "app.log": log(1900, 2000),
        "app.log.1": log(1000, 1900),
        "app.log.2.gz": gzip.compress(log(0, 1000).encode()),
        "deploys.log": log(1800, 1810),
    }

    assert read(logs) == (
        (1711, 1999),
        {"app.log": "ok", "app.log.1": "partial", "app.log.2.gz": "partial", "deploys.log": "ok"},
    )
    assert read(logs, since=100, until=200)[0] == (100, 200)
