"""Anthropic's Messages API."""

import hashlib
import json
import os
from collections.abc import AsyncIterator
from typing import Any, ClassVar

from anthropic import AsyncAnthropic, omit
from semantic_kernel.connectors.ai.anthropic import AnthropicChatCompletion
from semantic_kernel.contents import AuthorRole, ChatHistory

from autodebugger.agents.providers.streaming import NATIVE, Streaming
from autodebugger.agents.replies import Reply, RequestedCall, Tokens


class MessagesConnector(Streaming, AnthropicChatCompletion):
    QUIRKS: ClassVar = {"no_cache": "cache_control"}
    reply_tokens: int = 0

    def __init__(self, name: str, client: AsyncAnthropic, reply_tokens: int) -> None:
        # Left alone, the connector reads the `.env` of whatever folder it is started in.
        AnthropicChatCompletion.__init__(
            self, name, api_key="unused", async_client=client, env_file_path=os.devnull
        )
        self.reply_tokens = reply_tokens

    async def stream(
        self, history: ChatHistory, tools: list[Any], reply: Reply
    ) -> AsyncIterator[str]:
        prepared: tuple[list[Any], str | None] = self._prepare_chat_history_for_request(history)
        messages, system = prepared
        prefix = _restore_thinking(history, messages, [system, tools])
        events = await self.async_client.messages.create(
            model=self.ai_model_id,
            max_tokens=self.reply_tokens,
            system=system or omit,
            messages=messages,
            tools=tools or omit,
            cache_control=omit if "no_cache" in self.quirks else {"type": "ephemeral"},
            stream=True,
        )
        blocks: dict[int, Any] = {}
        calls: dict[int, RequestedCall] = {}
        counts: dict[str, Any] = {}
        async with events:
            async for event in events:
                if event.type == "message_start":
                    counts = event.message.usage.to_dict(exclude_none=True)
                elif event.type == "content_block_start":
                    block = blocks[event.index] = event.content_block.to_dict(exclude_none=True)
                    if block["type"] == "tool_use":
                        calls[event.index] = RequestedCall(str(block["id"]), str(block["name"]))
                        reply.calls.append(calls[event.index])
                elif event.type == "content_block_delta":
                    delta, block = event.delta, blocks[event.index]
                    if delta.type == "input_json_delta":
                        calls[event.index].arguments += delta.partial_json
                    elif (part := delta.type.removesuffix("_delta")) != "citations":
                        block[part] = block.get(part, "") + getattr(delta, part, "")
                    if delta.type == "text_delta":
                        yield delta.text
                elif event.type == "message_delta":
                    counts |= event.usage.to_dict(exclude_none=True)
                    _finish(event.delta.stop_reason, counts, reply)
        if all(call.well_formed for call in reply.calls):
            for index, call in calls.items():
                blocks[index]["input"] = call.parsed()
            # The API writes text blocks of white space alone, and refuses to take them back.
            reply.native = prefix, [b for b in blocks.values() if b.get("text", "none").strip()]


def _finish(reason: str | None, counts: dict[str, Any], reply: Reply) -> None:
    read = counts.get("cache_read_input_tokens", 0)
    written = counts.get("cache_creation_input_tokens", 0)
    fresh = counts.get("input_tokens", 0)
    reply.usage = Tokens(fresh + read + written, counts.get("output_tokens", 0), read, written)
    if reason in ("max_tokens", "model_context_window_exceeded"):
        reply.ending = "too_long"
    elif reason:
        reply.ending = "refused" if reason == "refusal" else "done"


def _restore_thinking(history: ChatHistory, messages: list[Any], head: Any) -> str:
    """Put thinking blocks back into `messages`, and return the hash of the whole request.

    The API refuses a block once anything before it has changed, as compression makes it do. So a
    block goes back only behind the very prefix that it was made behind.
    """
    natives = (m.metadata.get(NATIVE) for m in history.messages if m.role == AuthorRole.ASSISTANT)
    prefix = hashlib.sha256(json.dumps(head).encode())
    for message in messages:
        if message["role"] == "assistant":
            made_behind, blocks = next(natives) or ("", None)
            if made_behind == prefix.hexdigest():
                message["content"] = blocks
        prefix.update(json.dumps(message).encode())
    return prefix.hexdigest()
