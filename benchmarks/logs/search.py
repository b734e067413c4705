"""Search logs of growing size, and report the peak memory and the CPU time of each search.

    uv run python benchmarks/logs/search.py [--megabytes 1024] [--format json] [--tool NAME]

Each search runs in a new process, through the dispatcher. The files are deleted afterwards.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/shop/views.py", line 12, in order
    return load(key)
PoolTimeout: no connection after 5.0 s"""
TOOLS = {"search_logs": {"query": "PoolTimeout"}, "get_error_logs": {}, "analyze_log_patterns": {}}


def write_log(path, megabytes, form):
    """Requests, with an error in every 500 lines and a broken line in every 5,000."""
    chance, planted = random.Random(1), {"errors": 0, "unread": 0}
    with path.open("w") as file:
        second = 1_773_489_600
        while file.tell() < megabytes * 2**20:
            second += 1
            stamp = f"{datetime.fromtimestamp(second, UTC):%Y-%m-%d %H:%M:%S}"
            for n in range(500):
                bits = chance.getrandbits(64)
                said = f"GET /orders/{bits % 99991} 200 {bits % 83}ms request={bits:016x} pod=web"
                level, said, trace = ("INFO", said, "") if n else ("ERROR", "failed", TRACEBACK)
                if form == "json":
                    record = {"time": f"{stamp}.{n:03}", "level": level, "msg": said}
                    print(json.dumps(record | ({"exc_info": trace} if trace else {})), file=file)
                else:
                    print(f"{stamp},{n:03} {level} shop.web: {said}\n{trace}".strip(), file=file)
            planted["errors"] += 1
            if second % 10 == 0:
                print('{"time": "cut sho', file=file)
                planted["unread"] += 1
    return planted


def measure(path, tool):
    """In the child."""
    from autodebugger.journal.facts import Progress, RunStarted
    from autodebugger.journal.log import facts
    from autodebugger.session.run import User
    from autodebugger.session.runs import start_session
    from autodebugger.settings import Settings
    from autodebugger.settings.workspace import Workspace
    from autodebugger.tools.dispatch import dispatch

    settings, started = Settings(log_files=[path]), RunStarted(command="tool", repo="")
    with start_session(Workspace.of(path.parent, settings), settings, started, User()) as session:
        # Imports are not timed.
        dispatch(session, tool, {**TOOLS[tool], "sources": ["absent.log"]})
        before = time.process_time()
        found = dispatch(session, tool, TOOLS[tool]).value
        seconds = time.process_time() - before
        progress = len(list(facts(session.run.journal.events, Progress)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": seconds,
        "peak": peak / (2**20 if sys.platform == "darwin" else 2**10),
        "lines": found.lines,
        "errors": found.levels["error"],
        "unread": found.unread_lines,
        "progress": progress,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument("--tool", choices=TOOLS, default="search_logs")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return print(json.dumps(measure(options.child, options.tool)))
    print("| MB | Lines | Unread | Peak MB | CPU s | Relative time per MB | Progress lines |")
    print("|---|---|---|---|---|---|---|")
    first = None
    for megabytes in (options.megabytes / 16, options.megabytes / 4, options.megabytes):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "app.log")
            planted = write_log(path, megabytes, options.format)
            child = [sys.executable, __file__, "--tool", options.tool, "--child", path]
            got = json.loads(subprocess.check_output(child))
        if any(got[name] != count for name, count in planted.items()):
            sys.exit(f"The log has {planted}, and the search found {got}.")
        each = got["seconds"] / megabytes
        first = first or each
        print(
            f"| {megabytes:,g} | {got['lines']:,} | {got['unread']:,} | {got['peak']:.0f} "
            f"| {got['seconds']:.1f} | {each / first:.2f} | {got['progress']} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
