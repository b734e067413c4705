import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from autodebugger.support.interrupts import interruptible
from autodebugger.support.programs import end_tree, own, start

FAMILY = """
import signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "300"], stdout=subprocess.DEVNULL, {how})
print(child.pid, flush=True)
time.sleep({stays})
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "stays"), [("", 300), ("start_new_session=True", 300), ("process_group=0", 0)]
)
def test_children_and_orphans_end_with_a_program_that_ignores_the_signal(how, stays):
    argv = [sys.executable, "-c", FAMILY.format(how=how, stays=stays)]
    with start(argv, stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
        if not stays:
            process.wait()

        end_tree(process)

        assert process.returncode is not None
    if psutil.wait_procs([child], timeout=3)[1]:
        assert child.status() == psutil.STATUS_ZOMBIE


def test_a_program_is_ended_though_the_interrupt_comes_as_it_starts():
    started = []

    def begin():
        started.append(start(["sleep", "60"]))
        signal.raise_signal(signal.SIGINT)
        return started[0]

    with pytest.raises(KeyboardInterrupt), interruptible(), ExitStack() as cleanup:
        own(cleanup, begin)
    assert started[0].returncode == -signal.SIGTERM


def test_a_hooks_git_variables_reach_no_program():
    env = {**os.environ, "GIT_DIR": "/elsewhere", "GIT_AUTHOR_NAME": "Ada"}
    seen, _ = start(["env"], env, stdout=subprocess.PIPE).communicate()
    assert b"GIT_AUTHOR_NAME=Ada" in seen and b"GIT_DIR" not in seen
