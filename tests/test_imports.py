"""What import-linter cannot hold: what a run loads, and cycles between single files."""

import subprocess
import sys
from typing import get_args

import grimp
import pytest

from autodebugger.tools.features import Feature
from tests.support.door import door_service
from tests.support.repos import git

COMMAND_THEN_MODULES = """
import atexit, sys
from autodebugger.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


@pytest.mark.slow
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


def test_no_files_import_each_other_even_inside_functions_or_for_types():
    graph = grimp.build_graph("autodebugger", cache_dir=None)
    # `typing.get_type_hints(debug)` finds the lazy `Result` through the package.
    graph.remove_import(importer="autodebugger._api", imported="autodebugger")

    assert not [name for name in graph.modules if in_a_cycle(graph, name)]


def in_a_cycle(graph, name):
    return graph.find_upstream_modules(name) & graph.find_downstream_modules(name)
