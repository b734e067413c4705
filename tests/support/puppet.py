"""A Python process with the runtime inside, which runs whatever a test tells it to."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager
from itertools import count

from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.target.launch import VARIABLE, runtime_environment
from autodebugger.target.runtimes import runtimes
from autodebugger.target.snapshot_reader import SnapshotReader
from tests.support.repos import write_files
from tests.support.servers import wait_for

LOOP = """
import json, sys, traceback
sys.dont_write_bytecode = True
# `__code__` shows the original of rewritten code, and `running` what a function really runs.
names = {"__name__": "puppet", "running": type(lambda: 0).__code__.__get__}
for line in sys.stdin:
    sys.path_importer_cache.clear()  # `invalidate_caches` would import modules of its own.
    source, mode = json.loads(line)
    try:
        answer = json.dumps({"value": eval(compile(source, "<puppet>", mode), names)})
    except BaseException:
        answer = json.dumps({"error": traceback.format_exc()})
    print(answer, flush=True)
"""
_numbers = count(1)


class Puppet:
    def __init__(self, process, workspace, errors):
        self.process = process
        self.workspace = workspace
        self.repo = workspace.repo
        self._errors = errors

    def __call__(self, expression, mode="eval"):
        """The value of an expression, as JSON carries it."""
        print(json.dumps([expression, mode]), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.errors()
        answer = json.loads(line)
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def run(self, statements):
        self(textwrap.dedent(statements), "exec")

    def errors(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def module(self, source, *, load=True):
        """Write a module with a name of its own, and import it as `m`."""
        name = f"module{next(_numbers)}"
        write_files(self.repo, {f"{name}.py": source})
        if load:
            self.run(f"import {name} as m")
        return name

    def drop(self, document):
        """Put a probe file in the folder, and return its id at once."""
        probe_id = f"probe{next(_numbers)}"
        data = document if isinstance(document, bytes) else json.dumps(document).encode()
        partial = self.workspace.probes / f".{probe_id}"
        partial.write_bytes(data)
        partial.rename(self.workspace.probes / f"{probe_id}.json")
        return probe_id

    def probe(self, module, place, **fields):
        """Probe a line or a function, and return the status that the process first gives."""
        if isinstance(place, str):
            where = {"typeName": module, "methodName": place}
        else:
            where = {"source_file": f"{module}.py", "lines": place}
        return self.answer(self.drop({"where": where, **fields}))

    def answer(self, probe_id):
        return wait_for(lambda: self.statuses(fresh=False).get(probe_id))

    def statuses(self, *, fresh=True):
        mine = [s for s in runtimes(self.workspace, fresh=fresh) if s.pid == self.process.pid]
        return {probe.id: probe for status in mine for probe in status.probes}

    def status(self, probe):
        return self.statuses()[probe.id]

    def snapshots(self, probe):
        """All that the probe has taken so far."""
        self.run("import _autodebugger_runtime.agent as agent")
        self.run("with agent._busy: agent._agent._probes.outbox.flush()")
        return [s.data for s in SnapshotReader(self.workspace, [probe.id]).new()]

    def clear(self):
        """Remove every probe, and wait until the process has followed."""
        for path in (*self.workspace.probes.iterdir(), *self.workspace.snapshots.glob("*.json")):
            path.unlink()
        wait_for(lambda: not self.statuses(fresh=False))


@contextmanager
def puppet(repo, python=sys.executable, *, engine="auto", limits=None, settings=None):
    settings = settings or Settings()
    workspace = Workspace.of(repo, settings).create()
    env = runtime_environment(workspace, settings, os.environ, engine)
    env[VARIABLE] = json.dumps({**json.loads(env[VARIABLE]), "limits": limits or {}})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryFile("ab+") as errors,
        subprocess.Popen([python, "-c", LOOP], cwd=repo, env=env, stderr=errors, **pipes) as child,
    ):
        try:
            wait_for(lambda: any(status.pid == child.pid for status in runtimes(workspace)))
            yield Puppet(child, workspace, errors)
        finally:
            child.kill()


def values(variables):
    """A capture's variables as plain text, by name."""
    return {name: value.get("value", value["type"]) for name, value in variables.items()}
