"""From a recording to its symptom, the origin of a value, and the suspects."""

import pytest

from autodebugger.localize.origin import chain, origin_of, steering
from autodebugger.runtime.recording import trace_buffer
from tests.support.studies import place_of, study_of

FAR_CRASH = """
    def price(item):
        if item == "tea":
            return 3
        len(item)

    def basket(items):
        prices = []
        for item in items:
            prices.append(price(item))
        return prices

    def total(items):
        amount = 0
        for cents in basket(items):
            amount += cents
        return amount
"""


def sources(steps):
    return [step.source for step in steps]


def test_a_bad_operand_is_followed_through_a_container_to_a_missing_return(tmp_path):
    localization = study_of(tmp_path, FAR_CRASH, "total(['tea', 'jam'])")
    steps = localization.chain_to_symptom()
    assert localization.symptom.exception == "TypeError"
    assert (steps[0].source, steps[-1].source) == ("len(item)", "amount += cents")
    assert "prices.append(price(item))" in sources(steps)
    assert (steps[-1].expression, steps[-1].value) == ("cents", "None")
    assert place_of(localization, "len(item)") in [
        suspect.place for suspect in localization.suspects()[:2]
    ]


def test_a_wrong_value_is_followed_through_attributes_and_calls(tmp_path):
    source = """
        class Order:
            def __init__(self, minutes):
                self.note = "n" * 3
                self.hours = minutes // 60 + 40

        def f(minutes):
            order = Order(minutes)
            return {"note": order.note, "hours": order.hours}
    """
    localization = study_of(tmp_path, source, "f(90)", expected={"note": "nnn", "hours": 41.5})
    assert localization.symptom.summary == "hours is 41 and should be 41.5"
    assert "self.hours = minutes // 60 + 40" in sources(localization.chain_to_symptom())
    best = localization.suspects()[0]
    assert best.place == place_of(localization, "self.hours =")
    assert any("first appears here" in reason for reason in best.reasons)


def test_the_branch_that_would_have_changed_a_value_is_named(tmp_path):
    source = """
        def f(count):
            rate = 100
            if count > 10:
                rate = 80
            return rate
    """
    localization = study_of(tmp_path, source, "f(10)", expected=80)
    tests = steering(localization.flow, origin_of(localization.flow, localization.symptom_event))
    [step] = chain(localization.flow, tests)
    assert (step.source, step.note) == ("if count > 10:", "the condition is False")


def test_state_from_an_earlier_request_and_from_the_import_is_marked(tmp_path):
    source = """
        UNITS = {"length": "mile"}
        LAST = {}

        def remember(name):
            LAST["name"] = name

        def f():
            return [LAST["name"], UNITS["length"]]
    """
    calls = "remember('somebody else')", "f()"
    leaked = study_of(tmp_path, source, *calls, expected=["me", "mile"])
    assert leaked.suspects()[0].place == place_of(leaked, 'LAST["name"] = name')
    assert any("in an earlier request" in step.note for step in leaked.chain_to_symptom())
    table = study_of(tmp_path, source, *calls, expected=["somebody else", "metre"])
    assert table.suspects()[0].place == place_of(table, "UNITS = ")
    assert table.chain_to_symptom()[0].note == "at import"


def test_an_exception_that_was_handled_and_replaced_is_still_a_suspect(tmp_path):
    source = """
        def f(settings):
            try:
                return settings["colour"]
            except KeyError as error:
                raise RuntimeError("bad settings") from error
    """
    localization = study_of(tmp_path, source, "f({'color': 'red'})")
    assert localization.symptom.exception == "RuntimeError"
    assert localization.suspects()[0].place == place_of(localization, 'settings["colour"]')


def test_a_change_in_place_shows_in_the_values(tmp_path):
    localization = study_of(
        tmp_path, "def f(xs):\n    xs[0] = 7\n    return xs\n", "f([1])", expected=[1]
    )
    values = [localization.flow.shown(event).text for event in localization.flow.recording.request]
    assert values.index("[1]") < values.index("[7]")


def test_a_parsers_token_is_recorded(tmp_path):
    localization = study_of(tmp_path, "def f(token):\n    return {}[token]\n", "f('while')")
    assert "'while'" in [value.text for value in localization.flow.recording.values]


def test_a_secret_is_hidden_under_every_name_that_it_gets(tmp_path):
    source = """
        def f(form):
            given = form["password"]
            line = "login with " + given
            return [line][1]
    """
    localization = study_of(tmp_path, source, "f({'password': 'hunter2-plain'})")
    assert any("[redacted]" in value.text for value in localization.flow.recording.values)
    assert not any("hunter2" in value.text for value in localization.flow.recording.values)


@pytest.mark.parametrize("limit", ["MAX_EVENTS", "MAX_VALUES"])
def test_a_recording_is_bounded_says_so_and_keeps_the_crash(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(trace_buffer, limit, 300)
    source = "def f(n):\n    for i in range(n):\n        last = i * i\n    return last / 0\n"
    localization = study_of(tmp_path, source, "f(5000)")
    recording = localization.flow.recording
    assert len(recording if limit == "MAX_EVENTS" else recording.values) < 400
    assert "past the limit" in recording.dropped[0]
    assert localization.suspects()[0].place == place_of(localization, "last / 0")
