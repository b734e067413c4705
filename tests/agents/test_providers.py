"""What real servers do that the plain wire formats leave open."""

import itertools
import json
from dataclasses import replace
from typing import Any

import pytest
from pydantic import RootModel

from autodebugger.agents.limits import LimitReached
from autodebugger.agents.providers.errors import ModelError
from autodebugger.journal.facts import Brief, ModelCall, Progress, ToolCall, ToolResult
from tests.support.model_server import KEY, PROVIDERS, Fail, Turn, call, say

every_wire = pytest.mark.parametrize("provider", PROVIDERS)
GEMINI = {"provider": "gemini", "gateway": "GOOGLE_GEMINI_BASE_URL"}
SIGNED = {"google": {"thought_signature": "sealed"}}


def whole_call(text, **more):
    function = {"name": "Toys-echo", "arguments": json.dumps({"text": text})}
    return {"tool_calls": [{"function": function, **more}]}


def replies(seen):
    return [each for each in seen.body["messages"] if each["role"] == "assistant"]


@pytest.mark.parametrize("call_id", ["", "call_0", "functions.echo:0"])
def test_calls_with_a_useless_id_stay_apart_and_keep_their_reasoning(bench, call_id):
    def step(*texts):
        calls = [whole_call(text, id=call_id, index=0, extra_content=SIGNED) for text in texts]
        return Turn(
            deltas=[{"reasoning_content": "Let me "}, {"reasoning_content": "see."}, *calls]
        )

    at = bench([step("a", "b"), step("c"), say("Done.")])
    at.turn()

    assert [made.arguments["text"] for made in at.facts(ToolCall)] == ["a", "b", "c"]
    for reply in replies(at.server.requests[-1]):
        assert reply["reasoning_content"] == "Let me see."
        assert all(each["extra_content"] == SIGNED for each in reply["tool_calls"])


def test_a_call_with_broken_json_keeps_its_signature(bench):
    at = bench([Turn(calls=[("echo", '{"text": ')]), say("Sorry.")])
    at.turn()

    assert at.server.requests[-1].signed == 1


def test_reasoning_in_blocks_goes_back_whole_and_is_not_shown(bench):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    pieces = [text | {"text": "Let me ", "signature": None}, text | {"text": "see."}]
    pieces += [text | {"text": "", "signature": "abc"}, sealed]
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "So."}]
    deltas = [*({"reasoning_details": [piece]} for piece in pieces), {"content": parts}]
    at = bench([Turn(deltas=[*deltas, whole_call("a", id="c1")]), say("Done.")])
    at.turn()

    (reply,) = replies(at.server.requests[-1])
    assert reply["reasoning_details"] == [
        text | {"text": "Let me see.", "signature": "abc"},
        sealed,
    ]
    assert "".join(at.streamed) == "So.Done."


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_white_space_before_a_call_is_not_sent_back_as_a_message(bench, provider):
    at = bench([Turn("\n\n", [("echo", {"text": "a"})]), say("Done.")], provider)

    assert at.turn() == "Done."


@every_wire
@pytest.mark.parametrize("reason", ["abort", "a_new_reason"])
def test_a_reply_that_ends_for_an_unknown_reason_is_asked_again(bench, provider, reason):
    at = bench([Turn("Half a", [("echo", {"text": "a"})], reason), say("Whole.")], provider)

    assert at.turn() == "Whole."
    assert reason in at.facts(ModelCall)[0].error
    assert not at.facts(ToolCall)


def test_a_call_that_gemini_could_not_read_is_no_answer(bench):
    garbled = say("I will call it.", ending="function_call_filter: MALFORMED_FUNCTION_CALL")
    at = bench([garbled, say("Done.")], **GEMINI)

    assert at.turn() == "Done."
    assert "could not read the tool call" in at.server.requests[-1].told[-1]


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        (GEMINI, "content_filter: RECITATION"),
        (GEMINI, "SAFETY"),
        ({"provider": "azure"}, "refused"),
        ({"provider": "anthropic"}, "refused"),
    ],
)
def test_a_filtered_reply_is_no_answer(bench, how, reason):
    at = bench([Turn("The fix is", [("echo", {"text": "a"})], reason)], **how)

    with pytest.raises(ModelError, match="declined"):
        at.turn()
    assert at.facts(ToolResult)[0].error


@pytest.mark.parametrize("is_behind_a_gateway", [False, True])
def test_gemini_writes_a_free_form_object_as_text(bench, is_behind_a_gateway):
    def post(session, headers: dict[str, str], bodies: list[Any], note: str) -> RootModel:
        """Take what has no fixed shape."""
        return RootModel([headers, bodies, note])

    script = [call("post", headers='{"A": "b"}', bodies=['{"n": 1}', "{"], note="{}"), say("Done.")]
    if is_behind_a_gateway:
        script.insert(0, Fail(400, "parameters.properties: should be non-empty for OBJECT type"))
    at = bench(script, tools=[post], **({} if is_behind_a_gateway else GEMINI))
    at.turn()

    seen = at.server.requests[-1]
    assert seen.tools["Toys-post"]["properties"]["headers"]["type"] == "string"
    assert seen.last == [{"A": "b"}, [{"n": 1}, "{"], "{}"]


@pytest.mark.parametrize("provider", ["openai", "azure"])
def test_a_deployment_has_the_price_of_the_model_that_answers(bench, provider):
    script = (Turn(calls=[("echo", {"text": str(n)})], usage=(500, 800)) for n in itertools.count())
    server = {"name": "prod-chat", "served": "gpt-4o-2024-11-20"}
    at = bench(itertools.chain([Fail(500)], script), provider, server=server, max_cost=0.02)

    with pytest.raises(LimitReached, match="--max-cost"):
        at.turn()
    assert [made.cost for made in at.facts(ModelCall)] == [0, *[pytest.approx(0.00925)] * 3]
    assert "no known price" not in str(at.facts(Progress))


def test_a_model_with_no_price_is_said_to_have_none_once(bench):
    at = bench([call("echo", text="a"), call("echo", text="b"), say("Done.")])
    at.turn()

    assert ["no known price" in said.text for said in at.facts(Progress)] == [True]


def ollama(context, *steps):
    """Counts as Ollama does: the task goes first, and then what is left is cut."""

    def counted(step):
        def reply(seen):
            tokens, task = len(seen.text) // 4, len(seen.told[0]) // 4
            tokens -= task if tokens > context and seen.results else 0
            return replace(step, usage=(min(tokens, context), 20))

        return reply

    return map(counted, steps)


@pytest.mark.parametrize(("context", "requests"), [(2050, 1), (4096, 1), (8192, 2), (32768, 0)])
def test_a_task_that_ollama_dropped_stops_the_turn(bench, context, requests):
    steps = call("echo", text="a ", times=3000), call("echo", text="b"), say("Done.")
    at = bench(ollama(context, *steps), "ollama", task="Find it. " * 3000)

    if requests:
        with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH=32768"):
            at.turn()
        assert len(at.server.requests) == requests == len(at.facts(ToolCall)) + 1
    else:
        assert at.turn() == "Done."


@pytest.mark.parametrize(
    ("provider", "overload"),
    [
        ("openai", Fail(503, headers={"Retry-After": "0"})),
        ("azure", Fail(429)),
        ("anthropic", Fail(529, "Overloaded", code="overloaded_error")),
        ("anthropic", Fail(200, "Overloaded", code="overloaded_error")),
    ],
)
def test_an_overload_is_waited_out_while_there_is_time(bench, monkeypatch, provider, overload):
    monkeypatch.setattr("autodebugger.agents.agent.FIRST_WAIT_SECONDS", 0.5)
    monkeypatch.setattr("autodebugger.agents.agent.time.sleep", (waits := []).append)
    at = bench([*[overload] * 9, say("Back."), *[overload] * 9], provider, max_steps=2)

    assert at.turn(seconds=600) == "Back."
    assert sum(waits) > 90 and max(waits) < 40
    at.session.run.record(Brief(to="Tester", text="Go on."))
    with pytest.raises(ModelError, match="no room to wait"):
        at.turn(seconds=25)


@pytest.mark.parametrize(
    ("provider", "field", "said"),
    [
        ("openai", "stream_options", "stream_options: Extra inputs are not permitted"),
        ("anthropic", "cache_control", "cache_control: Extra inputs are not permitted"),
        ("azure", "include", "Encrypted content is not supported with this model"),
    ],
)
def test_an_optional_field_that_a_server_refuses_is_left_out(bench, provider, field, said):
    refusal = Fail(400, said)
    at = bench([refusal, refusal], provider)

    with pytest.raises(ModelError, match=said):
        at.turn()
    assert [field in seen.body for seen in at.server.requests] == [True, False]


def test_a_server_that_wants_roles_to_alternate_gets_that(bench):
    refusal = Fail(400, "Unexpected role 'user' after role 'tool'")
    at = bench([call("echo", text="a"), Turn(), refusal, say("Done.")])

    assert at.turn() == "Done."
    roles = [each["role"] for each in at.server.requests[-1].body["messages"]]
    assert roles[-3:] == ["tool", "assistant", "user"]


def test_a_server_that_wants_reasoning_with_every_reply_gets_some(bench):
    refusal = Fail(400, "The `reasoning_content` in the thinking mode must be passed back.")
    at = bench([call("echo", text="a"), refusal, say("Done.")])
    at.turn()

    assert "reasoning_content" in replies(at.server.requests[-1])[0]


@every_wire
@pytest.mark.parametrize("status", [429, 200])
def test_a_wait_that_only_the_message_names_is_kept(bench, provider, status):
    limit = Fail(status, "Slow down. Please try again in 4000.5s.", code="rate_limit_exceeded")

    with pytest.raises(ModelError, match=r"limits the rate.* no room to wait 4000.5 s"):
        bench([limit], provider).turn()


def test_a_rate_limit_that_names_no_wait_is_waited_out_longer(bench, monkeypatch):
    monkeypatch.setattr("autodebugger.agents.agent.FIRST_WAIT_SECONDS", 0.5)
    monkeypatch.setattr("autodebugger.agents.agent.time.sleep", (waits := []).append)
    monkeypatch.setattr("autodebugger.agents.agent.random.uniform", min)
    at = bench([*[Fail(429)] * 4, say("Back.")])

    assert at.turn(seconds=1000) == "Back."
    assert sum(waits) >= 60
    assert len(at.facts(Progress)) == 4


@pytest.mark.parametrize(
    "refusal",
    [
        Fail(429, "Request too large for m on tokens per min (TPM): Limit 9000, Requested 12000."),
        Fail(400, "input length and `max_tokens` exceed context limit: 199000 + 16000 > 200000"),
        Fail(200, "Your input exceeds the context window of this model."),
    ],
)
def test_a_request_that_can_never_pass_is_shortened(bench, refusal):
    steps = [call("echo", text=str(n), times=6000) for n in range(3)]
    at = bench([*steps, refusal, say("Done.")])

    assert at.turn() == "Done."
    assert at.server.requests[-1].tokens < at.server.requests[-2].tokens * 0.7


@pytest.mark.parametrize(
    ("provider", "refusal", "line"),
    [
        ("azure", Fail(200, "You exceeded your quota", code="insufficient_quota"), "no credit"),
        ("anthropic", Fail(400, "Your credit balance is too low to access the API"), "no credit"),
        ("anthropic", Fail(400, "max_tokens: 16000 > 8192, the most allowed"), "AD_REPLY_TOKENS"),
        ("openai", Fail(400, "library/gemma:2b does not support tools"), "cannot call tools"),
        ("openai", Fail(500, "tools param requires --jinja flag"), "cannot call tools"),
    ],
)
def test_a_refusal_names_its_cure_at_once(bench, provider, refusal, line):
    with pytest.raises(ModelError, match=line):
        bench([refusal], provider).turn()


@every_wire
def test_what_was_set_for_another_tool_is_not_sent(bench, provider, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "of-another-tool")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: of-another-tool")
    at = bench([say("Done.")], provider)
    at.turn()

    assert "of-another-tool" not in str(at.server.requests[0].headers)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_gateway_of_other_tools_gets_the_request_and_their_key(bench, provider, monkeypatch):
    prefix = provider.upper()
    monkeypatch.setenv(f"{prefix}_API_KEY", KEY)
    monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Team: payments")
    at = bench([say("Done.")], provider, gateway=f"{prefix}_BASE_URL", **{f"{provider}_key": None})

    assert at.turn() == "Done."

    headers = str(at.server.requests[0].headers)
    assert KEY in headers and "payments" in headers
