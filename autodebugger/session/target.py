"""The live service, wherever it runs."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from threading import RLock
from typing import Protocol

from autodebugger.problem.exchange import Response
from autodebugger.problem.recording import Recording
from autodebugger.replica import Allowance, TreeSnapshot
from autodebugger.session.run import Run
from autodebugger.target import runtime_commands
from autodebugger.target.attach import Attached, Visit, without_runtime
from autodebugger.target.discovery import find_service
from autodebugger.target.process_tree import is_running
from autodebugger.target.runtimes import LoadedFile, loaded_files
from autodebugger.target.service import Service

Send = Callable[[tuple[str, str]], Response]
"""Sends a request with one more header, which marks it for the runtime."""


class Target(Protocol):
    """All that a session needs of the place where the service runs."""

    url: str

    def service(self, *, refresh: bool = False) -> Service:
        """Its processes. They are looked up again on `refresh`, or once one has gone."""

    def without_runtime(self) -> Sequence[int]:
        """The processes that have yet to load the runtime. It stays in the rest until `close`."""

    def attach(self) -> Sequence[Attached]:
        """Load the runtime into those."""

    def loaded_files(self) -> Mapping[Path, LoadedFile]:
        """The source files that the runtime has seen loaded, by the service's own paths."""

    def repo_path(self, path: Path) -> str | None:
        """What the repo calls a file of the service's; `None` if it is not the repo's."""

    def run_python(self, code: str, timeout: float) -> bytes:
        """What `code` prints in a new process of the service's interpreter, with its environment.

        Raises `OSError` or `SubprocessError` if that does not start, or does not end in time.
        """

    def record(
        self, send: Send, choose_files: Callable[[], Sequence[str]]
    ) -> tuple[Response, Recording]:
        """Have the runtime record the one request that `send` sends."""

    def snapshot(self, allowance: Allowance) -> AbstractContextManager[TreeSnapshot]:
        """A copy of its code and data as they are now, which starts replicas."""

    def close(self) -> None:
        """Detach, unless another run needs the runtime."""


class LocalProcess:
    """A `Target` on this machine, under our own user."""

    def __init__(self, run: Run, url: str) -> None:
        self.url = url
        self._run = run
        self._service: Service | None = None
        self._visit: Visit | None = None
        self._lock = RLock()
        self._cleanup = ExitStack()

    def service(self, *, refresh: bool = False) -> Service:
        with self._lock:
            known = self._service
            if refresh or not known or not all(map(is_running, (known.pid, *known.workers))):
                known = self._service = find_service(self.url, self._run.workspace.repo)
                self._run.redactor.learn(known.env)
            return known

    def without_runtime(self) -> Sequence[int]:
        self._visiting()
        # Workers may have been added since the last look.
        return without_runtime(self.service(refresh=True), self._run.workspace)

    def attach(self) -> Sequence[Attached]:
        return self._visiting().attach(self.service(), self._run.settings)

    def loaded_files(self) -> Mapping[Path, LoadedFile]:
        return loaded_files(self._run.workspace, self.service().workers)

    def repo_path(self, path: Path) -> str | None:
        repo = self._run.workspace.repo
        return path.relative_to(repo).as_posix() if path.is_relative_to(repo) else None

    def run_python(self, code: str, timeout: float) -> bytes:
        service = self.service()
        env = dict(service.env)
        if paths := env.get("PYTHONPATH"):
            env["PYTHONPATH"] = os.pathsep.join(
                str(service.cwd / path) for path in paths.split(os.pathsep)
            )
        command = [str(service.cwd / service.python), "-B", "-c", code]
        # In the service's own folder, a file of the repo could hide a module that `code` imports.
        with tempfile.TemporaryDirectory() as empty:
            done = subprocess.run(command, cwd=empty, env=env, capture_output=True, timeout=timeout)
        return done.stdout

    def record(
        self, send: Send, choose_files: Callable[[], Sequence[str]]
    ) -> tuple[Response, Recording]:
        workers = self.service().workers
        return runtime_commands.record(self._run.workspace, workers, send, choose_files)

    def snapshot(self, allowance: Allowance) -> AbstractContextManager[TreeSnapshot]:
        return TreeSnapshot.take(self.service(), self._run.settings, allowance)

    def close(self) -> None:
        self._visit = None
        self._cleanup.close()

    def _visiting(self) -> Visit:
        with self._lock:
            if self._visit is None:
                self._visit = self._cleanup.enter_context(Visit.begin(self._run.workspace))
            return self._visit
