"""One model's client, and single requests to it through a Semantic Kernel agent."""

import asyncio
import ipaddress
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self
from urllib.parse import urlsplit

from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.connectors.ai import FunctionChoiceBehavior
from semantic_kernel.contents import (
    AuthorRole,
    ChatMessageContent,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
)
from semantic_kernel.functions import KernelPlugin

from autodebugger.agents.choice import PROVIDERS, Model
from autodebugger.agents.providers.errors import Setback, cut_stream, understand
from autodebugger.agents.providers.streaming import NATIVE, filling
from autodebugger.agents.replies import PastReply, Reply, Said

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 300.0
"""How long a provider may send nothing. A reasoning model can think for minutes."""

_SDK_HEADERS = (
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "OPENAI_CUSTOM_HEADERS",
    "ANTHROPIC_CUSTOM_HEADERS",
)


class Connection:
    """Blocks while it asks, so that tools and prompts run outside any event loop."""

    def __init__(self, model: Model, reply_tokens: int) -> None:
        self.model = model
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        with _without_settings_of_other_tools(model):
            self._client, self._service = _connect(model, reply_tokens)

    def agent(
        self, name: str, instructions: str, plugins: Sequence[KernelPlugin]
    ) -> ChatCompletionAgent:
        """An agent that is offered the plugins. Their calls come back unmade, to be ordered."""
        return ChatCompletionAgent(
            name=name,
            instructions=instructions,
            service=self._service,
            plugins=list(plugins),
            function_choice_behavior=FunctionChoiceBehavior.Auto(auto_invoke=False),
        )

    def ask(
        self,
        agent: ChatCompletionAgent,
        history: Sequence[Said | PastReply],
        reply: Reply,
        on_text: Callable[[str], None],
        seconds: float | None,
    ) -> Setback | None:
        """Fill in `reply`, which keeps what came before a failure. Past `seconds`: TimeoutError."""

        async def stream() -> None:
            filling.set(reply)
            messages: list[Any] = [message for entry in history for message in _messages(entry)]
            async with asyncio.timeout(seconds):
                async for chunk in agent.invoke_stream(messages):
                    on_text(chunk.message.content)

        try:
            self._runner.run(stream())
        except TimeoutError:
            raise
        except Exception as error:
            setback = understand(error, self.model, begun=bool(reply.text or reply.calls))
            adapted = self._service.adapt(error)
            return replace(setback, remedy="wait", retry_after=0.0) if adapted else setback
        return None if reply.ending else cut_stream(self.model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._runner:
            self._runner.run(self._client.close())


@contextmanager
def _without_settings_of_other_tools(model: Model) -> Iterator[None]:
    """The SDKs send these to any host. They go only with the key that they were set beside."""
    is_their_key = model.key and model.key_variable == PROVIDERS[model.provider].usual_key
    theirs = (name for name in _SDK_HEADERS if name in os.environ)
    own = f"{model.provider.upper()}_" if is_their_key else ()
    hidden = {name: os.environ.pop(name) for name in theirs if not name.startswith(own)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _connect(model: Model, reply_tokens: int) -> tuple[Any, Any]:
    """The SDK's client and its connector. Retries are ours, so that each one is counted."""
    # A redirect would carry the code to a host that the user did not name.
    http: dict[str, Any] = {"follow_redirects": False, "trust_env": not _is_local(model.address)}
    # The SDKs insist on a key, and would take another tool's from the environment.
    client: dict[str, Any] = {
        "api_key": model.key or "none",
        "base_url": model.address,
        "max_retries": 0,
    }
    # Each SDK takes a second or more to import, and a run needs one.
    if model.api == "messages":
        import anthropic
        import httpx

        from autodebugger.agents.providers.messages import MessagesConnector

        claude = anthropic.AsyncAnthropic(
            http_client=httpx.AsyncClient(**http),
            timeout=anthropic.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            **client,
        )
        return claude, MessagesConnector(model.name, claude, reply_tokens)

    import openai

    from autodebugger.agents.providers.chat import ChatConnector
    from autodebugger.agents.providers.responses import ResponsesConnector

    compatible = openai.AsyncOpenAI(
        http_client=openai.DefaultAsyncHttpxClient(**http),
        timeout=openai.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        **client,
    )
    connector = ChatConnector if model.api == "chat" else ResponsesConnector
    return compatible, connector(ai_model_id=model.name, client=compatible)


def _is_local(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _messages(entry: Said | PastReply) -> Iterator[ChatMessageContent]:
    if isinstance(entry, Said):
        yield ChatMessageContent(AuthorRole.USER, content=entry.text)
        return
    items: list[Any] = [TextContent(text=entry.text)] if entry.text else []
    for call, _ in entry.calls:
        items.append(FunctionCallContent(id=call.id, name=call.name, arguments=call.arguments))
    yield ChatMessageContent(AuthorRole.ASSISTANT, items=items, metadata={NATIVE: entry.native})
    for call, result in entry.calls:
        answer = FunctionResultContent(id=call.id, name=call.name, result=result)
        yield ChatMessageContent(AuthorRole.TOOL, items=[answer])
