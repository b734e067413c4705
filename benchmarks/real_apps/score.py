"""Plant each fault, attach to the running service, and judge the run from outside."""

import argparse
import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks.real_apps.apps import App, run
from benchmarks.real_apps.cases import CASES, Case, Exchange
from tests.support.servers import free_port, listening, wait_for

NEAR = 3
"""A cause this many lines from the fault counts as its place, since statements span lines."""


@dataclass
class Browser:
    """A user who is logged in."""

    client: httpx.Client
    fields: dict[str, str]

    def request(self, exchange: Exchange) -> httpx.Request:
        method, path = exchange.request.split()
        form = exchange.form and exchange.form | self.fields
        return self.client.build_request(
            method, path, data=form, json=exchange.json, headers=exchange.headers
        )

    def gets_wrong(self, *exchanges: Exchange) -> str:
        """The first request with a wrong answer; empty if there is none."""
        for exchange in exchanges:
            answer = self.client.send(self.request(exchange))
            text, wanted = ("".join(each.split()) for each in (answer.text, exchange.text))
            if answer.status_code != exchange.status or wanted not in text:
                return f"{exchange.request} answers {answer.status_code} {answer.text[:200]!r}"
        return ""

    def as_curl(self, exchange: Exchange) -> str:
        request = self.request(exchange)
        words = ["curl", str(request.url), "-X", request.method]
        for name, value in request.headers.items():
            words += ["-H", f"{name}: {value}"] * (name != "host")
        body = request.read().decode()
        return shlex.join(words + ["--data-raw", body] * bool(body))


@contextmanager
def started(app: App) -> Iterator[Browser]:
    """Start the service on new data, with nothing of the debugger in it."""
    app.make_data()
    port = free_port()
    with app.log.open("wb") as log:
        server = subprocess.Popen(
            app.command(port),
            cwd=app.repo / app.folder,
            env=app.env | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        wait_for(lambda: server.poll() is not None or listening(port), timeout=180)
        if server.poll() is not None:
            raise RuntimeError(f"{app.name} did not start:\n{app.log.read_text()}")
        url, closing = f"http://127.0.0.1:{port}", {"Connection": "close"}
        with httpx.Client(base_url=url, headers=closing, timeout=120, trust_env=False) as client:
            client.get("/favicon.ico")  # A master listens before its worker has loaded the code.
            yield Browser(client, app.log_in(client))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def clean(app: App, *options: str) -> None:
    """Bytecode goes too: Python would take an edit of the same size and second for no edit."""
    app.git("clean", "-dfx", "--exclude=.venv", "--exclude=*.egg-info", *options)


def restore(app: App) -> None:
    app.git("checkout", "--force", "-B", "main", "sound")
    clean(app)
    for branch in app.git("branch", "--list", "autodebugger/*").split():
        app.git("branch", "-D", branch)


@contextmanager
def planted(app: App, case: Case) -> Iterator[tuple[Path, int]]:
    """The file and the line of the fault, which is there until the block ends."""
    restore(app)
    (file,) = app.repo.glob(case.fault.file)
    sound = file.read_text()
    before, _after = sound.split(case.fault.sound)
    try:
        file.write_text(sound.replace(case.fault.sound, case.fault.faulty))
        if case.committed:
            app.git("commit", "--all", "--allow-empty", "--message=Tidy up")
        if case.unfinished_work:
            file.write_text(f"{file.read_text()}\nSTAGED = 1\n")
            app.git("add", str(file))
            before = f"# Unstaged, and it moves every line.\n{before}"
            file.write_text(f"# Unstaged, and it moves every line.\n{file.read_text()}")
            (file.parent / "draft.py").write_text("UNTRACKED = 1\n")
        yield file, before.count("\n") + 1
    finally:
        if case.in_dependency:
            file.write_text(sound)


def checkout_state(app: App, faulty: Path) -> tuple[object, ...]:
    """The branch, the index, and every file but those that the service and the debugger own."""
    names = app.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    files = [faulty, *(app.repo / name for name in names if name)]
    return (
        app.git("status", "--porcelain=v2", "--branch"),
        app.git("worktree", "list"),
        {file: hashlib.sha256(file.read_bytes()).digest() for file in files},
    )


def debug(browser: Browser, app: App, case: Case, options: argparse.Namespace) -> dict[str, Any]:
    flags = ["--curl", browser.as_curl(case.repro), "--expect-status", str(case.repro.status)]
    flags += ["--expect-text", case.repro.text] * bool(case.repro.text)
    for exchange in case.passing:
        flags += ["--passing", exchange.request.split()[1]]
    flags += ["--commit"] * case.committed
    flags += ["--yes", "--model", "none", "--budget", str(options.budget)]
    done = subprocess.run(
        [sys.executable, "-m", "autodebugger", "debug", *flags, "--format", "json"],
        cwd=app.repo.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if options.verbose else subprocess.DEVNULL,
        text=True,
    )
    result = json.loads(done.stdout or "{}")
    return result if "outcome" in result else {"outcome": f"exit {done.returncode}"}


def names_the_place(cause: dict[str, Any], app: App, case: Case, file: Path, line: int) -> bool:
    """A dependency's file cannot be the cause's own, so it has to be in the summary."""
    if case.in_dependency:
        named = re.findall(rf"{file.parent.name}/{file.name}:(\d+)", cause.get("summary", ""))
    else:
        named = [cause["line"]] if app.repo / cause.get("file", "") == file else []
    return any(abs(int(number) - line) <= NEAR for number in named)


def fault_of_patch(fix: dict[str, Any], app: App, case: Case) -> str:
    """What is wrong when the service is started with the patch; empty if nothing."""
    if not case.committed:
        run("git", "apply", cwd=app.repo, stdin=fix["diff"])
    elif fix["branch"]:
        app.git("checkout", "--force", fix["branch"])
    else:
        return "nothing was committed"
    clean(app, "--exclude=.autodebugger")
    with started(app) as browser:
        return browser.gets_wrong(case.repro, *case.passing, *case.hidden)


def judge(app: App, case: Case, options: argparse.Namespace) -> tuple[str, list[str]]:
    """A row of the table, and all that is wrong with the run."""
    with planted(app, case) as (file, line):
        with started(app) as browser:
            before, start = checkout_state(app, file), time.monotonic()
            result = debug(browser, app, case, options)
            seconds = time.monotonic() - start
            untouched = checkout_state(app, file) == before
            disturbed = browser.gets_wrong(*case.passing)
        outcome, cause, fix = result["outcome"], result.get("root_cause") or {}, result.get("fix")
        placed = names_the_place(cause, app, case, file, line)
        wrong_patch = fault_of_patch(fix, app, case) if fix else ""
    faults = {
        f"the outcome should be {' or '.join(case.outcomes)}": outcome not in case.outcomes,
        f"the cause is {cause.get('file')}:{cause.get('line')}, not line {line}": not placed,
        f"with the patch, {wrong_patch}": wrong_patch,
        "the checkout changed": not untouched,
        f"after the run, {disturbed}": disturbed,
    }
    row = _row(
        case.name,
        outcome,
        "right" if placed else "wrong",
        "none" if not fix else "wrong" if wrong_patch else "right",
        "same" if untouched else "changed",
        f"{seconds:.0f}",
    )
    return row, [what for what, found in faults.items() if found]


def check_case(app: App, case: Case, options: argparse.Namespace) -> tuple[str, list[str]]:
    """With no debugger: the sound code gives every answer, and the fault spoils the repro."""
    restore(app)
    with started(app) as browser:
        faults = [browser.gets_wrong(case.repro, *case.passing, *case.hidden)]
    with planted(app, case), started(app) as browser:
        faults.append("" if browser.gets_wrong(case.repro) else "the fault does not show")
        faults.append(browser.gets_wrong(*case.passing))
    return case.name, [*filter(None, faults)]


def _row(name: str, *cells: str) -> str:
    return f"{name:28}" + "".join(f"{cell:15}" for cell in cells).rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, or the starts of their names")
    parser.add_argument("--budget", type=int, default=120, help="seconds for each search")
    parser.add_argument("--keep", type=Path, help="keep the repos in this folder, and reuse them")
    parser.add_argument("--verbose", action="store_true", help="show the debugger's progress")
    parser.add_argument("--check", action="store_true", help="check the cases, not the debugger")
    options = parser.parse_args()
    for name in options.names:
        if not any(case.name.startswith(name) for case in CASES):
            parser.error(f"no case is named {name}; there are {', '.join(c.name for c in CASES)}")
    cases = [case for case in CASES if case.name.startswith(tuple(options.names or [""]))]
    if not options.check:
        print(_row("case", "outcome", "cause", "patch", "checkout", "seconds"))
    failed = 0
    with ExitStack() as cleanup:
        scratch = options.keep or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        apps = {case.app: case.app(scratch.resolve()) for case in cases}
        for case in cases:
            app = apps[case.app]
            if not (app.repo / ".git/refs/tags/sound").exists():
                app.install()
            row, faults = (check_case if options.check else judge)(app, case, options)
            print(row, *faults, sep="\n    ", flush=True)
            failed += bool(faults)
    print(f"{len(cases) - failed} of {len(cases)} are right.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
