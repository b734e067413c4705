"""A service with a bug, debuggers to harm while they work on it, and an inspection afterwards."""

import json
import os
import re
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.facts import RunStarted
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.journal.trace.replay import replay
from autodebugger.journal.trace.validation import validate
from autodebugger.problem.exchange import Request
from autodebugger.session.run import User
from autodebugger.session.runs import start_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import FOLDER, Workspace
from autodebugger.target.client import send
from tests.support.pythons import CURRENT
from tests.support.repos import make_repo
from tests.support.servers import free_port, listening, server_folder, wait_for

APP = """
    import json
    import sys
    from wsgiref.simple_server import make_server


    def total(items):
        cents = sum(items)
        cents * 2


    def app(environ, start_response):
        if environ["PATH_INFO"] == "/untouched":
            answer = type(total).__code__.__get__(total) == ORIGINAL and server.application is app
        else:
            answer = {"cents": total([int(n) for n in environ["QUERY_STRING"].split(",")]) + 0}
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(answer).encode()]


    ORIGINAL = total.__code__
    if __name__ == "__main__":
        server = make_server("127.0.0.1", int(sys.argv[1]), app)
        server.serve_forever(0.05)
"""
FIX = "+    return cents * 2"
NOBODY = 65534
_CRASH = re.compile(r"Traceback \(most recent call last\)|fault of its own|Exception ignored")


@dataclass
class Debugger:
    process: subprocess.Popen
    out: object
    errors: object

    def family(self):
        """The processes that it has started, as they are now."""
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def said(self):
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def result(self, timeout=120):
        self.process.wait(timeout)
        with suppress(ValueError):
            return json.loads(os.pread(self.out.fileno(), 1 << 20, 0))
        return {}

    def complaints(self, timeout=120):
        """What is wrong with the way that it ended."""
        try:
            result, status, said = self.result(timeout), self.process.returncode, self.said()
        except subprocess.TimeoutExpired:
            self.process.kill()
            return [f"It hung after: {self.said()[-300:]}"]
        wrong = {
            "a crash": _CRASH.search(said) or (status > 0 and status not in (1, 3, 130)),
            "no message": status == 3 and "error: " not in said,
            "no result": status in (0, 1) and not result,
            "a wrong fix": result.get("outcome") == "fixed" and FIX not in result["fix"]["diff"],
        }
        return [f"{what} (status {status}): {said[-600:]}" for what in wrong if wrong[what]]


class Stage:
    """Everything that a debugger writes is under `folder`: the repo, its home and its temp."""

    def __init__(self, folder, cleanup, *, runtime, user):
        self.folder, self.runtime, self._cleanup = folder, runtime, cleanup
        self.repo = make_repo(folder / "disk" / "shop", {"app.py": APP})
        (self.repo / "notes.txt").write_text("Not committed yet.\n")
        self.temp, self.workspace = folder / "temp", Workspace.of(self.repo)
        self.temp.mkdir(exist_ok=True)
        self.python = _python_for_anybody(folder) if user else sys.executable
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(self.temp)}
        self._account = {"user": user, "group": user, "extra_groups": []} if user else {}
        for path in (folder, *folder.rglob("*")) if user else ():
            os.lchown(path, user, user)
        self._before = self._checkout()
        self.start_service()

    def start(self, argv, **streams):
        process = subprocess.Popen(
            [self.python, *map(str, argv)],
            cwd=self.repo,
            env=self.env,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            **streams,
            **self._account,
        )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def start_service(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        launcher = ["-m", "autodebugger", "run", "--", self.python] if self.runtime else []
        self.service = self.start([*launcher, "-B", "app.py", port], stderr=subprocess.DEVNULL)
        wait_for(lambda: listening(port))
        self._threads = psutil.Process(self.service.pid).num_threads()

    def command(self, *words):
        with ExitStack() as files:
            out, errors = (files.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            self._cleanup.push(files.pop_all())
        process = self.start(["-m", "autodebugger", *words], stdout=out, stderr=errors)
        return Debugger(process, out, errors)

    def debug(self, *flags):
        flags = ["--yes", "--replica-unconfined", "--format", "json", *flags]
        return self.command(
            "debug", f"{self.url}/total?2,3", "--expect-json", '{"cents": 10}', *flags
        )

    @staticmethod
    def signal(process, number):
        with suppress(psutil.Error):
            process.send_signal(number)

    def git(self, *words):
        command = ["git", "--no-optional-locks", *words]
        options = {"cwd": self.repo, "env": self.env, "text": True, **self._account}
        return subprocess.check_output(command, **options).strip()

    def leftovers(self, *, scratch=True, patience=30):
        """What is not as it should be, once there has been time for it to go."""
        deadline = time.monotonic() + patience
        while (found := self._leftovers(scratch)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return found

    def _leftovers(self, scratch):
        try:
            now, serving = self._checkout(), self.service.poll() is None
        except FileNotFoundError as error:  # It was cleared away while being read.
            return [f"The checkout is changing: {error.filename}"]
        changed = [key for key in {*now, *self._before} if now.get(key) != self._before.get(key)]
        found = [f"The checkout changed: {key}" for key in changed]
        found += [f"A process is left: {each.info['cmdline']}" for each in self.strays()]
        if scratch:
            found += [f"Scratch is left: {path.name}" for path in self.temp.iterdir()]
        if serving or scratch:
            found += [f"A probe is left: {p.name}" for p in self.workspace.probes.glob("*.json")]
        if serving and send(self.url, Request("GET", "/untouched")).text != "true":
            found.append("The service does not run its own code.")
        if serving and psutil.Process(self.service.pid).num_threads() != self._threads:
            found.append("The service has a thread of ours.")
        return found

    def strays(self):
        """The processes that work under our folder, apart from the service."""
        return [
            process
            for process in psutil.process_iter(["cwd", "cmdline"])
            if (process.info["cwd"] or "").startswith(f"{self.folder}/")
            and process.pid != self.service.pid
        ]

    def journal_faults(self, store=None):
        """Every run must open, validate and replay."""
        if store is None and not self.workspace.journal.exists():
            return []
        with closing(store or SqliteStore(self.workspace.journal)) as journal:
            runs = [event.run_id for event in journal.events_of_type(RunStarted.TYPE)]
            faults = [fault for run in runs for fault in validate(Graph(journal.events(run)))]
            faults += filter(None, (replay(journal, run).difference for run in runs))
        return [f"The journal is wrong: {fault}" for fault in faults]

    def _checkout(self):
        files = [path for path in self.repo.rglob("*") if path.is_file()]
        own = {".git", FOLDER}
        state = {p: p.read_bytes() for p in files if own.isdisjoint(p.parts) or p.name == "index"}
        branches = self.git("for-each-ref", "--format=%(refname:short) %(parent)").splitlines()
        head = self.git("rev-parse", "HEAD")
        return state | {
            "HEAD": (head, self.git("symbolic-ref", "HEAD")),
            "status": self.git("status", "--porcelain"),
            "worktrees": self.git("worktree", "list"),
            "locks": [path for path in files if path.suffix == ".lock"],
            # A whole commit of the fix is what was asked for.
            "branches": [b for b in branches if not re.fullmatch(f"autodebugger/\\S+ {head}", b)],
        }


@contextmanager
def stage(*, runtime=False, unprivileged=False, small=None):
    """`small` names the folder, `disk` or `temp`, that gets a file system of its own."""
    with ExitStack() as cleanup:
        # Not under pytest's folder, which another account may not enter.
        folder = Path(cleanup.enter_context(server_folder(prefix="faults-")))
        if small:
            cleanup.enter_context(small_disk(folder / small))
        user = NOBODY if unprivileged and os.geteuid() == 0 else None
        made = Stage(folder.resolve(), cleanup, runtime=runtime, user=user)
        try:
            yield made
        finally:
            for process in made.strays():
                made.signal(process, signal.SIGKILL)


def open_session(scene):
    """A run in this process. Use it in a `with`."""
    started = RunStarted(command="debug", repo=str(scene.repo), url=scene.url)
    return start_session(scene.workspace, Settings(), started, User(yes=True))


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m,mode=700", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs takes root on Linux")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder, room=0):
    """Leave `room` bytes on a `small_disk`, until the block ends."""
    assert os.path.ismount(folder) and shutil.disk_usage(folder).total <= 2**24
    with tempfile.TemporaryFile(dir=folder, buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(2**16))
        filler.truncate(max(0, filler.tell() - room))
        yield


def _python_for_anybody(folder):
    """An environment with our packages, since root's own interpreter may be in root's home."""
    if not (system := shutil.which(f"python{CURRENT}", path=os.defpath)):
        pytest.skip(f"the system has no python{CURRENT} for another user to run")
    subprocess.run([system, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    ours = Path(site.getsitepackages()[0])
    packages = folder / "venv" / "lib" / f"python{CURRENT}" / "site-packages"
    (packages / "ours.pth").write_text(f"{ours}\n{Path(__file__).parents[2]}\n")
    if not all(each.stat().st_mode & 0o001 for each in (ours, *ours.parents)):
        pytest.skip(f"another user cannot read {ours}")
    return folder / "venv" / "bin" / "python"
