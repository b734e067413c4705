"""The other Pythons that a service may run. `AD_TEST_VERSIONS="3.10 3.13"` chooses others."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

CURRENT = "{}.{}".format(*sys.version_info)
VERSIONS = tuple(os.environ.get("AD_TEST_VERSIONS", "").split()) or ("3.9", CURRENT, "3.14")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "autodebugger-tests"


@cache
def _installed(version):
    if version == CURRENT:
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    ask = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"
    for python in (
        *CACHE.glob(f"*python-{version}*/bin/python"),
        *pyenv.glob(f"{version}.*/bin/python"),
        *filter(None, [shutil.which(f"python{version}")]),
    ):
        answer = subprocess.run([python, "-c", ask], capture_output=True, text=True).stdout
        if answer.startswith(f"{version} "):
            return answer.split(" ", 1)[1].strip()
    return None


def find_python(version):
    """The interpreter's path. Without it the test is skipped, but in CI it fails."""
    if python := _installed(version):
        return python
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"Python {version} is not installed; .ci/install-python {version} would do it")


if __name__ == "__main__":
    print(_installed(sys.argv[1]) or "")
