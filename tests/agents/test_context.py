import json
import re

import pytest

from autodebugger.agents.limits import LimitReached
from autodebugger.journal.facts import Compressed, Message, ToolCall
from tests.support.model_server import Turn, call, say

TASK = "Why does PP-201 answer 500?"


def large(number):
    return "echo", {"text": f"<{number}> 'é\"\n", "times": 1000}


@pytest.mark.parametrize(("provider", "count"), [("openai", 200), ("azure", 30), ("anthropic", 30)])
def test_after_many_large_results_the_request_fits_and_holds_the_task(bench, provider, count):
    script = [Turn(calls=[large(first + n) for n in range(5)]) for first in range(0, count, 5)]
    at = bench([*script, say("Done.")], provider, TASK, context_tokens=20_000)

    assert at.turn() == "Done."
    assert len(at.facts(ToolCall)) == count
    assert at.facts(Compressed)
    assert max(seen.tokens for seen in at.server.requests) <= 20_000
    assert all(seen.told[0].startswith(TASK) for seen in at.server.requests)
    assert f"<{count - 1}>" in at.server.requests[-1].results[-1]


def test_a_large_result_is_summarised_and_can_be_paged_through(bench):
    def page(offset):
        return lambda seen: call(
            "read_result", handle=json.loads(seen.results[0])["handle"], offset=offset
        )

    pages = [page(0), page(8000), page(16000)]
    at = bench([call("echo", text="0123456789", times=2000), *pages, say("Done.")])
    at.turn()

    summary, *read = map(json.loads, at.server.requests[-1].results)
    assert summary["summary"]["text"].endswith("characters)")
    assert json.loads("".join(part["text"] for part in read)) == {"text": "0123456789" * 2000}
    assert [part["next_offset"] for part in read] == [8000, 16000, None]


def test_a_compressed_step_is_restored_by_its_handle(bench):
    def restore(seen):
        assert "first" not in "".join(seen.results)
        return call("read_result", handle=re.search(r"first.* gave (e\d+)", seen.told[0])[1])

    script = [call("echo", text="first", times=100), *(Turn(calls=[large(n)]) for n in range(9))]
    at = bench([*script, restore, say("Done.")], context_tokens=8000)
    at.turn()

    assert json.loads(at.server.requests[-1].last["text"]) == {"text": "first" * 100}


def test_the_users_words_outlast_compression(bench):
    script = [say("Hello."), *(Turn(calls=[large(n)]) for n in range(12)), say("Done.")]
    at = bench(script, context_tokens=8000)
    at.turn()
    words = "Leave the schema alone. " * 20
    at.session.run.journal.record(Message(role="user", text=words, to="Tester"), "User")
    at.turn()

    assert at.facts(Compressed)
    assert at.server.requests[-1].told[0].endswith(words)


def test_one_reply_with_more_than_fits_is_compressed_too(bench):
    flood = Turn(calls=[large(n) for n in range(100)])
    at = bench([flood, say("Done.")], context_tokens=8000)

    assert at.turn() == "Done."
    assert at.server.requests[-1].tokens <= 8000


def test_a_model_with_a_smaller_window_than_configured_gets_a_shorter_request(bench):
    script = [*(Turn(calls=[large(n)]) for n in range(12)), say("Done.")]
    at = bench(script, server={"window": 12_000})

    assert at.turn() == "Done."
    assert any(seen.tokens > 12_000 for seen in at.server.requests)


def test_a_limit_too_small_for_the_tools_sends_nothing(bench):
    at = bench([], context_tokens=200)

    with pytest.raises(LimitReached, match="AD_CONTEXT_TOKENS"):
        at.turn()


def test_a_secret_learnt_later_leaves_the_earlier_history_too(bench):
    at = bench([say("Hello."), say("Again.")], task="Look at q7Zp-w1-x9.")
    at.turn()
    at.session.run.redactor.learn({"password": "q7Zp-w1-x9"})
    at.session.run.journal.record(Message(role="user", text="Go on.", to="Tester"), "User")
    at.turn()

    assert "q7Zp" not in at.server.requests[-1].text
