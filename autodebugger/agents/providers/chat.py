"""OpenAI's Chat Completions, as Ollama, vLLM, Gemini and proxies speak it."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any, ClassVar

from openai import omit
from semantic_kernel.connectors.ai.open_ai.services.open_ai_chat_completion_base import (
    OpenAIChatCompletionBase,
)
from semantic_kernel.contents import ChatHistory, ChatMessageContent

from autodebugger.agents.prompts import prompt
from autodebugger.agents.providers.streaming import NATIVE, Streaming
from autodebugger.agents.replies import Ending, Reply, RequestedCall, Tokens

_ENDINGS: dict[str, Ending] = {
    "length": "too_long",
    "model_length": "too_long",
    "content_filter": "refused",
    # The server gave up halfway, which is as good as a cut stream.
    "error": "",
    "abort": "",
    "insufficient_system_resource": "",
}


class ChatConnector(Streaming, OpenAIChatCompletionBase):
    QUIRKS: ClassVar = {
        "no_usage": "stream_options",
        "alternating": "role 'user' after role 'tool'|roles must alternate",
        "always_reasoning": "reasoning_content.* (must be passed back|is missing)",
    }

    async def stream(
        self, history: ChatHistory, tools: list[Any], reply: Reply
    ) -> AsyncIterator[str]:
        chunks = await self.client.chat.completions.create(
            model=self.ai_model_id,
            messages=list(self._messages(history)),
            tools=tools or omit,
            stream=True,
            stream_options=omit if "no_usage" in self.quirks else {"include_usage": True},
        )
        reply.native, reply.native_holds_calls = {"message": {}, "calls": {}}, False
        open_calls: dict[int | None, int] = {}
        async with chunks:
            async for chunk in chunks:
                if usage := chunk.usage:
                    details = usage.prompt_tokens_details
                    read, written = usage.prompt_tokens or 0, usage.completion_tokens or 0
                    # Gemini counts its reasoning in the total only.
                    written = max(written, (usage.total_tokens or 0) - read)
                    reply.usage = Tokens(read, written, (details and details.cached_tokens) or 0)
                for choice in chunk.choices or ():
                    if delta := choice.delta:
                        _gather_reasoning(delta, reply.native["message"])
                        for piece in delta.tool_calls or ():
                            _gather_call(piece, open_calls, reply)
                        if text := _text(delta.content) or delta.refusal:
                            yield text
                    if choice.finish_reason:
                        reply.ending = _ENDINGS.get(choice.finish_reason, "done")

    def _messages(self, history: ChatHistory) -> Iterator[Any]:
        reasoning = {"reasoning_content": " "} if "always_reasoning" in self.quirks else {}
        before = ""
        for wire in map(_message, history.messages):
            if (before, wire["role"]) == ("tool", "user") and "alternating" in self.quirks:
                yield {"role": "assistant", "content": prompt("between"), **reasoning}
            before = wire["role"]
            yield reasoning | wire if before == "assistant" else wire


def _text(content: Any) -> str:
    """Mistral's reasoning models send a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _gather_reasoning(delta: Any, kept: dict[str, Any]) -> None:
    """It goes back under the name that it came with: each server knows only its own."""
    for name in ("reasoning_content", "reasoning"):
        if isinstance(text := getattr(delta, name, None), str) and text:
            kept[name] = kept.get(name, "") + text
    for piece in getattr(delta, "reasoning_details", None) or ():
        blocks = kept.setdefault("reasoning_details", [])
        goes_on = blocks and all(blocks[-1].get(k) == piece.get(k) for k in ("type", "index"))
        if not goes_on or "data" in piece:
            blocks.append({})
        for name, value in piece.items():
            if value and name in ("text", "summary", "signature"):
                value = blocks[-1].get(name, "") + value
            if value or (value is not None and name not in blocks[-1]):
                blocks[-1][name] = value


def _gather_call(piece: Any, open_calls: dict[int | None, int], reply: Reply) -> None:
    """`open_calls` has the place in the reply of the latest call with each index."""
    name = getattr(piece.function, "name", None) or ""
    arguments = getattr(piece.function, "arguments", None) or ""
    place = open_calls.get(piece.index)
    if place is None or _starts_another(reply.calls[place], piece.id, name, arguments):
        place = open_calls[piece.index] = len(reply.calls)
        reply.calls.append(RequestedCall(piece.id or ""))
    call = reply.calls[place]
    call.name = call.name or name
    call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
    if signature := getattr(piece, "extra_content", None):
        reply.native["calls"][place] = {"extra_content": signature}


def _starts_another(call: RequestedCall, call_id: str | None, name: str, arguments: Any) -> bool:
    """Some servers give every call the same index or none, and some the same id or none."""
    if call_id and call_id != call.id:
        return True
    is_new = name and (arguments or name != call.name)
    return bool(is_new and call.arguments.strip() and call.is_readable)


def _message(message: ChatMessageContent) -> dict[str, Any]:
    wire = message.to_dict()
    wire.pop("name", None)
    native = message.metadata.get(NATIVE) or {"message": {}, "calls": {}}
    if "tool_calls" in wire:
        wire["content"] = message.content or None
        for place, call in enumerate(wire["tool_calls"]):
            call |= native["calls"].get(place, {})
    return {**wire, **native["message"]}
