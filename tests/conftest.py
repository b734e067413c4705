import os
import signal

import pytest

from tests.support.graphs import breaks_journals, every_run_is_valid, journals_written  # noqa: F401

# A shell that starts us in the background ignores these, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for _name in ("SIGHUP", "SIGQUIT", "SIGTERM"):
    if hasattr(signal, _name):
        signal.signal(getattr(signal, _name), signal.SIG_DFL)


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch, tmp_path_factory):
    """Keep the developer's own settings and git configuration out of every test."""
    for name in list(os.environ):
        if name.startswith(("AD_", "GIT_")) and not name.startswith("AD_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
