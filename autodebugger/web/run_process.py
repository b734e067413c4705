"""A run's process, as the server sees it. `cli/remote.py` is the other end.

It is the ordinary command line, so the page can do what the console can, and no viewer takes
time from a run.
"""

import json
import os
import re
import secrets
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from autodebugger.support.errors import AutoDebuggerError, InputError, UnreachableError
from autodebugger.web.refusals import BusyError, ConflictError
from autodebugger.web.shapes import Question

START_SECONDS = 180
STOP_SECONDS = 30
MAX_QUEUED = 20


class RunProcess:
    def __init__(
        self, program: Sequence[str], arguments: Sequence[str], variables: Mapping[str, str]
    ) -> None:
        self.run_id = ""
        self.repo = Path()
        self.question: Question | None = None
        self.idle_since: float | None = None
        self.probes: dict[str, str] = {}
        self.has_model = True
        self.pausing = False
        self.stopping = False
        self._tasks: dict[str, tuple[dict[str, Any], Future[Any]]] = {}
        self._joined = threading.Event()
        self._lock = threading.RLock()
        self._failure: AutoDebuggerError | None = None
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - `_listen` closes it.
        inherited = {name: value for name, value in os.environ.items() if name != "AD_WEB_TOKEN"}
        self._process = subprocess.Popen(
            program,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            env={**inherited, **variables},
            # Ctrl-C is for the server, which then ends each run in order.
            start_new_session=True,
        )
        self._order(arguments=list(arguments))
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._failure is None

    @property
    def working(self) -> bool:
        return self.alive and (self.idle_since is None or bool(self._tasks))

    @property
    def queued(self) -> tuple[str, ...]:
        """A follow-up that has begun is left out: the journal has it by then."""
        with self._lock:
            tasks = [task for task, _ in self._tasks.values() if not task.get("begun")]
        return tuple(task["say"] for task in tasks if "say" in task)

    def wait_for_run(self) -> None:
        """Until the process has its run. Raises what the command would have said."""
        if not self._joined.wait(START_SECONDS):
            self.stop()
            raise UnreachableError(f"The run did not start within {START_SECONDS} s.")
        if not self.run_id and self._failure:
            raise self._failure

    def answer(self, question_id: str, text: str) -> None:
        with self._lock:
            if self.question is None or self.question.id != question_id:
                raise ConflictError("That question is no longer open.")
            if self.question.kind == "pause":
                self.pausing = False
            self.question = None
            self._order(answer=text)

    def give(self, **task: Any) -> "Future[Any]":
        """Queue a follow-up or a tool call for when the work at hand is done."""
        done: Future[Any] = Future()
        with self._lock:
            if not self.alive or self.stopping:
                raise ConflictError("The run's process is ending.", "Try again.")
            if len(self._tasks) >= MAX_QUEUED:
                raise BusyError(f"{MAX_QUEUED} follow-ups are waiting already.")
            self._tasks[task_id := secrets.token_hex(4)] = task, done
            self._order(id=task_id, **task)
        return done

    def stop(self) -> None:
        with self._lock, suppress(OSError):
            self.stopping, self.question = True, None
            assert self._process.stdin
            self._process.stdin.close()

    def wait_for_end(self) -> None:
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _order(self, **order: object) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as notices, self._complaints:
            for line in notices:
                with self._lock:
                    self._take(json.loads(line))
            failure = self._last_words(self._process.wait())
        self.stop()
        with self._lock:
            self._failure = failure
            for _, done in self._tasks.values():
                done.set_exception(failure)
            self._tasks.clear()
        self._joined.set()

    def _take(self, notice: dict[str, Any]) -> None:
        if "run" in notice:
            self.run_id, self.repo = notice["run"], Path(notice["repo"])
            self._joined.set()
        elif "idle" in notice:
            self.idle_since = time.monotonic() if notice["idle"] else None
            if not notice["idle"]:
                next(iter(self._tasks.values()))[0]["begun"] = True
        elif "done" in notice:
            self.idle_since = time.monotonic()
            task, done = self._tasks.pop(notice["done"])
            if "error" in notice:
                done.set_exception(AutoDebuggerError(notice["error"]))
            else:
                self._count_probes(task, notice["output"])
                done.set_result(notice["output"])
        elif notice["kind"] == "pause" and not self.pausing:
            self._order(answer="")
        elif not self.stopping:
            self.question = Question(
                id=secrets.token_hex(4), kind=notice["kind"], text=notice["question"]
            )

    def _count_probes(self, task: dict[str, Any], output: Any) -> None:
        if task.get("tool") == "set_probe":
            self.probes = {**self.probes, output["id"]: task["arguments"]["target"]}
        elif task.get("tool") == "remove_probe":
            gone = task["arguments"]["probe_id"]
            self.probes = {probe: at for probe, at in self.probes.items() if probe != gone}

    def _last_words(self, status: int) -> AutoDebuggerError:
        size = self._complaints.seek(0, os.SEEK_END)
        self._complaints.seek(max(0, size - 8000))
        said = re.split(r"(?im)^error: ", self._complaints.read().decode(errors="replace"))
        if len(said) == 1:
            return UnreachableError(f"The run's process ended with status {status}.")
        return (InputError if status == InputError.exit_status else UnreachableError)(
            said[-1].strip()
        )
