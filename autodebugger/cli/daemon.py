"""The background process that keeps the run of `autodebugger tool` between calls.

Probes, recordings and the copy of the service's data live in a process, and the data must be
copied before the first live request, so calls cannot each have their own. The keeper listens on a
private socket, takes one call at a time, and ends when nothing needs it.
"""

import contextlib
import json
import os
import queue
import secrets
import subprocess
import sys
import threading
from dataclasses import asdict
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from filelock import FileLock
from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from autodebugger.cli import prepare_process
from autodebugger.jobs.failures import exit_status, explain
from autodebugger.jobs.place import open_workspace
from autodebugger.settings import Settings
from autodebugger.settings.diagnostics import DiagnosticSettings
from autodebugger.settings.sources import SourceSettings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import UnreachableError
from autodebugger.support.interrupts import interruptible, undisturbed
from autodebugger.support.plaintext import plain
from autodebugger.support.userfiles import write_whole

if TYPE_CHECKING:
    from autodebugger.jobs.external_agent import ExternalAgent
    from autodebugger.journal.events import Event
    from autodebugger.session.run import User

IDLE_SECONDS = 900
_CALLERS_SETTINGS = {*DiagnosticSettings.model_fields, *SourceSettings.model_fields}
_CALLERS_VARIABLES = ("KUBECONFIG", "SSH_AUTH_SOCK")


class Note(BaseModel):
    """The shared run, and its keeper while there is one."""

    format: Literal[1] = 1
    run: str = ""
    address: str = ""
    key: str = ""
    pid: int = 0

    @staticmethod
    def path(workspace: Workspace) -> Path:
        return workspace.root / "tool.json"

    @classmethod
    def read(cls, workspace: Workspace) -> Self:
        try:
            return cls.model_validate_json(cls.path(workspace).read_bytes())
        except (OSError, ValueError):
            return cls()

    def write(self, workspace: Workspace) -> None:
        write_whole(self.path(workspace), self.model_dump_json().encode(), private=True)


def ask(workspace: Workspace, request: dict[str, Any], user: "User | None") -> dict[str, Any]:
    """Have the keeper do one request, starting it if need be. Its questions go to `user`."""
    granted = user and {
        "yes": user.yes,
        "allowed": sorted(user.allowed),
        "replica_env": user.replica_env,
        "replica_allow": user.replica_allow,
    }
    with FileLock(workspace.root / "tool.lock"):
        try:
            with _reach(workspace) or _start(workspace) as keeper:
                _send(keeper, {**request, "user": granted, "asks": bool(user and user.confirm)})
                while (answer := _receive(keeper)).keys() & {"question", "progress"}:
                    if "progress" in answer:
                        print(plain(answer["progress"]), file=sys.stderr)
                    else:
                        yes = user and user.confirm and user.confirm(answer["question"])
                        _send(keeper, {"yes": yes})
                return answer
        except (EOFError, OSError) as error:
            raise UnreachableError(
                "The process that keeps the run ended before it answered.",
                f"Call again. Its output is in {_log(workspace)}.",
            ) from error


def access_of(settings: Settings) -> dict[str, Any]:
    """What a caller may reach and do. It goes with each call, so that none inherits another's."""
    given = {name: value for name, value in settings if name in _CALLERS_SETTINGS}
    return {
        "settings": {
            name: value.get_secret_value()
            if isinstance(value, SecretStr)
            else to_jsonable_python(value)
            for name, value in given.items()
            if name in settings.model_fields_set
        },
        "variables": {name: os.environ[name] for name in _CALLERS_VARIABLES if name in os.environ},
    }


def _take_access(guest: "ExternalAgent", access: dict[str, Any]) -> None:
    for name in _CALLERS_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(access["variables"])
    if guest.session:  # Otherwise this caller has just started us, and our settings are its own.
        own = Settings.model_validate(access["settings"])
        changed = {name: getattr(own, name) for name in _CALLERS_SETTINGS}
        guest.session.run.settings = guest.session.run.settings.model_copy(update=changed)
        for secret in own.secrets():
            guest.session.run.redactor.learn({"password": secret})


def _reach(workspace: Workspace) -> Connection | None:
    note = Note.read(workspace)
    with contextlib.suppress(OSError, EOFError, ValueError, AuthenticationError):
        # A note may have come with the repo, and must not aim us at any other socket.
        if _is_keeper(note.pid):
            return Client(note.address, authkey=note.key.encode())
    return None


def _is_keeper(pid: int) -> bool:
    import psutil

    try:
        return pid > 0 and __name__ in psutil.Process(pid).cmdline()
    except psutil.Error:
        return False


def _start(workspace: Workspace) -> Connection:
    with _log(workspace).open("wb") as log:
        process = subprocess.Popen(
            # -P, so that no module of the repo is taken for one of ours.
            [sys.executable, "-P", "-m", __name__, str(workspace.repo)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    if process.stdout:
        with process.stdout:
            process.stdout.readline()
    if keeper := _reach(workspace):
        return keeper
    raise EOFError


def _log(workspace: Workspace) -> Path:
    return workspace.root / "tool.log"


def _send(connection: Connection, message: dict[str, Any]) -> None:
    connection.send_bytes(json.dumps(message).encode())


def _receive(connection: Connection) -> dict[str, Any]:
    message: dict[str, Any] = json.loads(connection.recv_bytes())
    return message


def keep(repo: Path) -> None:
    """Serve calls until the run ends, nothing is held, no call comes, or the workspace goes."""
    from autodebugger.jobs.external_agent import ExternalAgent

    settings, workspace = open_workspace(repo)
    guest = ExternalAgent(workspace, settings, "tool", "Shell", Note.read(workspace).run)
    key = secrets.token_hex(16)
    callers: queue.SimpleQueue[Connection] = queue.SimpleQueue()
    with Listener(authkey=key.encode()) as listener, interruptible():
        note = Note(run=guest.run_id, address=listener.address, key=key, pid=os.getpid())
        note.write(workspace)
        threading.Thread(target=_accept, args=(listener, callers), daemon=True).start()
        print(flush=True)
        os.dup2(2, 1)
        try:
            while caller := _next_caller(callers, workspace):
                with caller, contextlib.suppress(EOFError, ConnectionError):
                    answer = _perform(guest, caller)
                    note.run = guest.run_id
                    if not guest.holds_something:
                        guest.end()
                        note = Note(run=note.run)
                    note.write(workspace)
                    _send(caller, answer)
                if not guest.holds_something:
                    break
        finally:
            with undisturbed():
                if workspace.root.exists():
                    guest.end()
                elif guest.session:
                    guest.session.close()


def _accept(listener: Listener, callers: "queue.SimpleQueue[Connection]") -> None:
    while True:
        try:
            callers.put(listener.accept())
        except (AuthenticationError, EOFError, ConnectionError):
            continue
        except OSError:
            return


def _next_caller(
    callers: "queue.SimpleQueue[Connection]", workspace: Workspace
) -> Connection | None:
    for _ in range(IDLE_SECONDS):
        with contextlib.suppress(queue.Empty):
            return callers.get(timeout=1)
        if Note.read(workspace).pid != os.getpid():
            break
    return None


def _perform(guest: "ExternalAgent", caller: Connection) -> dict[str, Any]:
    from autodebugger.jobs.external_agent import ExternalAnswer
    from autodebugger.session.run import User

    def confirm(question: str) -> bool:
        _send(caller, {"question": question})
        return _receive(caller)["yes"] is True

    def relay(event: "Event") -> None:
        if event.event_type == "progress":
            with contextlib.suppress(OSError):
                _send(caller, {"progress": event.payload["text"]})

    request = _receive(caller)
    try:
        if request.get("end"):
            result = guest.end()
            return asdict(ExternalAnswer(result and result.model_dump(mode="json")))
        _take_access(guest, request["access"])
        granted = request["user"]
        user = User(
            confirm=confirm if request["asks"] else None,
            yes=granted["yes"],
            allowed=frozenset(granted["allowed"]),
            replica_env=tuple(map(tuple, granted["replica_env"])),
            replica_allow=tuple(granted["replica_allow"]),
        )
        return asdict(guest.call(request["tool"], request["arguments"], user, relay))
    except Exception as error:
        return asdict(ExternalAnswer(error=explain(error), status=exit_status(error)))


if __name__ == "__main__":
    prepare_process()
    with contextlib.suppress(KeyboardInterrupt):
        keep(Path(sys.argv[1]))
