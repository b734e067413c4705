"""Calling the tools that wait for approval."""

import json
import os
import shutil

from autodebugger.session.run import User
from autodebugger.settings import Settings
from autodebugger.tools.audit import audit_path
from autodebugger.tools.dispatch import dispatch
from tests.support.repos import make_session


class Operator:
    """A person at a run on `repo`, who gives every question the same answer."""

    def __init__(self, repo, answer=True, **settings):
        self.questions = []

        def confirm(question):
            self.questions.append(question)
            return answer

        self.session = make_session(repo, Settings(**settings), user=User(confirm=confirm))
        self.run = self.session.run

    def __call__(self, tool, /, **arguments):
        """What the caller of the tool is shown: its redacted output."""
        return dispatch(self.session, tool, arguments).output

    @property
    def audit(self):
        return [json.loads(line) for line in audit_path(self.run).read_text().splitlines()]


def stand_ins(folder, monkeypatch, *names):
    """Put programs of these names first on PATH. Gives a function for the commands they got.

    Each also leaves a file `NAME.ran`, and fails once there is a file `fail`.
    """
    programs = folder / "stand-ins"
    programs.mkdir()
    log = programs / "log"
    log.touch()
    for name in names:
        (programs / name).write_text(
            f'#!/bin/sh\ncd "{programs}"\necho {name} "$@" >>log\n: >{name}.ran\n'
            "if [ -e fail ]; then echo 'Access denied' >&2; exit 4; fi\n"
        )
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    assert all(shutil.which(name) == str(programs / name) for name in names)
    return lambda: log.read_text().splitlines()
