import pytest

from autodebugger.incident.logs.lines import file_lines
from autodebugger.userfiles import decode

TEXTS = ["é", "a: ÄÖÜß\n", "k=1\xa0000\n", '{"note": "Zoë “paid” 5 €"}', "x" * 300_000 + "é\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_few_accents_come_out_as_they_were_typed(encoding):
    assert [decode(text.encode(encoding)) for text in TEXTS] == TEXTS


@pytest.mark.parametrize("lead", [0, 40_000])
def test_a_log_may_have_writers_of_both_encodings(tmp_path, lead):
    written = b"all well\n" * lead + "Zoë 5 €\n".encode("cp1252") + "José 値\n".encode()
    (path := tmp_path / "app.log").write_bytes(written)
    assert [text for _, text, _ in file_lines(path, id)][lead:] == ["Zoë 5 €", "José 値"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_mark_however_few_its_letters(encoding):
    text = '{"a":[1,2],"b":{"c":"£5"}}'
    assert decode(text.encode(encoding)) == text


def test_the_hole_that_a_crash_leaves_does_not_make_a_file_utf_16():
    text = "2026-03-01 12:00:00 INFO café opened\n" * 20 + "\0" * 100 + "INFO started again.\n"
    assert decode(text.encode()) == text
