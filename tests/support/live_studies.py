"""A real server, whose requests are recorded and studied."""

from contextlib import contextmanager
from dataclasses import replace

from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Code
from autodebugger.problem.capture import Capture
from autodebugger.problem.exchange import Expectation, Request
from autodebugger.settings.workspace import Workspace
from autodebugger.target.client import send
from autodebugger.target.runtime_commands import record
from autodebugger.target.runtimes import runtimes
from tests.support.repos import make_repo
from tests.support.servers import serve, wait_for


@contextmanager
def studying(folder, files, *command):
    repo = make_repo(folder, files)
    with serve(repo, ["{python}", "-m", *command]) as server:
        workspace = Workspace.of(repo)

        def localization(path, ms=None):
            pids = [status.pid for status in wait_for(lambda: runtimes(workspace))]
            request = Request("GET", path)
            response, recording = record(
                workspace, pids, lambda m: send(server.url, replace(request, headers=(m,))), list
            )
            capture = Capture(request, response, recording, 0)
            return Localization(capture, Code(repo), Expectation(200, ms=ms))

        yield localization
