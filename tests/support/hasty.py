"""The command with a playbook that has no time to search, for tests of what a model does next."""

import sys

from autodebugger.cli import main
from autodebugger.jobs import debugging

HASTY = [sys.executable, __file__]

_play = debugging.play


def play(run, problem, seconds):
    _play(run, problem, 0.001)


if __name__ == "__main__":
    debugging.play = play
    main()
