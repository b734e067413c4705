"""Queueing source in a process with gdb, where our own `ptrace` code does not apply."""

import mmap
import shutil
import subprocess
from pathlib import Path

from autodebugger.support.scratch import scratch_folder
from autodebugger.target.attach.ptrace import why_forbidden
from autodebugger.target.attach.refusal import Forbidden, Unavailable

_TIMEOUT = 60
_QUEUED = "queued: 0"

# The process stands still while gdb reads symbols, so it reads only the few that it needs.
# No thread but the main one runs during the calls, and the service's signals are its own.
_SCRIPT = """\
set auto-load off
set auto-solib-add off
set unwindonsignal on
handle all nostop noprint pass
attach {pid}
sharedlibrary libpython
sharedlibrary /libc[.-]
sharedlibrary ld-musl
set scheduler-locking on
set language c
set $page = ((long (*)(long, long, int, int, int, long)) mmap)(0, {size}, {access}, {flags}, -1, 0)
restore source binary $page
printf "queued: %d\\n", ((int (*)(void *, long)) Py_AddPendingCall)(&PyRun_SimpleString, $page)
detach
"""


def queue(pid: int, source: str) -> None:
    """Have the main thread of `pid` run `source` when it next runs Python."""
    if not (program := shutil.which("gdb")) or not hasattr(mmap, "MAP_ANONYMOUS"):
        raise Unavailable("it is not installed")
    text = source.encode() + b"\0"
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    script = _SCRIPT.format(pid=pid, size=len(text), access=access, flags=flags)
    with scratch_folder() as folder:
        (folder / "source").write_bytes(text)
        (folder / "script").write_text(script, encoding="ascii")
        output = _run(program, folder)
    if "Operation not permitted" in output:
        raise Forbidden(why_forbidden())
    if _QUEUED not in output:
        raise Unavailable(" ".join(output.strip().splitlines()[-1:]) or "it failed")


def _run(program: str, folder: Path) -> str:
    # Only gdb can undo its call, so it must finish even if we are killed or interrupted: it gets
    # a session of its own, and a file in place of a pipe.
    with (folder / "output").open("wb") as output:
        gdb = subprocess.Popen(
            [program, "-nx", "-batch", "-readnever", "-x", "script"],
            cwd=folder,
            env={"LC_ALL": "C", "DEBUGINFOD_URLS": ""},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        gdb.wait(_TIMEOUT)
    except subprocess.TimeoutExpired as error:
        gdb.terminate()
        raise Unavailable(f"it did not finish in {_TIMEOUT} s") from error
    return (folder / "output").read_text(encoding="utf-8", errors="replace")
