import gc
import os
import signal
import sys
from collections import Counter

import pytest

from tests.support.graphs import breaks_journals, every_run_is_valid, journals_written  # noqa: F401
from tests.support.verdicts import no_regression_test  # noqa: F401

# A shell that starts us in the background ignores these, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for _name in ("SIGHUP", "SIGQUIT", "SIGTERM"):
    if hasattr(signal, _name):
        signal.signal(getattr(signal, _name), signal.SIG_DFL)

# The tests start Python thousands of times, and without bytecode each start is three times slower.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# As the command does: the collector would spend much of the time on imported libraries.
gc.set_threshold(50_000)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files with few tests hold the long ones, so they start first and no worker ends alone."""
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (sizes[item.path], item.path))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch, tmp_path_factory):
    """Keep the developer's own settings and git configuration out of every test."""
    read = ("AD_", "GIT_", "OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_GEMINI_")
    for name in list(os.environ):
        if name.startswith(read) and not name.startswith("AD_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
