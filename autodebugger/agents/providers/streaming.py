"""What the connectors share.

Semantic Kernel's own streaming drops signed reasoning, takes a cut stream for a whole one, and
fails on a finish reason that it does not know. So each connector reads the SDK's stream itself.
"""

import re
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar

from pydantic import BaseModel
from semantic_kernel.connectors.ai import PromptExecutionSettings
from semantic_kernel.contents import AuthorRole, ChatHistory, StreamingChatMessageContent

from autodebugger.agents.replies import Reply

filling: ContextVar[Reply] = ContextVar("filling")
"""The reply to the request under way. An agent passes on only text, and nothing after an error."""
NATIVE = "native"
"""The key of `PastReply.native` in the metadata of an assistant's message."""


class Streaming(BaseModel):
    """Mixed into a connector, whose `stream` fills in a reply and yields its text."""

    QUIRKS: ClassVar[Mapping[str, str]] = {}
    """What some servers of this format need done otherwise, and the error by which they say so."""
    quirks: frozenset[str] = frozenset()

    def adapt(self, error: Exception) -> bool:
        """Whether the error shows a new quirk, which the next request then allows for."""
        shown = {name for name, said in self.QUIRKS.items() if re.search(said, str(error), re.I)}
        known, self.quirks = self.quirks, self.quirks | shown
        return self.quirks != known

    def stream(self, history: ChatHistory, tools: list[Any], reply: Reply) -> AsyncIterator[str]:
        raise NotImplementedError

    async def _inner_get_streaming_chat_message_contents(
        self,
        chat_history: ChatHistory,
        settings: PromptExecutionSettings,
        function_invoke_attempt: int = 0,
    ) -> Any:
        reply = filling.get()
        async for text in self.stream(chat_history, getattr(settings, "tools", None) or [], reply):
            reply.text += text
            yield [StreamingChatMessageContent(AuthorRole.ASSISTANT, choice_index=0, content=text)]
