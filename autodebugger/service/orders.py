"""Orders to the runtime to wait for one marked request. `runtime/orders.py` is the other end."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from autodebugger.errors import UnreachableError
from autodebugger.workspace import Workspace

FORMAT = 1
HEADER = "X-Autodebugger-Mark"
ANSWER_SECONDS = 90
LIFETIME_SECONDS = 300
"""After this long, a runtime drops an order, even if the debugger has been killed."""


class Order:
    """An order that each of `pids` has taken."""

    def __init__(self, workspace: Workspace, pids: Iterable[int]) -> None:
        self.id = secrets.token_hex(6)
        self.secret = secrets.token_urlsafe(24)
        self.ready: list[dict[str, Any]] = []
        self._pids = tuple(pids)
        self._folder = workspace.control / "orders"
        self._file = self._folder / f"{self.id}.order"

    @property
    def mark(self) -> tuple[str, str]:
        """The header that marks the request."""
        return HEADER, self.secret

    @classmethod
    @contextmanager
    def placed(cls, workspace: Workspace, pids: Iterable[int], **fields: Any) -> Iterator["Order"]:
        order = cls(workspace, pids)
        try:
            order._write(fields)
            order.ready = order._answers("ready")
            if error := next((answer["error"] for answer in order.ready if "error" in answer), ""):
                raise UnreachableError(f"The runtime could not prepare for the request: {error}.")
            yield order
        finally:
            for file in order._folder.glob(f"{order.id}.*"):
                file.unlink(missing_ok=True)

    def finish(self) -> list[dict[str, Any]]:
        """Take the order back, and return what each process has to say."""
        self._file.unlink(missing_ok=True)
        return self._answers("done")

    def _write(self, fields: dict[str, Any]) -> None:
        expires = time.time() + LIFETIME_SECONDS
        order = {"format": FORMAT, "id": self.id, "secret": self.secret, "expires": expires}
        draft = self._file.with_suffix(".draft")
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            draft.touch(mode=0o600)
            draft.write_text(json.dumps(order | fields | {"pids": self._pids}), encoding="utf-8")
            if hasattr(os, "geteuid") and os.geteuid() == 0:  # The service may be another user's.
                owner = self._folder.parent.stat()
                for path in (self._folder, draft):
                    os.chown(path, owner.st_uid, owner.st_gid)
            draft.replace(self._file)
        except OSError as error:
            raise UnreachableError(
                f"Cannot reach the runtime through {self._folder}: {error.strerror}.",
                "Run as the service's user, and check that the disk has room.",
            ) from error

    def _answers(self, state: str) -> list[dict[str, Any]]:
        """A worker that ends meanwhile is not waited for."""
        answers: dict[int, dict[str, Any]] = {}
        deadline = time.monotonic() + ANSWER_SECONDS
        while waiting := [p for p in self._pids if p not in answers and psutil.pid_exists(p)]:
            if time.monotonic() > deadline:
                raise UnreachableError(
                    f"The runtime in process {waiting[0]} did not answer in {ANSWER_SECONDS} s.",
                    f"Check that it is not stopped, and that it can write to {self._folder}.",
                )
            time.sleep(0.01)
            for pid in waiting:
                with suppress(FileNotFoundError):
                    answer = self._folder / f"{self.id}.{pid}.{state}"
                    answers[pid] = json.loads(answer.read_bytes())
        return list(answers.values())
