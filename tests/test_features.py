"""The side features stay out of the main job's way."""

import subprocess
import sys
from typing import get_args

from autodebugger.features import Feature
from tests.support.door import door_service
from tests.support.repos import git

COMMAND_THEN_MODULES = """
import atexit, sys
from autodebugger.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def test_debug_gets_to_a_commit_without_loading_a_side_feature(tmp_path):
    with door_service(tmp_path) as (repo, url):
        flags = ["--expect-json", '{"adult": true}', "--passing", "/?17", "--passing", "/?19"]
        flags += ["--commit", "--yes", "--budget", "600", "--replica-unconfined"]
        argv = [sys.executable, "-c", COMMAND_THEN_MODULES, "debug", f"{url}/?18", *flags]
        done = subprocess.run(argv, cwd=repo, capture_output=True, text=True)

    assert "autodebugger/" in git(repo, "branch"), done.stdout + done.stderr
    loaded = set(done.stderr.splitlines()[-1].split())
    assert {"autodebugger.investigation.report", "autodebugger.console.findings"} <= loaded
    assert not loaded & {f"autodebugger.{name}" for name in get_args(Feature)}
