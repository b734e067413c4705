"""Running the test confined, with our own pytest, so that the service needs none."""

import os
import sys
from dataclasses import dataclass
from threading import Event

from autodebugger.codebase.patch import Patch
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.instance import START_SECONDS, last_traceback
from autodebugger.replica.test_runner import run_tests
from autodebugger.verify.regression.writer import RegressionTest

_DID_NOT_START = "RuntimeError"
"""The test raises it for that alone."""
_OF_ANY_LOGIN = ("PATH", "HOME", "LD_LIBRARY_PATH")
_UNUSED_PLUGINS = ("doctest", "junitxml", "pastebin", "logging", "faulthandler", "stepwise")


@dataclass(frozen=True)
class TestRun:
    __test__ = False

    ran: bool
    """Whether it got as far as its requests."""
    failure: str
    """Why it did not pass; empty if it did."""
    refused: tuple[str, ...] = ()
    """What the sandbox kept it from doing, such as `connect to 127.0.0.1:6379`."""


def run_test(
    snapshot: TreeSnapshot,
    test: RegressionTest,
    patch: Patch | None,
    abandoned: Event,
    whole_environment: bool = False,
) -> TestRun:
    command = snapshot.origin.command
    with snapshot.sandbox(Patch((*(patch.changes if patch else ()), test.file))) as sandbox:
        # What was set for the service alone stays out: the test has to bring that itself.
        env = {
            name: value
            for name, value in sandbox.environment().items()
            if whole_environment or os.environ.get(name) == value or name in _OF_ANY_LOGIN
            if not name.startswith(("PYTEST_", "PYTHONHOME"))
        }
        env |= {k: sandbox.data.aliased(sandbox.fill(value)) for k, value in test.required.items()}
        env |= {"SERVICE_PYTHON": command.python, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        argv = [sys.executable, "-P", "-m", "pytest", "-pno:cacheprovider", "-q", "--tb=line"]
        argv += [f"-pno:{plugin}" for plugin in _UNUSED_PLUGINS]
        argv += ["--noconftest", "--import-mode=importlib", "-c", os.devnull, "--rootdir=."]
        argv += ["--capture=no", test.file.path]
        run = run_tests(sandbox, argv, env, 2 * START_SECONDS, abandoned)
        notes = sandbox.notes()
        # Its variables name the copies by aliases, so these addresses are in the repo's files.
        sources = snapshot.origin.copies.sources
        live = (each.addresses for each in sources if not snapshot.is_allowed(each.stores[0]))
        reached = notes.reached & set().union(*live)
        refused = [*notes.refused, *(("open the live database at", at) for at in sorted(reached))]
    output = run.output.replace(f"{sandbox.temp}/", "")
    ended = [case for case in run.cases.values() if case.is_test and case.outcome != "skipped"]
    if not ended or ended[0].error == _DID_NOT_START:
        return TestRun(False, last_traceback(output, 2) or output.strip()[-500:] or "no output")
    return TestRun(True, run.failed_tests.get(ended[0].name, ""), tuple(map(" ".join, refused)))
