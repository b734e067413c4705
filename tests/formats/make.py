"""Make a sample of each stored format from real runs: `python -m tests.formats.make FOLDER`.

A release that raises a format adds its samples in a new folder beside the others. Those of a
release that is out are never made again, since they stand for what its users have on their disks.
"""

import json
import os
import re
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from autodebugger.journal.spool import Spool
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.settings.workspace import Workspace
from tests.support.command import command
from tests.support.door import door_service

PROBLEM = {
    "format": 1,
    "objective": "18 is not taken for adult",
    "setup": [{"method": "GET", "path": "/?1"}],
    "repro": {"method": "GET", "path": "/?18", "headers": {"Accept": "application/json"}},
    "expect": {"status": 200, "json": {"adult": True}},
    "passing": [
        {"request": {"path": "/?17"}, "expect": {"json": {"adult": False}}},
        {"request": {"path": "/?19"}, "expect": {"json": {"adult": True}}},
    ],
    "context": "It began with the new sign-up form.",
}
SETTINGS = """\
format = 1
budget = 60
mode = "automated"
redact_names = ["pin"]
log_files = ["logs/*.log"]
metric_names = { p99_ms = "latency_p99" }

[remediations.restart_door]
description = "Restart the service"
risk = "low"
command = "systemctl restart door"
check = { url = "http://127.0.0.1:8000/?19", status = 200 }
"""
DOTENV = "AD_OPENAI_MODEL=a-model\nAD_OPENAI_KEY=${DOOR_KEY}\nPROMPT_LANGUAGE=es\n"


def ran(*words, cwd, env=None):
    done = command(*words, cwd=cwd, env=env)
    assert done.returncode in (0, 1) and "error:" not in done.stderr, done.stderr
    return done.stdout


def make(samples, repo):
    samples.mkdir(parents=True)
    (samples / "problem.json").write_text(json.dumps(PROBLEM, indent=2) + "\n")
    (samples / "autodebugger.toml").write_text(SETTINGS)
    (samples / "dotenv").write_text(DOTENV)
    workspace = Workspace.of(repo)
    with door_service(repo) as (_, url):
        flags = ["--yes", "--model=none", "--replica-unconfined", "--format=json"]
        result = ran("debug", url, "--problem", samples / "problem.json", *flags, cwd=repo)
        probe = ["is_adult", "--when", "age > 1", "--log", "got {age}", "--watch", "age + 1"]
        probe_id = ran("probe", "add", *probe, "--hit-limit=5", cwd=repo).strip()
        shutil.copy(workspace.probes / f"{probe_id}.json", samples / "probe.json")
    shutil.copy(repo / "app.py", samples / "app.py.txt")
    (samples / "result.json").write_text(result)
    ran("symbols", cwd=repo)
    (log := repo / "door.log").write_text("2026-01-05 10:00:00 ERROR The door is stuck\n")
    ran("tool", "get_error_logs", cwd=repo, env={"AD_LOG_FILES": log})
    small = json.loads(ran("tool", "--end", cwd=repo))["run"]
    ran("trace", "export", "--run", small, "--output", samples / "graph.json", cwd=repo)
    with closing(SqliteStore(workspace.journal)) as store:
        spool = Spool(samples / "workspace" / "unsent")
        spool.release(spool.start(store.events(small)))
    with closing(sqlite3.connect(workspace.journal)) as database:
        (samples / "journal.sql").write_text("\n".join(database.iterdump()) + "\n", "utf-8")
    left_out = shutil.ignore_patterns(".*", "journal.*", "tool.*", "runtime", "probes")
    shutil.copytree(workspace.root, samples / "workspace", ignore=left_out, dirs_exist_ok=True)
    for snapshot in sorted((samples / "workspace" / "snapshots").iterdir())[1:]:
        snapshot.unlink()


def main(folder):
    # The journal's hashes cover its text, so this machine's names must never get into it.
    own = [sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]), socket.gethostname()]
    for name in os.environ.keys() - {"PATH"}:
        del os.environ[name]
    os.environ["AD_REDACT_PATTERNS"] = json.dumps([re.escape(name) for name in own])
    (repo := Path(tempfile.gettempdir(), "door")).mkdir()
    try:
        make(folder, repo)
    finally:
        shutil.rmtree(repo)
    for file in filter(Path.is_file, folder.rglob("*")):
        text = file.read_text("utf-8")
        assert not [name for name in own if name in text], f"{file} names this machine"


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
