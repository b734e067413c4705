"""Queueing source in a process with `sys.remote_exec`, which stops nothing. Python 3.14 and on."""

import subprocess
import sys
from pathlib import Path

import psutil

from autodebugger.target.attach.ptrace import why_forbidden
from autodebugger.target.attach.refusal import Forbidden, Unavailable

SINCE = (3, 14)
_CALL = "import sys; sys.remote_exec(int(sys.argv[1]), sys.argv[2])"


def queue(pid: int, script: Path) -> None:
    """Have the main thread of `pid` run the file `script` when it next runs Python."""
    # The call works only between interpreters of one version, so the service's own makes it.
    command = [psutil.Process(pid).exe(), "-I", "-S", "-c", _CALL, str(pid), str(script)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"its interpreter did not run: {error}") from error
    output = done.stderr.decode(errors="replace").strip()
    if "not enabled" in output:
        raise Forbidden("it was started with remote debugging switched off")
    if "PermissionError" in output:
        linux = sys.platform == "linux"
        raise Forbidden(why_forbidden() if linux else "the system allows it to administrators only")
    if done.returncode:
        raise Unavailable(output.rpartition("\n")[2] or f"exit status {done.returncode}")
