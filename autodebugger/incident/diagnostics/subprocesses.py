"""Running one program with no shell, within limits of time and output."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from autodebugger.settings.files import PREFIX
from autodebugger.support import programs
from autodebugger.support.errors import UnreachableError

MAX_BYTES = 2**20


class CommandOutput(BaseModel, frozen=True):
    command: str
    """Exactly what ran."""
    exit_status: int | None
    """`None` when we ended it: at the time limit, or for too much output."""
    stdout: str
    stderr: str
    truncated: bool = False
    timed_out: bool = False
    ms: float = 0.0

    @property
    def complaint(self) -> str:
        """The last thing that it said about a failure."""
        return (self.stderr.strip() or self.stdout.strip()).rpartition("\n")[2].strip()[:500]

    @property
    def ending(self) -> str:
        if self.exit_status is None:
            return "was ended before it finished"
        if self.exit_status == 0:
            return "succeeded"
        return f"ended with status {self.exit_status}: {self.complaint}".rstrip(":. ")


def find_program(name: str, folder: Path | None = None) -> str:
    """Its absolute path. A name with a slash starts from `folder`."""
    absolute = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    wanted = str(folder / name) if folder and "/" in name else name
    if found := shutil.which(wanted, path=absolute):
        return found
    raise UnreachableError(f"The program {name} is not installed here.", "Put it on PATH.")


def run_program(
    argv: Sequence[str], timeout: float, *, folder: Path | None = None, to_the_end: bool = False
) -> CommandOutput:
    """Run `argv`. Unless `to_the_end`, it is stopped once it has printed more than we keep."""
    program = find_program(argv[0], folder)
    env = {k: v for k, v in os.environ.items() if not k.startswith(PREFIX)} | programs.NO_ASKPASS
    start = time.monotonic()
    # Files rather than pipes, which a daemon that the program starts would hold open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        begin = partial(
            programs.start, [program, *argv[1:]], env, cwd=folder, stdout=out, stderr=err
        )
        timed_out = False
        with ExitStack() as cleanup:
            try:
                process = programs.own(cleanup, begin)
            except (OSError, ValueError) as error:
                raise UnreachableError(f"Cannot start {program}: {error}.") from error
            while process.poll() is None and (to_the_end or not _too_long(out, err)):
                if timed_out := time.monotonic() - start > timeout:
                    break
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
            status = process.returncode
        return CommandOutput(
            command=shlex.join(argv),
            exit_status=status,
            stdout=_text(out),
            stderr=_text(err),
            truncated=_too_long(out, err),
            timed_out=timed_out,
            ms=round((time.monotonic() - start) * 1000, 1),
        )


def _too_long(*files: IO[bytes]) -> bool:
    return any(os.fstat(file.fileno()).st_size > MAX_BYTES for file in files)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(MAX_BYTES).decode(errors="replace")
