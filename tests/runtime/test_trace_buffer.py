import ast
import textwrap
import weakref
from collections import Counter

import pytest

from autodebugger.problem.recording import Recording
from autodebugger.runtime.recording import trace_buffer
from autodebugger.runtime.recording.instrument import Instrumenter
from autodebugger.runtime.recording.live_recorder import recording
from autodebugger.runtime.values.safe_repr import safe_repr
from autodebugger.runtime.values.secrets import Rules


def test_past_its_room_for_text_a_tape_keeps_numbers_and_counts_what_it_drops(monkeypatch):
    monkeypatch.setattr(trace_buffer, "MAX_CHARACTERS", 25)
    site = trace_buffer.SITES.number(
        trace_buffer.Site("value", "a.py", 1, 0, 1, 1, "", "f", -1, -1, "")
    )
    recorded = trace_buffer.TraceBuffer(Rules())
    for value in ("a" * 10, "a" * 10, "b" * 10, "c" * 10, 7):
        recorded.add(site, 0, value)
    dumped = recorded.dump()
    texts = [value[1] for value in dumped["values"][1:]]
    assert texts == [repr("a" * 10), repr("b" * 10), "<str, not kept>", "7"]
    assert dumped["dropped"]["values"] == 1


def test_past_its_budget_a_tape_skips_a_loop_and_still_knows_where_the_time_went(monkeypatch):
    clock = [0.0]
    source = textwrap.dedent("""
        def work(clock):
            for _ in range(1000):
                clock[0] += 0.001
            after = 1
            clock[0] += 3
            return after
    """).lstrip()
    tree, names = ast.parse(source), {}
    Instrumenter("a.py").module(tree)
    monkeypatch.setattr(trace_buffer, "perf_counter", lambda: clock[0])
    recorded = trace_buffer.LiveTraceBuffer(Rules(), seconds=0.0001)
    trace_buffer.install_hooks()
    try:
        exec(compile(tree, "a.py", "exec"), names)
        recorded.mark("request")
        with recording(recorded):
            assert names["work"](clock) == 1
    finally:
        trace_buffer.install_hooks()
    taken = Recording.read(recorded.dump())
    assert taken.cut_short and max(taken.hits.values()) < 20
    by_line = Counter()
    for site, seconds in taken.seconds.items():
        by_line[taken.sites[site].line] += seconds
    assert by_line == pytest.approx({3: 1, 5: 3})


def test_each_site_keeps_one_number_however_many_there_are():
    sites = trace_buffer.Sites()
    given = [
        trace_buffer.Site("name", f"{n % 7}.py", n // 9, n % 9, n // 9, 80, "é", "f", n - 1, -2, "")
        for n in range(5000)
    ]
    for _ in range(2):
        assert [sites.number(site) for site in given] == list(range(5000))
    assert [sites[n] for n in range(len(sites))] == given
    assert sites.owner_of(4000) == 3999


def test_an_object_that_is_seen_again_shows_each_change_and_is_not_kept_alive():
    class Cart:
        pass

    recorded, cart = trace_buffer.TraceBuffer(Rules()), Cart()
    cart.total, cart.lines = 1, [{"n": 1}]
    for change in (
        lambda: None,
        lambda: setattr(cart, "total", True),
        lambda: cart.lines[0].update(n=2),
        lambda: cart.lines.append(Cart()),
        lambda: vars(cart).update(items=vars(cart).pop("lines")),
    ):
        change()
        for _ in range(2):
            recorded.add(0, 0, cart)
            assert list(recorded._values)[recorded.events[-1]][1] == safe_repr(cart)
    inner = weakref.ref(cart.items.pop())
    assert inner() is None
