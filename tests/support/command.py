"""The command in the test's own process, which saves its start of a second or more."""

import io
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

import pytest

from autodebugger.cli import execute


def command(*words, cwd=None, env=None):
    """Like `servers.autodebugger`, but that warnings go to `caplog`."""
    words, out, errors = list(map(str, words)), io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(errors):
        patch.setattr("sys.stdin", io.StringIO())
        if cwd:
            patch.chdir(cwd)
        for name, value in (env or {}).items():
            patch.setenv(name, str(value))
        with pytest.raises(SystemExit) as ended:
            execute(words)
    return CompletedProcess(words, ended.value.code, out.getvalue(), errors.getvalue())
