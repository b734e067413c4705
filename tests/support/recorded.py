"""A service's code, imported into this process and recorded there by the live recorder."""

import asyncio
import importlib
import inspect
import json
import sys
from contextlib import contextmanager
from textwrap import dedent

from autodebugger.problem.recording import Recording
from autodebugger.runtime.control.config import Config
from autodebugger.runtime.recording.live_recorder import LiveRecorder


class Service:
    def __init__(self, repo, module):
        self.repo, self.module = repo, module
        self.loop = asyncio.new_event_loop()

    def run(self, name, *arguments):
        result = getattr(self.module, name)(*arguments)
        return self.loop.run_until_complete(result) if inspect.iscoroutine(result) else result

    def record(self, name, *arguments):
        """What the function returns as a recorded request, and the recording."""
        results = []

        def app(environ, start_response):
            results.append(self.run(name, *arguments))
            return []

        recorder = LiveRecorder(Config({"repo": str(self.repo)}), {"id": "test"})
        try:
            recorder.wsgi(app, {}, None)
        finally:
            answer = recorder.close()
        return results[0], Recording.read(json.loads(json.dumps(answer["tape"])))

    def line_of(self, call):
        return (self.repo / call.file).read_text().splitlines()[call.line - 1].strip()


@contextmanager
def service(repo, source):
    (repo / "edge_service.py").write_text(dedent(source))
    sys.path.insert(0, str(repo))
    try:
        running = Service(repo, importlib.import_module("edge_service"))
    finally:
        sys.path.remove(str(repo))
    try:
        yield running
    finally:
        del sys.modules["edge_service"]
        running.loop.close()


def shown(recording):
    """All the text that people and models may see."""
    return repr(recording.outgoing) + " ".join(value.text for value in recording.values)
