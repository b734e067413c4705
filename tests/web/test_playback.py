"""A recording that was stored, read back and stepped through."""

import json

import pytest

from autodebugger.localize.stored_recording import FILE, store_recording
from autodebugger.support.errors import InputError
from autodebugger.support.redaction import Redactor
from autodebugger.web import playback
from tests.support.studies import study_of

PROGRAM = """
    def rate(café):
        if café == "open sesame now":
            return 0
        return 3

    def share(total, name):
        for _ in range(40):
            pass
        parts = rate(name)
        return total / parts
"""


@pytest.fixture
def folder(tmp_path):
    localization, redactor = study_of(tmp_path, PROGRAM, "share(10, 'open sesame now')"), Redactor()
    redactor.learn({"password": "open sesame now"})
    store_recording(tmp_path, localization, redactor)
    (tmp_path / "program.py").unlink()
    return tmp_path


def test_values_and_origins_outlive_the_source_and_secrets_are_not_kept(folder):
    stored = playback.recording_in(folder)
    played = playback.playback(stored)
    assert "sesame" not in (folder / FILE).read_text()
    assert played.sources["program.py"][0] == "def rate(café):"
    assert [step.line for step in played.steps][-6:] == [9, 1, 2, 3, 9, 10]
    (parts,) = [value for value in played.steps[-1].values if value.expression == "parts"]
    origin = playback.origin(stored, parts.event)
    assert [(link.line, link.value) for link in origin.chain] == [(3, "0"), (9, "0"), (10, "0")]
    assert [link.line for link in origin.branches] == [2]


def test_a_long_request_keeps_the_steps_up_to_its_symptom(folder, monkeypatch):
    monkeypatch.setattr(playback, "MAX_STEPS", 10)
    played = playback.playback(playback.recording_in(folder))
    assert (len(played.steps), played.steps[-1].line) == (10, 10)
    assert played.left_out > 30


@pytest.mark.parametrize(("text", "said"), [("{", "cannot be read"), (None, "Upgrade")])
def test_a_damaged_or_newer_recording_is_named(tmp_path, text, said):
    (tmp_path / FILE).write_text(text or json.dumps({"format": 99}))
    with pytest.raises(InputError, match=said):
        playback.recording_in(tmp_path)
