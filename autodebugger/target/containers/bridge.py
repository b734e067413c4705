"""The host's end of the bridge: a process that joins a workspace to the runtimes in a container.

No mount can be added to a running container, and locks and pipes do not cross those of Docker
Desktop. So it passes files both ways through one `exec`, to `inside/relay.py`. It ends when no
debugger holds the control folder, unless `attach` has asked for it to be kept.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from autodebugger.settings.workspace import Workspace
from autodebugger.support.scratch import lock
from autodebugger.target.containers.agent import task
from autodebugger.target.containers.inside.mirror import (
    PULSE,
    TICK,
    Message,
    Source,
    received,
    send,
)
from autodebugger.target.containers.watchdog import Watchdog
from autodebugger.target.control_folder import BRIDGE, hand_over, make_folder
from autodebugger.target.environment import RUNTIME
from autodebugger.target.probe_files import remove_abandoned

KEPT = "kept"
"""The file in the control folder that keeps the bridge after its last debugger."""
_LOOK_EVERY = 0.1
_ENDING = 10.0
_GLANCES = 2.0
"""Debuggers take the bridge's lock for a moment, to see whether it is free."""
_INWARD = ("asks", "orders")
_OUTWARD = ("answers", "orders", "processes")
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_STORED = re.compile(r"(\d+|capture|tally)-[\w.-]+\.json", re.ASCII)
"""What a runtime names its snapshots, captures and counts."""


def runtime_files() -> dict[str, str]:
    paths = (path for path in RUNTIME.rglob("*") if path.suffix in (".py", ".json"))
    return {p.relative_to(RUNTIME).as_posix(): p.read_text(encoding="utf-8") for p in paths}


class Bridge:
    def __init__(self, workspace: Workspace, to_relay: IO[bytes]) -> None:
        self._workspace, self._control, self._to_relay = workspace, workspace.control, to_relay
        self._sources = (
            Source(workspace.probes, "probes", (".json",)),
            Source(self._control / "orders", "orders", (".order",)),
            Source(self._control / "asks", "asks"),
        )

    def serve(self, has_ended: threading.Event, cleanup: ExitStack) -> None:
        """Until the relay ends, or nobody needs it. Then `cleanup` keeps new debuggers waiting."""
        looked = pulsed = float("-inf")
        while True:
            if (now := time.monotonic()) > looked + _LOOK_EVERY:
                looked = now
                self._remove_abandoned()
                if self._is_alone(cleanup):
                    return
            for source in self._sources:
                for message in source.changes():
                    send(self._to_relay, message)
            if now > pulsed + PULSE:
                pulsed = now
                send(self._to_relay, Message("pulse"))
            if has_ended.wait(TICK):
                return

    def apply(self, message: Message) -> None:
        """Whatever the container sends, it can write only such files as a runtime does."""
        folder, name, data = message
        if folder == "snapshots" and _STORED.fullmatch(name):
            _put(self._workspace.snapshots / name, data)
        elif folder in _OUTWARD and _NAME.fullmatch(name) and not name.endswith(".order"):
            _put(make_folder(self._control / folder) / name, data)
        elif folder == "pipes" and _NAME.fullmatch(name):
            pipe = os.open(
                self._control / folder / name, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW
            )
            os.set_blocking(pipe, True)
            with open(pipe, "wb") as file:
                file.write(data or b"")

    def _remove_abandoned(self) -> None:
        remove_abandoned(self._workspace)
        orders = self._control / "orders"
        if left := list(orders.glob("*")):
            with lock(orders, shared=True) as grip:
                for path in left if grip == "held" else ():
                    path.unlink(missing_ok=True)

    def _is_alone(self, cleanup: ExitStack) -> bool:
        if (self._control / KEPT).exists():
            return False
        with ExitStack() as glance:
            if glance.enter_context(lock(self._control)) == "busy":
                return False
            if (self._control / KEPT).exists():  # `attach` has only just ended.
                return False
            cleanup.push(glance.pop_all())
            return True


def _put(path: Path, data: bytes | None) -> None:
    if data is None:
        path.unlink(missing_ok=True)
        return
    descriptor, draft = tempfile.mkstemp(prefix=".", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        hand_over(Path(draft))
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def _clear(control: Path) -> None:
    (control / KEPT).unlink(missing_ok=True)
    for folder in {*_INWARD, *_OUTWARD}:
        for path in control.glob(f"{folder}/*"):
            path.unlink(missing_ok=True)


def _stored_sizes(workspace: Workspace) -> dict[str, int]:
    sizes = {}
    for path in workspace.snapshots.glob("*.json"):
        with suppress(OSError):
            if _STORED.fullmatch(path.name):
                sizes[path.name] = path.stat().st_size
    return sizes


def _run(workspace: Workspace, command: list[str], homes: list[str]) -> str:
    """Gives the reason if the relay did not start."""
    control, pipe = workspace.control, subprocess.PIPE
    with ExitStack() as last, ExitStack() as cleanup:
        (control / BRIDGE).touch(0o600)
        hand_over(control / BRIDGE)
        if cleanup.enter_context(lock(control / BRIDGE, wait=_GLANCES)) != "held":
            return ""  # Another debugger has just started one.
        (control / BRIDGE).write_bytes(b"")
        _clear(control)
        cleanup.callback(_clear, control)
        errors = cleanup.enter_context(tempfile.TemporaryFile())
        relay = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors)
        cleanup.callback(relay.kill)
        watchdog = Watchdog(relay)
        assert relay.stdin and relay.stdout
        bridge, messages = Bridge(workspace, relay.stdin), received(relay.stdout)
        sizes = _stored_sizes(workspace)
        with suppress(BrokenPipeError):
            given = {"homes": homes, "runtime": runtime_files(), "snapshots": sizes}
            relay.stdin.write(task("relay.relay", given))
            relay.stdin.flush()
        for message in messages:
            if message.folder == "refused":
                return message.name
            if message.folder == "ready":
                (control / BRIDGE).write_text(message.name, encoding="utf-8")
                break
            bridge.apply(message)
        else:
            errors.seek(0)
            return errors.read().decode(errors="replace").strip().rpartition("\n")[2] or "it ended"
        watchdog.feed()
        has_ended = threading.Event()

        def listen() -> None:
            for message in messages:
                watchdog.feed()
                with suppress(OSError):
                    bridge.apply(message)
            has_ended.set()

        threading.Thread(target=listen, daemon=True).start()
        with suppress(OSError), relay.stdin:
            bridge.serve(has_ended, last)
        has_ended.wait(_ENDING)
    return ""


def main() -> None:
    given = json.load(sys.stdin)
    folders = {name: Path(path) for name, path in given["folders"].items()}
    workspace = Workspace(**folders, container=given["container"])
    try:
        problem = _run(workspace, given["command"], given["homes"])
    except OSError as error:
        problem = f"{error.filename or workspace.control}: {error.strerror}"
    with suppress(OSError):
        print(problem, flush=True)
    os._exit(0)  # A thread may still be reading from the relay.


if __name__ == "__main__":
    main()
