"""A running replica."""

import re
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import psutil

from autodebugger.problem.effects import Effect
from autodebugger.problem.exchange import Request, Response
from autodebugger.replica.live_databases import USE_SCRATCH
from autodebugger.replica.processes import Process
from autodebugger.replica.replay import Player
from autodebugger.replica.sandbox import Notes, Sandbox
from autodebugger.settings.workspace import Workspace
from autodebugger.support.deadline import check, left
from autodebugger.support.errors import ReplicaError
from autodebugger.target.client import send

T = TypeVar("T")

START_SECONDS = 90
_ENDING_SECONDS = 0.2
"""How long a reaper may take to follow its command."""
_ESCAPES = re.compile(r"\x1b\[[0-9;]*m")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n((?:[ \t].*\n)+)(\S.*)")
_FRAME = re.compile(r'  File ".*\n(?:    .*\n)*')
_DENIED = re.compile(r"Permission denied|readonly database|A replica may not|name resolution")
_ALLOW = (
    "Allow a scratch service with --replica-allow HOST:PORT, "
    "and aim the replica there with --replica-env NAME=VALUE."
)
_NEXT_STEPS = {
    "open": USE_SCRATCH,
    "connect to": _ALLOW,
    "write to": "Aim that path into the repo, which is copied, with --replica-env NAME=PATH.",
    "look up a host name at": _ALLOW,
}


class KilledError(ReplicaError):
    """Something else ended a replica, which says nothing about the code in it."""

    def __init__(self) -> None:
        super().__init__(
            "The replica was killed by SIGKILL.", "Check that the machine has memory to spare."
        )


def again_if_killed(work: Callable[[], T]) -> T:
    """`work` starts its own replicas, and gets a second try."""
    with suppress(KilledError):
        return work()
    return work()


class Replica:
    """The service, started in a sandbox. It is ready for requests once it exists."""

    def __init__(self, sandbox: Sandbox, process: Process, live_url: str, seconds: float) -> None:
        self.root: Path = sandbox.root
        self.workspace = Workspace.of(sandbox.root)
        self.data = sandbox.data
        self._sandbox = sandbox
        self._process = process
        self._live = urlsplit(live_url)
        self._seconds = seconds
        replay = sandbox.origin.replay
        self.player = Player(replay, sandbox.folder) if replay else None
        self.base_url = f"{self._live.scheme}://{self._wait_until_ready()}:{sandbox.ports[0]}"
        sandbox.share_bytecode()

    @cached_property
    def pids(self) -> tuple[int, ...]:
        """The processes that answer requests, as they were when this was first asked."""
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(self._process.reaper.pid).children(recursive=True)
            serving = [each for each in family if len(family) == 1 or self._listens(each)]
            parents = {parent.pid for process in serving for parent in process.parents()}
            if serving:
                return tuple(process.pid for process in serving if process.pid not in parents)
        raise self._ended()

    def check_running(self, *, patient: bool = False) -> None:
        """Raise if it has ended or, when `patient`, is about to."""
        if self._process.wait(_ENDING_SECONDS * patient) is not None:
            raise self._ended()

    def send(self, request: Request, timeout: float = 30.0) -> Response:
        # With the live service's name, links in answers and checks of the origin come out alike.
        if request.header("Host") is None:
            request = replace(request, headers=(*request.headers, ("Host", self._live.netloc)))
        if self.player:
            self.player.begin(request)
        response = send(self.base_url, request, timeout)
        if not response.status and self._process.was_killed(_ENDING_SECONDS):
            raise KilledError
        return replace(response, effects=self.player.end()) if self.player else response

    def printed(self) -> int:
        """How much it has printed so far, to pass as `since`."""
        return self._process.log.stat().st_size

    def output(self, since: int = 0) -> str:
        """The end of what it printed, with paths relative to the repo."""
        return _ESCAPES.sub("", self._process.output(since)).replace(f"{self.root}/", "")

    def wait_for_traceback(self, since: int) -> None:
        """ASGI servers answer 500 first and print why afterwards. Some services never print it."""
        for _ in range(3):
            if last_traceback(self.output(since)):
                return
            # The server hangs up on us only when its loop is free again.
            address = urlsplit(self.base_url)
            _accepts(str(address.hostname), self._sandbox.ports[0], 2.0)
            time.sleep(0.01)

    def notes(self) -> Notes:
        return self._sandbox.notes()

    def _ended(self) -> ReplicaError:
        killed = self._process.was_killed(_ENDING_SECONDS)
        return KilledError() if killed else ReplicaError("The replica has ended.")

    def _listens(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp")
            port = self._sandbox.ports[0]
            return any(s.status == psutil.CONN_LISTEN and s.laddr.port == port for s in sockets)
        return False

    def _wait_until_ready(self) -> str:
        deadline = time.monotonic() + self._seconds
        while (status := self._process.wait(0)) is None and time.monotonic() < deadline:
            check()
            for host in ("127.0.0.1", "::1"):
                if _accepts(host, self._sandbox.ports[0], min(deadline - time.monotonic(), left())):
                    return f"[{host}]" if ":" in host else host
            time.sleep(0.02)
        if self._process.was_killed():
            raise KilledError
        what = f"did not listen in {self._seconds:g} s" if status is None else "ended as it started"
        output = self.output()
        unanswered = start_up_advice(self.player.end(0)) if self.player else ""
        raise ReplicaError(
            f"The replica {what}:\n{last_traceback(output, 2) or output[-1500:].strip()}\n",
            unanswered or advice(self.notes().refused, output),
        )


def _accepts(host: str, port: int, timeout: float) -> bool:
    """Hang up on the server, and see it hang up too.

    A master listens before its worker has loaded the app, and a request would change its state.
    """
    with suppress(OSError), socket.create_connection((host, port), max(timeout, 0.1)) as probe:
        probe.shutdown(socket.SHUT_WR)
        probe.recv(1)
        return True
    return False


def last_traceback(output: str, frames: int = 6) -> str:
    """The last traceback in `output`, cut to its innermost frames, the repo's own before others."""
    found = _TRACEBACK.findall(output)
    if not found:
        return ""
    stack, exception = found[-1]
    every = _FRAME.findall(stack)
    own = [frame for frame in every[:-1] if not re.match(r'  File "(/|<|\w:\\)', frame)]
    shown = "".join([*own, *every[-1:]][-frames:])
    return f"{shown}{exception[:500]}"


def keep_one_time(replicas: Iterable[Replica]) -> None:
    """Give them one clock, so that one which is asked later also shows a later time."""
    players = [replica.player for replica in replicas if replica.player]
    since = min((player.since for player in players if player.since), default=time.time_ns())
    for player in players:
        player.set_clock(since)


def start_up_advice(effects: Iterable[Effect]) -> str:
    """Name the first call that a replica made as it started, and got no answer to."""
    first = next((effect for effect in effects if effect.at_start and effect.unrecorded), None)
    if first is None:
        return ""
    return f"The replica called {first.what} as it started, which nobody recorded. {_ALLOW}"


def advice(refused: Iterable[tuple[str, str]], output: str) -> str:
    """Say what confinement refused, and name the flag that would allow more. Empty if nothing."""
    refusals = list(dict.fromkeys(refused))[-3:]
    if not refusals:
        # With no supervisor, only the service's own words can say what the kernel refused it.
        lines = [line.strip() for line in output.splitlines() if _DENIED.search(line)]
        return f"The sandbox may have caused this: {lines[-1][:300]}" if lines else ""
    what = " and to ".join(
        f"{action} {target}" if " " in target else f"{action} `{target}`"
        for action, target in refusals
    )
    actions = {action for action, _ in refusals}
    step = next((step for action, step in _NEXT_STEPS.items() if action in actions), "")
    return f"The replica tried to {what}, and the sandbox refused. {step}".strip()
