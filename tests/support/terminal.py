"""A real pseudo-terminal."""

import os
import re
import signal
from contextlib import contextmanager

import pytest

pexpect = pytest.importorskip("pexpect")

PROMPT = "debug>"
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@contextmanager
def at_terminal(argv, cwd, columns=120, env=None):
    env = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", **(env or {})}
    env.pop("COLUMNS", None)
    words = [str(word) for word in argv]
    child = pexpect.spawn(
        words[0], words[1:], cwd=cwd, env=env, dimensions=(50, columns), encoding="utf-8"
    )
    child.timeout = 240
    try:
        yield child
    finally:
        # pexpect gives a child only a tenth of a second to die.
        if child.isalive():
            child.kill(signal.SIGKILL)
            child.wait()
        child.close()


def seen_until(child, text):
    """What was printed up to and with `text`, without colours."""
    child.expect_exact(text)
    return _ESCAPE.sub("", child.before + text).replace("\r", "")


def typed(child, keys):
    """Type a line at a prompt that is waiting, and return what is printed up to the next."""
    child.send(f"{keys}\r")
    # The editor switches bracketed paste off when it hands a line over, and on for the next.
    child.expect_exact("\x1b[?2004l")
    return seen_until(child, "\x1b[?2004h")


def exit_status(child):
    child.expect(pexpect.EOF)
    child.wait()
    return child.exitstatus
