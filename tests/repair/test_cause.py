import pytest

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.journal.facts import Link, RootCause, Suspect
from autodebugger.repair.cause import cause_of

SOURCE = "LIMIT = 1\n\n\nclass Room:\n    def free(self):\n        a = 1\n        return a\n"


def patch(*edits):
    after = SOURCE
    for old, new in edits:
        after = after.replace(old, new)
    return Patch((FileChange("room.py", SOURCE.encode(), after.encode()),))


@pytest.mark.parametrize(
    ("edit", "line", "words"),
    [
        (("a = 1", "a = 2"), 6, "in Room.free becomes `a = 2`"),
        (("        a = 1\n", ""), 6, "is removed"),
        (("        return", "        a += 1\n        return"), 7, "is preceded by `a += 1`"),
        (("return a\n", "return a\nROOM = Room()\n"), 7, "is followed by `ROOM = Room()`"),
    ],
)
def test_the_cause_is_the_line_that_the_patch_changes(edit, line, words):
    cause = cause_of(patch(edit), (), None)

    assert (cause.file, cause.line) == ("room.py", line)
    assert words in cause.summary


def test_of_several_edits_the_most_suspect_is_named():
    both = patch(("LIMIT = 1", "LIMIT = 2"), ("a = 1", "a = 2"))
    suspect = Suspect(file="room.py", function="<module>", line=1, score=0.9)

    assert cause_of(both, (), None).line == 6
    assert cause_of(both, (suspect,), None).line == 1


@pytest.mark.parametrize(("line", "kept"), [(6, True), (1, False)])
def test_recorded_values_are_kept_only_if_they_start_at_the_patch(line, kept):
    chain = (Link(file="room.py", function="f", line=line, source="", value="1"),)
    known = RootCause(summary="Earlier.", file="room.py", line=line, confidence=0.5, chain=chain)

    assert (cause_of(patch(("a = 1", "a = 2")), (), known).chain == chain) == kept
