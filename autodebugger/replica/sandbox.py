"""One copy of the tree with its own temp folder and ports, and the confined processes in it."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from autodebugger.replica import confinement, landlock
from autodebugger.replica.confinement import Allowance
from autodebugger.replica.inside.plan import SHARED_MEMORY, DatabaseAccess
from autodebugger.replica.processes import Process, start_reaper
from autodebugger.replica.replay import Replay
from autodebugger.replica.start_command import REPO, StartCommand, fill
from autodebugger.replica.stores.copies import BY_NAME, Copies

PORTS = 16
_DEVICES = (Path("/dev/null"), Path("/dev/zero"))


@dataclass
class Notes:
    """What the Python processes of a sandbox reported. Paths are relative to the repo."""

    loaded: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each source file that was run from the copy."""
    loaded_original: list[str] = field(default_factory=list)
    """Source files that were run from the real repo instead."""
    refused: list[tuple[str, str]] = field(default_factory=list)
    """What was refused, oldest first: an action such as `write to`, and its target."""
    import_roots: list[str] = field(default_factory=list)
    """The folders that an editable install puts on the import path."""
    moved_port: bool = False
    """Whether the service asked for the live port, whatever its command said."""
    reached: set[str] = field(default_factory=set)
    """The addresses of the live stores whose copies it connected to."""


@dataclass(frozen=True)
class Origin:
    """What all the sandboxes of one service have in common."""

    repo: Path
    live_port: int
    environments: tuple[Path, ...]
    command: StartCommand
    allowance: Allowance
    bytecode: Path
    memory: int
    """The bytes that each process may take."""
    access: Mapping[str, DatabaseAccess] = field(default_factory=dict)
    """Which databases are open at each allowed endpoint. With no live service, all are."""
    dry_run: bool = False
    """Whether connections reach no server, and only show which database they are for."""
    replay: Replay | None = None
    """The capture that the service's replicas replay. Tests and commands replay none."""
    copies: Copies = field(default_factory=Copies)
    running: list[Process] = field(default_factory=list)

    @property
    def shared_writes(self) -> Path:
        """The file in which proxies list the allowed endpoints that were written to."""
        return self.bytecode.with_name("shared-writes")


class Sandbox:
    """Its processes may write under `folder` alone, and connect to `ports` and what was allowed."""

    def __init__(
        self, origin: Origin, folder: Path, cleanup: ExitStack, *, forks: bool = False
    ) -> None:
        """`forks` says that many short trials will run in it."""
        self.origin = origin
        self.data = cleanup.enter_context(origin.copies.instances())
        self.folder = folder
        self.root = folder / "copy" / origin.repo.name
        self.temp = folder / "tmp"
        self.temp.mkdir()
        self.ports = [_reserve_port(cleanup) for _ in range(PORTS)]
        self._notes = folder / "notes"
        self._bytecode = folder / "bytecode"
        self._writable = [folder, *filter(os.path.exists, _DEVICES)]
        self._supervised = confinement.can_supervise()
        (folder / "shm").mkdir()
        # Every pool of processes needs semaphores, which only the supervisor can keep elsewhere.
        shared = not self._supervised and os.path.isdir(SHARED_MEMORY)
        if shared and not origin.repo.is_relative_to(SHARED_MEMORY):
            self._writable.append(Path(SHARED_MEMORY))
        self._dns = origin.allowance.needs_dns or origin.dry_run or self.data.needs_dns
        certificate = folder / "certificate.pem"
        trusts = ("SSL_CERT_FILE", "PGSSLROOTCERT") if self.data.certify(certificate) else ()
        self._trust = dict.fromkeys(trusts, str(certificate))
        plan = {
            "original": origin.repo,
            "folder": folder,
            "root": self.root,
            "temp": self.temp,
            "shared_memory": folder / "shm",
            "landlock": landlock.abi(),
            "supervised": self._supervised,
            "kernel_guards_files": self._supervised or landlock.abi() >= landlock.FILES,
            "environments": origin.environments,
            "writable": self._writable,
            "live_port": origin.live_port,
            "ports": self.ports,
            "allowed": origin.allowance.addresses,
            "dns": self._dns,
            "routes": self.data.routes(),
            "certificate": certificate,
            "keeps_sessions": forks,
            "shared_writes": origin.shared_writes,
            "access": {} if origin.dry_run else origin.access,
            "dry_run": origin.dry_run,
            "shared_bytecode": origin.bytecode,
            "own_bytecode": self._bytecode,
            "notes": self._notes,
            "memory": origin.memory,
        }
        (folder / "plan.json").write_text(json.dumps(plan, default=str), encoding="utf-8")

    def fill(self, text: str) -> str:
        return fill(text, self.root, self.ports[0])

    def environment(self) -> dict[str, str]:
        """The service's environment, aimed at this copy."""
        return self.origin.command.environment(self.root, self.ports[0])

    @contextmanager
    def run(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str = REPO
    ) -> Iterator[Process]:
        """Start a command confined. It ends with the block, or with the debugger."""
        hooks = str(Path(__file__).with_name("inside"))
        env = {
            **env,
            **self._trust,
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP", "XDG_RUNTIME_DIR"), str(self.temp)),
            "AUTODEBUGGER_REPLICA": str(self.folder / "plan.json"),
            "PYTHONPATH": os.pathsep.join(filter(None, (hooks, env.get("PYTHONPATH")))),
            "PYTHONUNBUFFERED": "1",
        }
        self.data.begin()
        Path(self.fill(cwd)).mkdir(parents=True, exist_ok=True)
        with (self.folder / "output").open("ab") as log:
            log.truncate(0)
            process = Process(self._spawn(argv, env, self.fill(cwd), log), Path(log.name))
        self.origin.running.append(process)
        try:
            yield process
        finally:
            process.stop()
            self.origin.running.remove(process)
            self.share_bytecode()
            self.notes()  # For the addresses that it was refused.

    def _spawn(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, log: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        allowance = self.origin.allowance
        allowed = {port for _, port in allowance.addresses}
        rules, plan = -1, str(self.folder / "plan.json") if self._supervised else ""
        if landlock.abi():
            rules = landlock.ruleset(self._writable, self.ports, allowed, self._dns)
        return start_reaper("run", rules, [plan, *argv], cwd, env, log)

    def share_bytecode(self) -> None:
        """Hand what was compiled here to the other sandboxes, which may only read it."""
        for compiled in self._bytecode.glob("*.pyc"):
            with suppress(OSError):
                compiled.replace(self.origin.bytecode / compiled.name)

    def notes(self) -> Notes:
        notes = Notes()
        for kind, *details in self._note_lines():
            if kind == "loaded":
                notes.loaded[_relative(details[0], self.root)] = details[1]
            elif kind == "loaded_original":
                notes.loaded_original.append(_relative(details[0], self.origin.repo))
            elif kind == "refused":
                notes.refused.append((details[0], details[1]))
                if details[0] == "connect to":
                    self.origin.copies.refused.add(details[1])
                elif details[0] == "look up a host name at":
                    self.origin.copies.refused.add(BY_NAME)
            elif kind == "import_root":
                notes.import_roots.append(_relative(details[0], self.root))
            elif kind == "moved_port":
                notes.moved_port = True
            elif kind == "reached":
                notes.reached.add(details[0])
        return notes

    def _note_lines(self) -> Iterator[list[Any]]:
        with suppress(FileNotFoundError), self._notes.open("rb") as lines:
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


def _relative(path: str, folder: Path) -> str:
    return Path(path).relative_to(folder).as_posix()


def _reserve_port(cleanup: ExitStack) -> int:
    holder = cleanup.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    port: int = holder.getsockname()[1]
    if sys.platform == "linux":  # Only there may the replica bind a port that we still hold.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    else:
        holder.close()
    return port
