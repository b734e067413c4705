"""The command with a playbook that has no time to search, for tests of what a model does next."""

import sys
from unittest import mock

from autodebugger.cli import main
from autodebugger.deadline import OutOfTime
from autodebugger.jobs import debugging

HASTY = [sys.executable, __file__]

_play = debugging.play


def play(run, problem, seconds):
    with mock.patch("autodebugger.repair.search.Search", side_effect=OutOfTime):
        _play(run, problem, seconds)


if __name__ == "__main__":
    debugging.play = play
    main()
