"""OpenAI's Chat Completions, as Ollama, vLLM, Gemini and proxies speak it."""

import json
from collections.abc import AsyncIterator
from typing import Any

from openai import omit
from semantic_kernel.connectors.ai.open_ai.services.open_ai_chat_completion_base import (
    OpenAIChatCompletionBase,
)
from semantic_kernel.contents import ChatHistory, ChatMessageContent

from autodebugger.agents.providers.streaming import NATIVE, Streaming
from autodebugger.agents.replies import Call, Reply, Usage


class ChatConnector(Streaming, OpenAIChatCompletionBase):
    async def stream(
        self, history: ChatHistory, tools: list[Any], reply: Reply
    ) -> AsyncIterator[str]:
        chunks = await self.client.chat.completions.create(
            model=self.ai_model_id,
            messages=[_message(message) for message in history.messages],
            tools=tools or omit,
            stream=True,
            stream_options={"include_usage": True},
        )
        reply.native = {"message": {}, "calls": {}}
        open_calls: dict[int | None, Call] = {}
        async with chunks:
            async for chunk in chunks:
                if usage := chunk.usage:
                    details = usage.prompt_tokens_details
                    read, written = usage.prompt_tokens or 0, usage.completion_tokens or 0
                    # Gemini counts its reasoning in the total only.
                    written = max(written, (usage.total_tokens or 0) - read)
                    reply.usage = Usage(read, written, (details and details.cached_tokens) or 0)
                for choice in chunk.choices or ():
                    if choice.delta:
                        _gather(choice.delta, open_calls, reply)
                        if text := choice.delta.content or choice.delta.refusal:
                            yield text
                    if choice.finish_reason == "length":
                        reply.ending = "too_long"
                    elif choice.finish_reason == "content_filter":
                        reply.ending = "refused"
                    elif choice.finish_reason:
                        reply.ending = "done"


def _gather(delta: Any, open_calls: dict[int | None, Call], reply: Reply) -> None:
    """Add a chunk's pieces of tool calls, and of reasoning, to the reply."""
    if reasoning := getattr(delta, "reasoning_content", None):
        kept = reply.native["message"]
        kept["reasoning_content"] = kept.get("reasoning_content", "") + reasoning
    for piece in delta.tool_calls or ():
        call = open_calls.get(piece.index)
        # Some servers give every call the same index, or none; a new id then starts a new call.
        if call is None or (piece.id and piece.id != call.id):
            call = open_calls[piece.index] = Call(piece.id or "")
            reply.calls.append(call)
        if piece.function:
            arguments = piece.function.arguments or ""
            call.name = call.name or piece.function.name or ""
            call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if signature := getattr(piece, "extra_content", None):
            reply.native["calls"][call.id] = {"extra_content": signature}


def _message(message: ChatMessageContent) -> Any:
    wire = message.to_dict()
    wire.pop("name", None)
    if "tool_calls" in wire:
        native = message.metadata.get(NATIVE) or {"message": {}, "calls": {}}
        wire |= {"content": message.content or None, **native["message"]}
        for call in wire["tool_calls"]:
            call |= native["calls"].get(call["id"], {})
    return wire
