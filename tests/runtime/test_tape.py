from autodebugger.runtime import tape
from autodebugger.runtime.secrets import Rules


def test_past_its_room_for_text_a_tape_keeps_numbers_and_counts_what_it_drops(monkeypatch):
    monkeypatch.setattr(tape, "MAX_CHARACTERS", 25)
    site = tape.SITES.number(tape.Site("value", "a.py", 1, 0, 1, 1, "", "f", -1, -1, ""))
    recorded = tape.Tape(Rules())
    for value in ("a" * 10, "a" * 10, "b" * 10, "c" * 10, 7):
        recorded.add(site, 0, value)
    dumped = recorded.dump()
    texts = [value[1] for value in dumped["values"][1:]]
    assert texts == [repr("a" * 10), repr("b" * 10), "<str, not kept>", "7"]
    assert dumped["dropped"]["values"] == 1
