"""OpenAI's Responses API, which its reasoning models need in order to call tools."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from openai import APIError, omit
from semantic_kernel.connectors.ai.open_ai.services.open_ai_chat_completion_base import (
    OpenAIChatCompletionBase,
)
from semantic_kernel.contents import (
    ChatHistory,
    ChatMessageContent,
    FunctionCallContent,
    FunctionResultContent,
)

from autodebugger.agents.providers.streaming import NATIVE, Streaming
from autodebugger.agents.replies import Reply, RequestedCall, Tokens


class ResponsesConnector(Streaming, OpenAIChatCompletionBase):
    async def stream(
        self, history: ChatHistory, tools: list[Any], reply: Reply
    ) -> AsyncIterator[str]:
        functions: list[Any] = [
            {"type": "function", "strict": False, **tool["function"]} for tool in tools
        ]
        events = await self.client.responses.create(
            model=self.ai_model_id,
            input=[item for message in history.messages for item in _items(message)],
            tools=functions or omit,
            store=False,
            stream=True,
        )
        items: list[dict[str, Any]] = []
        async with events:
            async for event in events:
                if event.type == "response.output_text.delta" or (
                    event.type == "response.refusal.delta"
                ):
                    yield event.delta
                elif event.type == "response.output_item.done":
                    items.append(event.item.to_dict())
                    if (item := event.item).type == "function_call":
                        reply.calls.append(RequestedCall(item.call_id, item.name, item.arguments))
                elif event.type == "response.completed" or event.type == "response.incomplete":
                    _finish(event.response, reply)
                elif event.type == "error" or event.type == "response.failed":
                    error = event if event.type == "error" else event.response.error
                    body = error.to_dict() if error else {}
                    raise APIError("The reply failed.", events.response.request, body=body)
        # With nothing stored at the provider, reasoning can be sent back only with its content.
        if all(item.get("encrypted_content") for item in items if item["type"] == "reasoning"):
            reply.native = items


def _finish(response: Any, reply: Reply) -> None:
    if usage := response.usage:
        cached = getattr(usage.input_tokens_details, "cached_tokens", 0) or 0
        written = getattr(usage.input_tokens_details, "cache_write_tokens", 0) or 0
        reply.usage = Tokens(usage.input_tokens, usage.output_tokens, cached, written)
    if not (details := response.incomplete_details):
        reply.ending = "done"
    else:
        reply.ending = "refused" if details.reason == "content_filter" else "too_long"


def _items(message: ChatMessageContent) -> Iterator[Any]:
    if native := message.metadata.get(NATIVE):
        yield from native
        return
    if message.content:
        yield {"type": "message", "role": message.role.value, "content": message.content}
    for item in message.items:
        if isinstance(item, FunctionCallContent):
            yield {
                "type": "function_call",
                "call_id": item.id,
                "name": item.name,
                "arguments": item.arguments,
            }
        elif isinstance(item, FunctionResultContent):
            yield {"type": "function_call_output", "call_id": item.id, "output": item.result}
