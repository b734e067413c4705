"""Make the examples in symbols/, snapshots/ and results/ again, from the real example service.

Run it as `uv run python docs/generate_examples.py`.
"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from autodebugger.codebase.graph import export_graph
from autodebugger.jobs import example
from autodebugger.target.client import send
from autodebugger.target.snapshot_reader import Snapshot, wait_for_snapshots

ROOT = Path(__file__).resolve().parents[1]
PROBE = ROOT / "probes" / "example" / "refund.json"
MODULE = "rooms/pricing.py"


def observed() -> tuple[dict[str, Any], dict[str, Any]]:
    """The graph of one module, and the first snapshot that the example probe takes."""
    with example.starting() as stage:
        workspace = stage.workspace
        shutil.copy(PROBE, workspace.probes)
        problem = stage.prepare(example.find_scenario(None))
        deadline = time.monotonic() + 60
        taken: list[Snapshot] = []
        while not taken and time.monotonic() < deadline:
            send(problem.url, problem.scenario.repro)
            taken = wait_for_snapshots(workspace, [PROBE.stem], 2)
        (workspace.probes / PROBE.name).unlink()
        graph = export_graph(workspace.repo, workspace.symbols).graph.model_dump(mode="json")
    shutil.rmtree(workspace.repo)
    scopes = [scope for scope in graph["scopes"] if scope["source_file"] == MODULE]
    snapshot = min(taken, key=lambda each: (each.timestamp, each.id)).data
    snapshot.pop("host", None)
    snapshot["stack"] = [f for f in snapshot["stack"] if f["fileName"].startswith("rooms/")]
    return {"service": "rooms", "language": "python", "scopes": scopes}, {"snapshot": snapshot}


def _anonymous(text: str) -> str:
    """Without the host's name, or where its Python is installed."""
    for prefix in (sys.prefix, sys.base_prefix):
        text = text.replace(f'"{prefix}/', '"…/')
    return text.replace(json.dumps(socket.gethostname()), '"…"')


def main() -> None:
    for kind, name, data in zip(
        ("symbols", "snapshots"), ("symbols.json", PROBE.name), observed(), strict=True
    ):
        (ROOT / kind / "example" / name).write_text(f"{json.dumps(data, indent=2)}\n", "utf-8")
    flags = ["--yes", "--model=none", "--budget=600", "--format=json"]
    argv = [sys.executable, "-m", "autodebugger", "demo", *flags]
    with tempfile.TemporaryDirectory() as elsewhere:
        done = subprocess.run(argv, cwd=elsewhere, stdout=subprocess.PIPE, check=True)
    result, folder = json.loads(done.stdout), ROOT / "results" / "example"
    for old in folder.iterdir():
        old.unlink()
    for view in ("transcript", "report"):
        written = Path(result[view])
        (folder / written.name).write_text(_anonymous(written.read_text("utf-8")), "utf-8")
    shutil.rmtree(result["repo"])


if __name__ == "__main__":
    main()
