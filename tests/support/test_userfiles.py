import pytest

from autodebugger.incident.logs.lines import file_lines
from autodebugger.support.userfiles import decode

TEXTS = ["é", "a: ÄÖÜß\n", "k=1\xa0000\n", '{"note": "Zoë “paid” 5 €"}', "x" * 300_000 + "é\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_few_accents_come_out_as_they_were_typed(encoding):
    assert [decode(text.encode(encoding)) for text in TEXTS] == TEXTS


@pytest.mark.parametrize("lead", [0, 1, 2, 40_000])
def test_a_utf_8_log_is_read_as_such_wherever_its_first_block_ends(tmp_path, lead):
    (path := tmp_path / "app.log").write_text("all okay\n" * lead + "値値値\n" * 40_000, "utf-8")
    assert {text for _, text, _ in file_lines(path, id) if text != "all okay"} == {"値値値"}


def test_the_hole_that_a_crash_leaves_does_not_make_a_file_utf_16():
    text = "2026-03-01 12:00:00 INFO café opened\n" * 20 + "\0" * 100 + "INFO started again.\n"
    assert decode(text.encode()) == text
