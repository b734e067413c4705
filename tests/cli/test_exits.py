"""Exit statuses that typer or rich would otherwise choose."""

import os
import subprocess

import pytest

from tests.support.command import command
from tests.support.repos import make_repo
from tests.support.servers import AUTODEBUGGER


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [["demo", "--list"], ["probe", "list"], ["probe", "list", "--format=json"]],
    ids=["through rich", "flushed", "buffered"],
)
def test_a_reader_that_went_away_gives_141_and_no_complaint(tmp_path, monkeypatch, words):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        done = subprocess.run(
            [*AUTODEBUGGER, *words],
            cwd=make_repo(tmp_path, {}),
            stdout=closed,
            stderr=subprocess.PIPE,
        )
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_unforeseen_end_of_file_is_a_fault_of_our_own(tmp_path, monkeypatch):
    def cut_short(*arguments, **options):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("autodebugger.console.past_runs.list_runs", cut_short)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    done = command("runs")
    assert (done.returncode, "EOFError: Ran out of input" in done.stderr) == (70, True)
