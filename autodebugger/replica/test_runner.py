"""Running the repo's own tests, confined."""

import importlib.util
import re
import time
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from autodebugger.codebase.files import is_test_file
from autodebugger.codebase.patch import Patch
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.sandbox import PYTEST_OPTIONS, Sandbox
from autodebugger.replica.start_command import REPO

_PYTEST_NEEDS = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py")
_NO_PYTEST = 97
# Our own pytest comes last on the path, so it serves only a service that has none.
_PYTEST = f"""
import sys
sys.path.append(sys.argv.pop(1))
try:
    from pytest import main
except Exception:
    sys.exit({_NO_PYTEST})
sys.exit(main())
"""
_UNITTEST_FAILURE = re.compile(
    r"^={70}\n(?:FAIL|ERROR): (.*?)\n.*?^-{70}\n(.*?)(?=^={70}|^-{70}\nRan )", re.M | re.S
)


@dataclass(frozen=True)
class SuiteRun:
    """How the tests went. A test that skipped counts nowhere."""

    passed: int
    failed: dict[str, str]
    """Why each failed, by its name."""
    reached: frozenset[str] | None
    """The tests that ended before the time did; `None` when the run came to its own end."""
    seconds: float
    output: str


def own_tests(blueprint: TreeSnapshot) -> list[str]:
    return [
        name
        for name in blueprint.contents.code
        if is_test_file(name) and re.fullmatch(r"test.*\.py|.*_test\.py", Path(name).name)
    ]


def run_suite(blueprint: TreeSnapshot, patch: Patch | None, abandoned: Event) -> SuiteRun:
    """Run the tests with pytest, or with Django's runner or unittest where the repo needs that."""
    command = blueprint.origin.command
    folder = command.cwd.removeprefix(REPO).strip("/")
    if not any(name.startswith(f"{folder}/") for name in own_tests(blueprint)):
        folder = ""

    def attempt(sandbox: Sandbox, *arguments: str) -> tuple[int | None, str]:
        argv = [command.python, *arguments]
        with sandbox.run(argv, sandbox.environment(), f"{REPO}/{folder}") as process:
            status = process.finish(blueprint.settings.test_timeout, abandoned)
        return status, process.output().replace(f"{sandbox.root}/", "")

    with blueprint.sandbox(patch) as sandbox:
        start = time.monotonic()
        runner = ["manage.py", "test", "--noinput"]
        if not _uses_djangos_runner(sandbox.root, folder):
            options = (*PYTEST_OPTIONS, "-q", "--continue-on-collection-errors", "--maxfail=0")
            status, output = attempt(sandbox, "-c", _PYTEST, _lend_pytest(sandbox), *options)
            if status != _NO_PYTEST:
                tests = sandbox.notes().tests
                failed = {name: why for name, why in tests.items() if why}
                reached = frozenset(tests) if status is None else None
                passed = len(tests) - len(failed)
                return SuiteRun(passed, failed, reached, time.monotonic() - start, output)
            inner = sandbox.root / folder / "tests"
            loose = inner.is_dir() and not (inner / "__init__.py").exists()
            runner = ["-m", "unittest", "discover", *["-s", "tests"] * loose]
        return _read_unittest(*attempt(sandbox, *runner), time.monotonic() - start)


def _read_unittest(status: int | None, output: str, seconds: float) -> SuiteRun:
    failed = {
        name: trace.strip().rpartition("\n")[2] or "failed"
        for name, trace in _UNITTEST_FAILURE.findall(output)
    }
    ran = re.search(r"^Ran (\d+) tests?.*\n\n(?:.*skipped=(\d+))?", output, re.M)
    passed = max(0, int(ran[1]) - int(ran[2] or 0) - len(failed)) if ran else 0
    return SuiteRun(passed, failed, frozenset() if status is None else None, seconds, output)


def _uses_djangos_runner(root: Path, folder: str) -> bool:
    if not (root / folder / "manage.py").is_file():
        return False
    for place in {root, root / folder}:
        if (place / "conftest.py").exists() or (place / "pytest.ini").exists():
            return False
        for file in (place / name for name in ("pyproject.toml", "setup.cfg", "tox.ini")):
            if file.is_file() and re.search(rb"^\[(tool[.:])?pytest", file.read_bytes(), re.M):
                return False
    return True


def _lend_pytest(sandbox: Sandbox) -> str:
    """A folder that holds pytest, and none of the debugger's other packages."""
    folder = sandbox.folder / "pytest"
    folder.mkdir()
    for spec in filter(None, map(importlib.util.find_spec, _PYTEST_NEEDS)):
        path = Path(spec.origin or "")
        path = path.parent if spec.submodule_search_locations else path
        (folder / path.name).symlink_to(path)
    return str(folder)
