"""Verdicts without their dearest rung, for tests that are about something else."""

from contextlib import contextmanager

import pytest


@contextmanager
def without_regression_tests():
    """That rung starts pytest and the service twice. Only this process is spared it."""
    from autodebugger.verify.outcome import CheckName
    from autodebugger.verify.verifier import Verifier

    skipped = CheckName.REGRESSION_TEST.skipped("Not wanted here.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Verifier, "prepare", lambda self: None)
        patch.setattr(Verifier, "_regression", lambda *_: (skipped, None))
        yield


@pytest.fixture
def no_regression_test():
    with without_regression_tests():
        yield
