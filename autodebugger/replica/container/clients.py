"""Commands of the engine that last as long as their input, and so end with the debugger."""

import json
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from autodebugger.replica.container.inside import link
from autodebugger.replica.container.inside.link import Link, Stream
from autodebugger.replica.processes import REAPER
from autodebugger.support.errors import ReplicaError
from autodebugger.support.programs import end_tree, start
from autodebugger.target.containers.engine import Engine
from autodebugger.target.containers.inside.mirror import PULSE
from autodebugger.target.containers.inside.survey import AGENT
from autodebugger.target.containers.watchdog import Watchdog

LABEL = "autodebugger.run"
NO_DETACHING = "--detach-keys="
"""Podman looks for Ctrl-P and Ctrl-Q in the input even where that is no terminal."""
_PYTHON_OPTIONS = ("-I", "-S", "-B", "-X", "utf8", "-c")
_BOOT = """import importlib, json, os, sys
path, sources, main, arguments = json.loads(sys.stdin.buffer.readline())
sys.modules["_replica"] = package = type(sys)("_replica")
package.__path__ = path
for name, source in sources.items():
    sys.modules[name] = module = type(sys)(name)
    module.__package__ = "_replica"
    exec(compile(source, name, "exec"), vars(module))
importlib.import_module(main).main(*arguments)
os._exit(0)"""
_END_SECONDS = 20


@contextmanager
def labelled(engine: Engine) -> Iterator[list[str]]:
    """The start of the command that runs a container of ours, which is removed however we end."""
    label = f"{LABEL}={secrets.token_hex(8)}"
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with start([*REAPER, "remove", engine.name, label], stdin=subprocess.PIPE, **quiet):
        yield [
            *(engine.name, "run", "--rm", "--interactive", NO_DETACHING),
            *("--label", label, "--pull", "never"),
            *("--network", "none", "--read-only", "--no-healthcheck", "--workdir", "/"),
            # A log would keep the user's data, which passes through standard output.
            *("--log-driver", "none"),
            # SELinux would have us relabel the user's folders.
            *("--security-opt", "label=disable", "--security-opt", "no-new-privileges"),
        ]


class Client:
    """`run --interactive` or `exec --interactive`."""

    def __init__(self, argv: Sequence[str], what: str) -> None:
        self._what = what
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        self._process = start(argv, stdin=pipe, stdout=pipe, stderr=self._errors)
        assert self._process.stdin and self._process.stdout
        self.input: IO[bytes] = self._process.stdin
        self.output: IO[bytes] = self._process.stdout
        self._watchdog: Watchdog | None = None

    def end_if_silent(self, pulse: Stream) -> None:
        watchdog = self._watchdog = Watchdog(self._process)
        while pulse.read():
            watchdog.feed()

    def why(self, error: object, *, has_ended: bool = True) -> str:
        """A sentence on a failure, in the engine's words if it has ended with some."""
        with suppress(subprocess.TimeoutExpired, ValueError):
            status = self._process.wait(_END_SECONDS if has_ended else 0)
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").strip().splitlines()
            said = [line for line in said if line and "--help" not in line]
            error = said[-1] if said else f"it ended with status {status}"
        if self._watchdog and self._watchdog.has_fired:
            error = "it has stopped answering, as after a restart"
        return f"Cannot use {self._what}: {str(error).rstrip('.')}."

    def close(self) -> None:
        with suppress(OSError):
            self.input.close()
        try:
            self._process.wait(_END_SECONDS)
        except subprocess.TimeoutExpired:
            end_tree(self._process)
        self._errors.close()


class Agent:
    """A module of `inside/` that runs in a container, and our end of the link to it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._exposed: set[str] = set()
        self._link = Link(client.output, client.input, {"dial": self._dial}, 0)

    @classmethod
    @contextmanager
    def start(
        cls,
        command: Sequence[str],
        what: str,
        main: str,
        arguments: Sequence[str] = (),
        sources: Mapping[str, str] | None = None,
    ) -> Iterator[Self]:
        """`command` ends with a Python. Without `sources`, this package is mounted there."""
        path = [] if sources else [str(Path(__file__).parents[1])]
        with closing(Client([*command, *_PYTHON_OPTIONS, _BOOT, AGENT], what)) as client:
            agent = cls(client)
            with suppress(OSError):  # The first call says why it has ended.
                client.input.write(json.dumps([path, sources or {}, main, arguments]).encode())
                client.input.write(b"\n")
                client.input.flush()
            link.in_thread(agent._serve)
            try:
                yield agent
            finally:
                agent._link.hang_up()

    def end_if_silent(self) -> None:
        link.in_thread(self._client.end_if_silent, self.stream("pulse", seconds=PULSE))

    def call(self, handler: str, **arguments: object) -> Any:
        with self._failing():
            return self._link.call(handler, **arguments)

    def stream(self, handler: str, **arguments: object) -> Stream:
        return self._link.open(handler, **arguments)

    def open(self, handler: str, **arguments: object) -> tuple[Stream, Any]:
        """A stream, and the first value that it tells."""
        stream = self.stream(handler, **arguments)
        with self._failing():
            return stream, stream.hear()

    def forward(
        self, listener: socket.socket, host: str, port: int = 0
    ) -> AbstractContextManager[object]:
        """Lead a socket of ours to an address in the container."""
        return link.forwarding(self._link, listener, host, port)

    @contextmanager
    def expose(self, ours: str, at: str) -> Iterator[Callable[[], None]]:
        """Lead a Unix socket in the container to one of ours. Gives `link.forwarding`'s flush."""

        def flush() -> None:
            with self._failing():
                stream.tell(True)
                stream.hear()

        self._exposed.add(ours)
        stream = self.open("listen", path=at, target=ours)[0]
        with closing(stream):
            yield flush

    def _serve(self) -> None:
        with self._client.output:
            self._link.serve()

    def _dial(self, stream: Stream, host: str, port: int) -> None:
        # What runs in the container is not trusted to name an address of this machine.
        if host in self._exposed and not port:
            link.dial(stream, host, 0)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ReplicaError(self._client.why(error, has_ended=self._link.ended)) from error
