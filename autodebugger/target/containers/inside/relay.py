"""The container's end of the bridge: it stands in for the debugger, beside the runtimes.

It keeps their folders in a home of its own, and holds the locks that a debugger would. When its
standard input ends, it has the runtimes that were attached leave, and removes the home.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from autodebugger.support.scratch import lock
from autodebugger.target.containers.inside.mirror import (
    PULSE,
    TICK,
    Message,
    Source,
    received,
    send,
)
from autodebugger.target.control_folder import until
from autodebugger.target.process_tree import is_running

_SILENCE = 60.0
"""With no word from the host for this long, the pipe has broken without ending."""
_LOOK_EVERY = 0.25
"""How often it looks for processes that were killed, and so have left their status."""
_LEAVING = 5.0
_BIRTH = 0.15
"""A fork has the runtime for this long before it says so."""
_PIPE_SECONDS = 10.0
_LEAST_ROOM = 16 * 2**20


def relay(homes: Sequence[str], runtime: Mapping[str, str], snapshots: Mapping[str, int]) -> None:
    """`runtime` is its files' texts, and `snapshots` the sizes of those that the host has."""
    with ExitStack() as cleanup:
        reasons = []
        for home in map(Path, homes):
            try:
                end = _End(home, cleanup)
                end.furnish(runtime, snapshots)
                break
            except _Taken:
                problem = "the debugger of another repo is using it"
                return send(sys.stdout.buffer, Message("refused", problem))
            except OSError as error:
                reasons.append(f"{home.parent}: {error.strerror}")
                cleanup.close()
        else:
            problem = f"it has no folder to write to ({'; '.join(reasons)})"
            return send(sys.stdout.buffer, Message("refused", problem))
        end.serve()
    # A thread may still be reading standard input, on which the usual exit would abort.
    os._exit(0)


class _Taken(Exception):
    pass


class _Hold:
    """A file's lock, for as long as this object is kept."""

    def __init__(self, path: Path) -> None:
        self._lock = ExitStack()
        self._lock.enter_context(lock(path))

    def __del__(self) -> None:
        self._lock.close()


class _End:
    def __init__(self, home: Path, cleanup: ExitStack) -> None:
        self._home, self._control = home, home / "control"
        self._snapshots = Source(home / "snapshots", "snapshots", (".json",), "size")
        self._sources = (
            Source(self._control / "answers", "answers", leaves="nothing"),
            Source(self._control / "orders", "orders", (".ready", ".done"), "nothing"),
            Source(self._control / "processes", "processes", (".json",)),
            self._snapshots,
        )
        self._held: dict[Path, deque[_Hold]] = {}
        """Each probe file, and the one that it replaced, which a runtime may have just opened."""
        self._sending = threading.Lock()
        self._heard = self._looked = self._pulsed = time.monotonic()
        self._cleanup = cleanup
        if shutil.disk_usage(home.parent).free < _LEAST_ROOM:
            raise OSError(0, f"Less than {_LEAST_ROOM // 2**20} MB is free")
        home.mkdir(0o700, exist_ok=True)
        if home.is_symlink() or home.stat().st_uid != os.geteuid():
            raise OSError(0, f"{home.name} is another user's")
        if cleanup.enter_context(lock(home, wait=_LEAVING)) == "busy":
            raise _Taken
        cleanup.callback(self._leave)

    def furnish(self, runtime: Mapping[str, str], snapshots: Mapping[str, int]) -> None:
        self._control.mkdir(0o700, exist_ok=True)
        inner = (f"control/{each}" for each in ("asks", "answers", "orders", "pipes", "processes"))
        for name in ("probes", "snapshots", "runtime", *inner):
            # A home may outlast a restart of its container, whose pids are then the same again.
            shutil.rmtree(self._home / name, ignore_errors=True)
            (self._home / name).mkdir(0o700, exist_ok=True)
        self._cleanup.enter_context(lock(self._control, shared=True, wait=_LEAVING))
        self._cleanup.enter_context(lock(self._control / "orders", wait=_LEAVING))
        for name, text in runtime.items():
            (path := self._home / "runtime" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        for name, size in snapshots.items():
            with (self._home / "snapshots" / name).open("wb") as file:
                file.truncate(size)
            self._snapshots.take_as_sent(name)

    def serve(self) -> None:
        listener = threading.Thread(target=self._listen, daemon=True)
        listener.start()
        with suppress(BrokenPipeError):
            self._report()
            self._send(Message("ready", str(self._home)))
            while listener.is_alive() and time.monotonic() < self._heard + _SILENCE:
                self._report()
                if time.monotonic() > self._pulsed + PULSE:
                    self._pulsed = time.monotonic()
                    self._send(Message("pulse"))
                listener.join(TICK)

    def _report(self) -> None:
        """Read last and sent first, a status is as new as an answer, and snapshots as a status."""
        if time.monotonic() > self._looked + _LOOK_EVERY:
            self._looked = time.monotonic()
            for path in self._statuses():
                if not is_running(int(path.stem)):
                    path.unlink(missing_ok=True)
        for messages in reversed([source.changes() for source in self._sources]):
            for message in messages:
                self._send(message)

    def _send(self, message: Message) -> None:
        with self._sending:
            send(sys.stdout.buffer, message)

    def _statuses(self) -> list[Path]:
        return [path for path in self._control.glob("processes/*.json") if path.stem.isdigit()]

    def _listen(self) -> None:
        for message in received(sys.stdin.buffer):
            self._heard = time.monotonic()
            if message.name:
                with suppress(OSError):
                    self._apply(message)

    def _apply(self, message: Message) -> None:
        folder = (self._home if message.folder == "probes" else self._control) / message.folder
        path = folder / message.name
        if message.data is None:
            path.unlink(missing_ok=True)
            self._held.pop(path, None)
            return
        if message.folder == "asks" and ".held." in message.name:
            self._open_pipe(message.name)
        draft = self._home / "draft"
        draft.write_bytes(message.data)
        if message.folder == "probes":  # A runtime drops a probe that nobody holds.
            self._held.setdefault(path, deque(maxlen=2)).append(_Hold(draft))
        draft.replace(path)

    def _open_pipe(self, name: str) -> None:
        path = self._control / "pipes" / name
        os.mkfifo(path, 0o600)
        pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)

        def pass_on() -> None:
            data = bytearray()
            while not data.endswith(b"\n") and select.select([pipe], [], [], _PIPE_SECONDS)[0]:
                data += os.read(pipe, 2**20)
            os.close(pipe)
            with suppress(OSError):
                path.unlink()
                self._send(Message("pipes", name, bytes(data)))

        threading.Thread(target=pass_on, daemon=True).start()

    def _leave(self) -> None:
        shutil.rmtree(self._home / "probes", ignore_errors=True)
        has_left = until(lambda: self._dismiss() and self._stays_empty(), _LEAVING)
        with suppress(BrokenPipeError):
            self._report()
        # One that is stopped leaves when it goes on, if it finds its mark and the lock free.
        for _ in range(3 if has_left else 0):  # A runtime that stays may be writing its status.
            shutil.rmtree(self._home, ignore_errors=True)

    def _dismiss(self) -> bool:
        """Ask those that were attached to leave, and tell whether all have."""
        remaining = 0
        for path in self._statuses():
            with suppress(OSError, ValueError):
                if json.loads(path.read_bytes())["attached_pid"] and is_running(int(path.stem)):
                    remaining += 1
                    (self._control / "asks" / f"{path.stem}.stop.relay").touch()
        return not remaining

    def _stays_empty(self) -> bool:
        time.sleep(_BIRTH)
        return self._dismiss()
