"""Verdicts for tests."""

from contextlib import contextmanager

import pytest


def judge(session, patch, mutated=()):
    return session.patches.judge(session.patches.keep(patch, mutated))


@contextmanager
def without_regression_tests():
    """That check starts pytest and the service twice. Only this process is spared it."""
    from autodebugger.verify import checks

    skipped = checks.known(checks.CheckName.REGRESSION_TEST.skipped("Not wanted here."))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checks, "regression_check", lambda *_: skipped)
        yield


@pytest.fixture
def no_regression_test():
    with without_regression_tests():
        yield
