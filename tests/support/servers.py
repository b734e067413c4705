"""Real servers on loopback, and the real command."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from unittest import mock

from autodebugger.jobs.place import open_workspace
from autodebugger.target.launch import runtime_environment

AUTODEBUGGER = [sys.executable, "-m", "autodebugger"]


def wait_for(condition, timeout=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} stayed false for {timeout} s"
        time.sleep(0.02)
    return value


def free_port():
    """Left in TIME_WAIT, so that for a minute Linux gives it only to a server that names it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()
        return server.getsockname()[1]


def server_folder(prefix=None):
    """With a short path. A server's last processes may still write there as it is removed."""
    return tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)


def listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Server:
    port: int
    process: subprocess.Popen
    log: object

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def output(self):
        return os.pread(self.log.fileno(), 1 << 24, 0).decode(errors="replace")


@contextmanager
def serve(repo, command, *, runtime=True, env=None, port=None):
    """Run `command`, with `{python}` and `{port}` filled in, until the block ends.

    With `runtime` it gets the environment that `autodebugger run` gives, which is slow to start.
    """
    port = port or free_port()
    argv = [
        str(w).replace("{python}", sys.executable).replace("{port}", str(port)) for w in command
    ]
    env = _with_runtime(repo, argv, env or {}) if runtime else {**os.environ, **(env or {})}
    with tempfile.TemporaryFile("ab+") as log:
        process = subprocess.Popen(
            argv,
            cwd=repo,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        server = Server(port, process, log)
        try:
            wait_for(lambda: listening(port) or process.poll() is not None)
            assert process.poll() is None, server.output()
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _with_runtime(repo, argv, env):
    with chdir(repo), mock.patch.dict(os.environ, env):
        settings, workspace = open_workspace(repo)
        return runtime_environment(workspace.create(), settings, os.environ, command=argv)


def autodebugger(*args, cwd=None, env=None):
    """Run the command with no terminal."""
    return subprocess.run(
        [*AUTODEBUGGER, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
