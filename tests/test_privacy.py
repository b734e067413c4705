"""Nothing leaves the machine, but for what goes to the model and the sources that were named."""

import os
import subprocess
import sys

import pytest

from tests.support.model_server import call, model_server, say
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow

# From before its first import, it notes every address, and lets only this machine's through.
WATCHED = """
import os, sys

def watch(event, given):
    if event in ("socket.connect", "socket.sendto") and isinstance(given[1], tuple):
        host, port = given[1][:2]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host, port = (*given, None)[:2]
    else:
        return
    host = os.fsdecode(host)
    os.write(2, f"\\nADDRESS {host}:{port}\\n".encode())
    if host != "127.0.0.1":
        raise OSError("The test lets nothing out.")

sys.addaudithook(watch)
from autodebugger.cli import main
main()
"""


def test_a_run_with_a_model_speaks_to_that_model_and_to_nobody_else(tmp_path):
    repo = make_repo(tmp_path, {"state.txt": "broken\n"})
    patch = call("try_patch", edits=[{"file": "state.txt", "old": "broken", "new": "sound"}])
    command = ["fix-tests", "--yes", "--replica-unconfined", "--", "sh", "-c", "! grep broken *"]
    with model_server([patch, say("Mended.")], name="gpt-4o") as model:
        done = subprocess.run(
            [sys.executable, "-c", WATCHED, *command],
            cwd=repo,
            env=os.environ | model.env(),
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )

    assert len(model.requests) == 2, done.stderr
    addresses = {line for line in done.stderr.splitlines() if line.startswith("ADDRESS ")}
    assert addresses == {f"ADDRESS 127.0.0.1:{model.server_port}"}
