#!/usr/bin/env python3
"""Score two usual ways of finding a fault on the live bugs, for comparison.

traceback: the repo's frames of the exception, innermost first.
ochiai:    lines ranked by coverage of the failing and the passing requests, as
           FauxPy does with tests. Ties count as their average over all orders.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from score import Place, Span, fault_places, first_hit, function_at, statement_at
from stage import load_case, stage
from verify import send, serve

TRACER = """
import json, os, sys, threading
root, log = os.environ["TRACE_ROOT"] + os.sep, os.environ["TRACE_LOG"]
out = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def trace(frame, event, arg):
    if not frame.f_code.co_filename.startswith(root):
        return None
    places = [(frame, frame.f_lineno)] if event == "line" else []
    step = arg[2] if event == "exception" else None
    while step:
        places.append((step.tb_frame, step.tb_lineno))
        step = step.tb_next
    ours = [(f.f_code.co_filename, n) for f, n in places if f.f_code.co_filename.startswith(root)]
    if ours:
        os.write(out, json.dumps([event, [(f[len(root):], n) for f, n in ours]]).encode() + b"\\n")
    return trace
sys.settrace(trace)
threading.settrace(trace)
"""


def observe(port: int, request: dict[str, object], log: Path) -> tuple[set[Place], list[Place]]:
    """Send a request; return the lines that ran and the last exception's frames."""
    log.write_bytes(b"")
    send(port, request)
    time.sleep(0.1)
    events = [json.loads(row) for row in log.read_text(encoding="utf-8").splitlines()]
    lines = {(file, n) for kind, places in events if kind == "line" for file, n in places}
    raised = [places for kind, places in events if kind == "exception"]
    return lines, [(file, n) for file, n in reversed(raised[-1])] if raised else []


def chance_in_top(scores: dict[Span, float], faults: set[Span], top: int) -> float:
    """Return the chance that a fault is among the first `top`, with ties shuffled."""
    best = max((scores[span] for span in faults & scores.keys()), default=None)
    if best is None:
        return 0.0
    tied = [span for span, value in scores.items() if value == best]
    room = max(0, min(len(tied), top - sum(value > best for value in scores.values())))
    clean = sum(span not in faults for span in tied)
    return 1 - math.comb(clean, room) / math.comb(len(tied), room)


def measure(case_dir: Path) -> dict[str, float]:
    """Return both baselines' hits on one case."""
    case = load_case(case_dir)
    with tempfile.TemporaryDirectory() as scratch:
        repo, log = Path(scratch, "service").resolve(), Path(scratch, "log")
        Path(scratch, "sitecustomize.py").write_text(TRACER, encoding="utf-8")
        traced = ["env", f"PYTHONPATH={scratch}", f"TRACE_ROOT={repo}", f"TRACE_LOG={log}"]
        with serve(repo, [*traced, *stage(case_dir, repo)["server"]]) as port:
            for request in [*case["setup"], {"method": "GET", "path": "/warm-up"}]:
                send(port, request)
            failing, frames = observe(port, case["repro"], log)
            passing = [observe(port, check["request"], log)[0] for check in case["passing"]]
        frames = frames if case["kind"] == "crash" else []
        hits: dict[str, float] = {}
        for unit, at, top in (
            ("function", function_at, 1),
            ("line", statement_at, 1),
            ("line", statement_at, 5),
        ):
            faults = {at(repo, place) for place in fault_places(case)}
            scores: dict[Span, float] = {}
            for place in failing:
                value = 1 / math.sqrt(1 + sum(place in lines for lines in passing))
                scores[at(repo, place)] = max(value, scores.get(at(repo, place), 0))
            rank = first_hit((at(repo, place) for place in frames), faults)
            hits[f"traceback_{unit}_top{top}"] = float(1 <= rank <= top)
            hits[f"ochiai_{unit}_top{top}"] = chance_in_top(scores, faults, top)
    return hits


def main() -> int:
    """Print a line per case, then the totals as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case_dirs", type=Path, nargs="+", metavar="CASE_DIR")
    total: Counter[str] = Counter()
    case_dirs = parser.parse_args().case_dirs
    for case_dir in case_dirs:
        hits = dict(sorted(measure(case_dir).items()))
        total.update(hits)
        print(f"{case_dir.name:36}", *(f"{value:.2f}" for value in hits.values()), flush=True)
    print(json.dumps({"cases": len(case_dirs)} | {k: round(v, 1) for k, v in total.items()}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
