"""How long attaching pauses a process, by each way in, as the process itself sees it.

    uv run python -m benchmarks.attach.pause [--rounds N] [--python PATH]

The process wakes every 0.2 ms and keeps the longest gap. Each round starts a new process for each
way, so the runtime is always loaded cold. "Entry" queues a statement that does nothing; "attach" is
the whole of it, with the runtime's imports, which compete for the interpreter's lock.
"""

import argparse
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.target.attach import attach, gdb, ptrace, remote_exec
from autodebugger.target.attach.preflight import python_version
from autodebugger.target.discovery import find_process
from tests.support.repos import make_repo

TARGET = 0.1
SETTLE = 0.05
# It has imported what any web server has.
WATCHER = """
import http.server, json, logging, select, sys, threading, time
entered, longest, last = False, 0.0, time.perf_counter()
while True:
    asked = select.select([sys.stdin], [], [], 0.0002)[0]
    now = time.perf_counter()
    longest, last = max(longest, now - last), now
    if asked:
        sys.stdin.readline()
        print(longest, entered or "_autodebugger_runtime" in sys.modules, flush=True)
        longest, last = 0.0, time.perf_counter()
"""
ENTER = "import __main__; __main__.entered = True"

Step = Callable[[int], object]


def longest_gap(python: str, repo: Path, step: Step | None) -> float:
    """In milliseconds, while `step` is done to a new process."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "-c", WATCHER], cwd=repo, text=True, **pipes) as process:

        def report() -> list[str]:
            print(file=process.stdin, flush=True)
            return process.stdout.readline().split()

        try:
            report()
            if step:
                step(process.pid)
            time.sleep(SETTLE)
            gap, reached = report()
        finally:
            process.kill()
    if (reached == "True") != bool(step):
        raise SystemExit("The process did not run what it was given.")
    return float(gap) * 1000


def steps_for(python: str, repo: Path) -> dict[tuple[str, str], Step]:
    def whole(method: str) -> Step:
        return lambda pid: attach(
            find_process(pid), Workspace.of(repo), Settings(), methods=[method]
        )

    entries: dict[str, Step] = {
        "gdb": lambda pid: gdb.queue(pid, ENTER),
        "ptrace": lambda pid: ptrace.queue(pid, ENTER),
    }
    with subprocess.Popen([python, "-c", "input()"], stdin=subprocess.PIPE) as idle:
        version = python_version(psutil.Process(idle.pid))
        idle.kill()
    if version and version >= remote_exec.SINCE:
        entries["remote_exec"] = lambda pid: remote_exec.queue(pid, repo / "enter.py")
    return {
        **{("entry", method): step for method, step in entries.items()},
        **{("attach", method): whole(method) for method in entries},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to attach to")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        repo = make_repo(Path(folder), {"enter.py": ENTER})
        steps = {("noise", "none"): None, **steps_for(args.python, repo)}
        gaps: dict[tuple[str, str], list[float]] = {key: [] for key in steps}
        for _ in range(args.rounds):
            for key, step in steps.items():
                gaps[key].append(longest_gap(args.python, repo, step))
    medians = {key: statistics.median(values) for key, values in gaps.items()}
    print(f"{args.python} on {platform.platform()}, {args.rounds} rounds")
    missed = False
    for (part, method), median in medians.items():
        line = (
            f"{part:7} {method:12} median {median:7.2f} ms  worst {max(gaps[part, method]):7.2f} ms"
        )
        if method not in ("none", "gdb"):
            ratio = median / medians[part, "gdb"]
            missed |= ratio > TARGET
            line += f"  1/{1 / ratio:.0f} of gdb's: {'met' if ratio <= TARGET else 'MISSED'}"
        print(line)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
