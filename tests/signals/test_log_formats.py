"""One event, as each kind of log would have it."""

import bz2
import gzip
import json
import logging
import lzma
import os
import random
import time
from datetime import UTC, datetime

import pytest

from autodebugger.signals.logs import lines
from tests.support.signals import TRACEBACK, asking

NOON = datetime(2026, 3, 14, 12, 0, 5, tzinfo=UTC)
ISO = "2026-03-14T12:00:05Z"
NANO = "2026-03-14T12:00:05.000000000Z"
EPOCH = int(NOON.timestamp())

STAMPS = [
    ISO, NANO, "2026-03-14 12:00:05,000", "2026-03-14T13:00:05+01:00", "2026-03-14 07:00:05 -0500",
    "2026-03-14 12:00:05.000 UTC", "2026-03-14 13:00:05 CET", "2026-03-14 14:00:05 GMT+02:00",
    "2026-03-14 17:30:05+05:30", "2026-03-14 12:00:05 +0000 UTC", "2026/03/14 12:00:05",
    "14/Mar/2026:13:00:05 +0100", "14/Mar/2026 12:00:05", "14-Mar-2026 12:00:05", "Mar 14 12:00:05",
    "Sat Mar 14 12:00:05 2026", "Sat, 14 Mar 2026 12:00:05 GMT", "March 14, 2026 12:00:05 PM",
    "14.03.2026 12:00:05", "03/14/2026 08:00:05 AM EDT", "03/14/26 12:00:05", "20260314T120005Z",
    "12:00:05", f"{EPOCH}", f"{EPOCH}.000", f"{EPOCH}000", f"{EPOCH}000000000",
]  # fmt: skip
ERRORS = [
    "2026-03-14 12:00:05,000 - shop.db - ERROR - no café",
    "2026-03-14 12:00:05,000 ERROR [shop.db] no café",
    "2026-03-14 12:00:05,000 [ERROR] shop.db: no café",
    "ERROR 2026-03-14 12:00:05,000 no café",
    "shop.db 2026-03-14 12:00:05 ERROR no café",
    "[2026-03-14 12:00:05,000] ERROR in app: no café",
    "[2026-03-14 12:00:05 +0000] [41] [ERROR] no café",
    "[2026-03-14 12:00:05,000: ERROR/ForkPoolWorker-1] no café",
    "2026-03-14 12:00:05.000 | ERROR    | shop.db:load:40 - no café",
    "2026-03-14 12:00:05 [error    ] no café",
    "\x1b[32m2026-03-14 12:00:05\x1b[0m \x1b[31mERROR\x1b[0m no café",
    f'time={ISO} level=error msg="no café" pod=a',
    f'ts={EPOCH} lvl=err msg="no caf\\u00e9"',
    json.dumps({"time": ISO, "level": "error", "msg": "no café"}),
    json.dumps({"asctime": "2026-03-14 12:00:05,000", "levelname": "ERROR", "message": "no café"}),
    json.dumps({"@timestamp": ISO, "log": {"level": "ERROR"}, "message": "no café"}),
    json.dumps({"timestamp": EPOCH, "level": "error", "event": "no café"}),
    json.dumps({"time": EPOCH * 1000, "level": 50, "pid": 1, "msg": "no café"}),
    json.dumps({"@timestamp": ISO, "message": "ERROR:shop:no café"}),
    json.dumps([{"time": ISO, "severity": "ERROR", "textPayload": "no café"}], indent=2),
    f"{NANO} " + json.dumps({"level": "error", "msg": "no café"}),
]
REQUESTS = [
    (
        '10.0.0.1 - - [14/Mar/2026:12:00:05 +0000] "GET /o/7?a=1 HTTP/1.1" 502 17 "-" "curl/8 2s"',
        None,
    ),
    ('::1 - bo [14/Mar/2026:12:00:05 +0000] "GET /o/7?a=1 HTTP/2.0" 502 17 "-" "curl" 0.250', 0.25),
    ('[14/Mar/2026 12:00:05] "GET /o/7?a=1 HTTP/1.1" 502 17', None),
    ('INFO:     127.0.0.1:5000 - "GET /o/7?a=1 HTTP/1.1" 502 Bad Gateway', None),
    (f"{ISO} INFO GET /o/7?a=1 -> 502 in 250 ms", 0.25),
    (f'time={ISO} method=GET path="/o/7?a=1" status=502 duration=250ms', 0.25),
    (json.dumps({"method": "GET", "path": "/o/7?a=1", "status": 502, "duration_ms": 250}), 0.25),
    (
        json.dumps({"request": "GET /o/7?a=1 HTTP/1.1", "status": "502", "request_time": "0.25"}),
        0.25,
    ),
]
FAILURE = f"2026-03-14 12:00:05,000 ERROR shop: no café\n{TRACEBACK}\n"
WRAPPINGS = {
    "docker": lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr", "time": NANO}),
    "containerd": lambda line: f"{NANO} stderr P {line[:9]}\n{NANO} stderr F {line[9:]}",
    "kubectl --timestamps": lambda line: f"{NANO} {line}",
    "kubectl --prefix": lambda line: f"[pod/shop-7/web] {line}",
    "compose": lambda line: f"web-1  | {line}",
    "journalctl": lambda line: f"Mar 14 12:00:05 box gunicorn[41]: {line}",
}
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "truncated in place": lambda text: bytes(5000) + text.encode(),
    "gzip": lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    path = tmp_path / "my lög [1].log"

    def read(content, query="", tool="search_logs"):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (EPOCH + 600, EPOCH + 600))
        arguments = {"query": query} if tool == "search_logs" else {}
        return asking(tmp_path, log_files=[path])(tool, **arguments)

    return read


@pytest.mark.parametrize(
    "form", ["{} WARNING low", "[{}] WARNING low", '{{"ts":"{}","msg":"low"}}']
)
def test_any_usual_timestamp_is_read(read, form):
    found = read("\n".join(f"{form.format(stamp)}" for stamp in STAMPS))

    assert found.unread_lines == 0
    assert {STAMPS[r.line - 1]: (r.time, r.message) for r in found.records} == dict.fromkeys(
        STAMPS, (NOON, "low")
    )


@pytest.mark.parametrize("line", ERRORS)
def test_time_level_and_message_are_found_in_each_format(read, line):
    found = read(line, "CAFÉ")

    assert [(r.time, r.level, r.message) for r in found.records] == [(NOON, "error", "no café")]
    assert found.unread_lines == 0


@pytest.mark.parametrize(("line", "seconds"), REQUESTS)
def test_a_request_is_found_and_a_5xx_is_an_error(read, line, seconds):
    (failing,) = read(line, tool="get_error_logs").failing_requests

    assert failing.route == "GET /o/<*>"
    assert dict(failing.example) == {
        "method": "GET",
        "path": "/o/7?a=1",
        "status": 502,
        "seconds": seconds,
    }


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_traceback_stays_whole_in_a_containers_log(read, wrapping):
    (record,) = read("\n".join(map(WRAPPINGS[wrapping], FAILURE.splitlines()))).records

    assert (record.time, record.message, record.traceback) == (NOON, "no café", TRACEBACK)


@pytest.mark.parametrize("block", [lines._BLOCK, 17])
@pytest.mark.parametrize("saving", SAVINGS)
def test_how_a_file_was_saved_or_where_a_block_ends_makes_no_difference(
    read, monkeypatch, saving, block
):
    monkeypatch.setattr(lines, "_BLOCK", block)

    found = read(SAVINGS[saving](FAILURE * 2))

    assert [(r.line, r.message, r.traceback) for r in found.records] == [
        (n, "no café", TRACEBACK) for n in (1, 9)
    ]


@pytest.mark.parametrize(
    "line",
    [
        f"level=error msg=failed exc_info={json.dumps(TRACEBACK)}",
        f"level=error msg=failed\n{TRACEBACK}",
        json.dumps({"level": "error", "msg": "failed", "exception": TRACEBACK}),
        json.dumps({"level": "error", "msg": f"failed\n{TRACEBACK}"}),
        f"ERROR:shop:failed {TRACEBACK}",
    ],
)
def test_a_traceback_is_found_in_a_field_or_in_the_message(read, line):
    (record,) = read(line).records

    assert (record.message, record.traceback) == ("failed", TRACEBACK)


def _chained():
    try:
        raise KeyError("a7")
    except KeyError as error:
        raise ValueError("bad date 2026-01-01 10:00:00\nDETAIL: see above") from error


def _grouped():
    raise ExceptionGroup("two tasks", [KeyError("a7"), OSError("disk")])


@pytest.mark.parametrize(
    ("fail", "exception"),
    [
        (_chained, "ValueError: bad date 2026-01-01 10:00:00"),
        (_grouped, "ExceptionGroup: two tasks (2 sub-exceptions)"),
    ],
)
def test_what_pythons_logging_really_writes_is_one_record_each(read, tmp_path, fail, exception):
    handler = logging.FileHandler(tmp_path / "real.txt")
    handler.formatter = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.formatter.converter = time.gmtime
    log = logging.Logger("shop")
    log.addHandler(handler)
    try:
        fail()
    except Exception:
        log.exception("failed")
    log.info("next")
    handler.close()

    found = read((tmp_path / "real.txt").read_text())

    assert [(r.logger, r.message, r.exception) for r in found.records] == [
        ("shop", "failed", exception),
        ("shop", "next", ""),
    ]
    assert (found.records[0].frames[-1].function, found.unread_lines) == (fail.__name__, 0)


def test_a_bare_traceback_is_an_error_of_its_own_with_the_time_before_it(read):
    found = read(f"{ISO} INFO ready\n{TRACEBACK}\n{TRACEBACK}\n", "KeyError")

    assert [(r.line, r.time, r.level) for r in found.records] == [
        (2, NOON, "error"),
        (9, NOON, "error"),
    ]


def test_a_date_in_a_message_is_not_the_records_time(read):
    old = "2019-01-01 10:00:00"

    found = read(f"{ISO} INFO ready\nINFO:shop:since {old}\nthe user was born on {old}\n")

    assert ([record.time for record in found.records], found.unread_lines) == ([NOON] * 3, 1)


def test_unread_lines_are_counted_shown_and_still_searched(read):
    text = f'{ISO} INFO a\n\nstray\n{{"msg": "cut\n{"x" * (lines.MAX_LINE + 9)}\n{ISO} INFO b'

    found = read(text, "stray")

    assert (found.lines, found.unread_lines, found.total) == (6, 3, 1)
    assert [example.line for example in found.unread_examples] == [3, 4, 5]
    assert "3 lines could not be read" in found.summary


def test_an_archive_that_is_cut_short_gives_what_it_has(read):
    packed = gzip.compress("".join(f"{ISO} INFO sale {n}\n" for n in range(500)).encode())

    found = read(packed[: len(packed) // 2])

    assert 100 < found.total < 500
    assert (found.sources[0].state, "cut short" in found.summary) == ("partial", True)


def test_damaged_logs_never_crash_and_every_line_is_accounted_for(read):
    chance = random.Random(7)
    wrapped = [wrap(line) for wrap in WRAPPINGS.values() for line in FAILURE.splitlines()]
    samples = [*ERRORS, *(line for line, _ in REQUESTS), *FAILURE.splitlines(), *wrapped, *STAMPS]
    scraps = ['"', "{", "}", "=", "\\ud800", "9" * 30, "1e999", "NaN", "null", "[]", "İ", "٣", "-"]
    for _ in range(int(os.environ.get("AD_TEST_FUZZ", 25))):
        damaged = []
        for line in chance.choices(samples, k=40):
            at = chance.randrange(len(line))
            damaged.append(line[:at] + chance.choice(scraps) + line[at + chance.randrange(4) :])
        text = "\n".join(["first", *damaged, "last"])

        found = read(text, tool="analyze_log_patterns")

        assert found.sources[0].state == "ok"
        assert sum(pattern.count for pattern in found.patterns) == found.total
        assert found.lines + text.count(" stderr P") >= text.count("\n") + 1 >= found.lines
