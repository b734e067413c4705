"""The background process that keeps the run of `autodebugger tool` between calls.

Probes, recordings and the copy of the service's data live in a process, and the data must be
copied before the first live request, so calls cannot each have their own. The daemon takes one call
at a time, the first from its parent and the rest on a private socket. It ends when none needs it.
"""

import contextlib
import os
import queue
import secrets
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from filelock import FileLock
from pydantic import BaseModel, SecretStr, TypeAdapter
from pydantic_core import to_jsonable_python

from autodebugger.cli import prepare_process
from autodebugger.jobs.channel import (
    Answered,
    Caller,
    CallTool,
    Channel,
    Done,
    EndRun,
    Progressed,
    QuestionAsked,
    start_run_process,
)
from autodebugger.jobs.failures import exit_status, explain
from autodebugger.jobs.place import open_workspace
from autodebugger.settings import Settings
from autodebugger.settings.diagnostics import DiagnosticSettings
from autodebugger.settings.sources import SourceSettings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import UnreachableError
from autodebugger.support.interrupts import Cancellation, interruptible, undisturbed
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
    """The shared run, and its daemon while there is one."""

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


def ask(
    workspace: Workspace, request: CallTool | EndRun, confirm: Callable[[str], bool] | None = None
) -> Done:
    """Have the daemon do one request, starting it if need be. Its questions go to `confirm`."""
    with (
        FileLock(workspace.root / "tool.lock"),
        contextlib.closing(_reach(workspace) or _start(workspace)) as daemon,
    ):
        daemon.send(request)
        while message := daemon.receive():
            match message:
                case Progressed(text):
                    print(plain(text), file=sys.stderr)
                case QuestionAsked(text=question):
                    daemon.send(Answered("yes" if confirm and confirm(question) else "no"))
                case Done():
                    return message
    raise UnreachableError(
        "The process that keeps the run ended before it answered.",
        f"Call again. Its output is in {_log(workspace)}.",
    )


def access_of(settings: Settings, user: "User") -> dict[str, Any]:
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
        "user": {
            name: sorted(value) if isinstance(value, frozenset) else value
            for name, value in vars(user).items()
            if not callable(value)
        },
        "can_confirm": user.confirm is not None,
    }


def take_access(agent: "ExternalAgent", access: dict[str, Any], caller: Caller) -> "User":
    from autodebugger.session.run import User

    for name in _CALLERS_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(access["variables"])
    own = Settings.model_validate(access["settings"])
    changed = {name: getattr(own, name) for name in _CALLERS_SETTINGS}
    agent.settings = agent.settings.model_copy(update=changed)
    if agent.session:
        agent.session.run.settings = agent.session.run.settings.model_copy(update=changed)
        for secret in own.secrets():
            agent.session.run.redactor.learn({"password": secret})
    user = TypeAdapter(User).validate_python(access["user"])
    return replace(user, confirm=caller.confirm if access["can_confirm"] else None)


def _reach(workspace: Workspace) -> Channel | None:
    note = Note.read(workspace)
    with contextlib.suppress(OSError, EOFError, ValueError, AuthenticationError):
        # A note may have come with the repo, and must not aim us at any other socket.
        if _is_daemon(note.pid):
            return Channel.over_socket(Client(note.address, authkey=note.key.encode()))
    return None


def _is_daemon(pid: int) -> bool:
    import psutil

    try:
        return pid > 0 and __name__ in psutil.Process(pid).cmdline()
    except psutil.Error:
        return False


def _start(workspace: Workspace) -> Channel:
    # -P, so that no module of the repo is taken for one of ours.
    program = [sys.executable, "-P", "-m", __name__, str(workspace.repo)]
    with _log(workspace).open("wb") as log:
        return start_run_process(program, log)[1]


def _log(workspace: Workspace) -> Path:
    return workspace.root / "tool.log"


class _CancellingCaller(Caller):
    """Its going away, by Ctrl-C or by being killed, cancels its call."""

    def __init__(self, channel: Channel) -> None:
        self.cancellation = Cancellation()
        super().__init__(channel, self.cancellation.request)


def _serve(repo: Path) -> None:
    """Serve calls until the run ends, nothing is held, no call comes, or the workspace goes."""
    callers: queue.SimpleQueue[_CancellingCaller] = queue.SimpleQueue()
    callers.put(_CancellingCaller(Channel.to_parent()))
    from autodebugger.jobs.external_agent import ExternalAgent

    settings, workspace = open_workspace(repo)
    agent = ExternalAgent(workspace, settings, "tool", "Shell", Note.read(workspace).run)
    key = secrets.token_hex(16)
    with Listener(authkey=key.encode()) as listener, interruptible():
        note = Note(run=agent.run_id, address=listener.address, key=key, pid=os.getpid())
        note.write(workspace)
        threading.Thread(target=_accept, args=(listener, callers), daemon=True).start()
        try:
            while caller := _next_caller(callers, workspace):
                done = _perform(agent, caller)
                note.run = agent.run_id
                # A cancelled caller has let go of the lock, so the next may be connecting already.
                if done and not agent.holds_something:
                    agent.end()
                    Note(run=note.run).write(workspace)
                    caller.send(done)
                    break
                note.write(workspace)
                if done:
                    caller.send(done)
        finally:
            with undisturbed():
                if workspace.root.exists():
                    agent.end()
                elif agent.session:
                    agent.session.close()


def _accept(listener: Listener, callers: "queue.SimpleQueue[_CancellingCaller]") -> None:
    while True:
        try:
            callers.put(_CancellingCaller(Channel.over_socket(listener.accept())))
        except (AuthenticationError, EOFError, ConnectionError):
            continue
        except OSError:
            return


def _next_caller(
    callers: "queue.SimpleQueue[_CancellingCaller]", workspace: Workspace
) -> _CancellingCaller | None:
    for _ in range(IDLE_SECONDS):
        with contextlib.suppress(queue.Empty):
            return callers.get(timeout=1)
        if Note.read(workspace).pid != os.getpid():
            break
    return None


def _perform(agent: "ExternalAgent", caller: _CancellingCaller) -> Done | None:
    """`None` if the caller went away first."""

    def relay(event: "Event") -> None:
        if event.event_type == "progress":
            caller.send(Progressed(event.payload["text"]))

    try:
        match caller.requests.get():
            case EndRun():
                result = agent.end()
                return Done(result and result.model_dump(mode="json"))
            case CallTool(tool, arguments, access):
                user = take_access(agent, access, caller)
                answer = caller.cancellation.run(partial(agent.call, tool, arguments, user, relay))
                return Done(answer.output, answer.error, answer.status) if answer else None
    except Exception as error:
        return Done(error=explain(error), status=exit_status(error))
    return None


if __name__ == "__main__":
    prepare_process()
    with contextlib.suppress(KeyboardInterrupt):
        _serve(Path(sys.argv[1]))
