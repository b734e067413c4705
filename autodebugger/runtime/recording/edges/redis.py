"""redis-py, with and without asyncio. A pipeline's commands are recorded when it sends them."""

from __future__ import annotations

from typing import Any

from ...values.introspection import tells_nothing
from ...values.secrets import MARK
from .call_log import Call, CallLog, Scrub
from .hooks import After, Hooks

MAX_ARGUMENTS = 50
_WITH_CREDENTIALS = ("ACL", "AUTH", "CONFIG", "HELLO", "MIGRATE")
_LONGEST_NAME = 200
_LONGEST_KEY = 1024


def install(hooks: Hooks, client: dict[str, Any]) -> None:
    watch = hooks.watch_async if "asyncio" in client["__name__"] else hooks.watch
    watch(client["Redis"], "execute_command", _command)
    watch(client["Pipeline"], "immediate_execute_command", _command)
    watch(client["Pipeline"], "execute", _pipeline)


class Command(Call):
    kind = "redis"

    def __init__(self, log: CallLog, client: Any, words: Any, pipelined: bool = False) -> None:
        self._command, self._reply = _name(words[0]).upper(), ""
        self._database = int(client.connection_pool.connection_kwargs.get("db") or 0)
        self._pipelined = pipelined
        self.log = log
        # A key or a hash's field is the name of what follows it, and of the reply.
        named = [self._is_secret(word) for word in words[1 : MAX_ARGUMENTS + 1]]
        self._secret = any(named)
        credentials = self._command.startswith(_WITH_CREDENTIALS)
        self._arguments = [
            self._show(word, credentials or (at > 0 and (named[0] or named[at - 1])))
            for at, word in enumerate(words[1 : MAX_ARGUMENTS + 1])
        ]
        self._exact = [] if credentials else [w for w in map(_exact, words[1:]) if w is not None]
        if not log.take_bytes(sum(map(len, self._exact)) + 50 * len(words)):
            self._exact = []
        if len(words) > MAX_ARGUMENTS + 1:
            self._arguments.append(f"…+{len(words) - MAX_ARGUMENTS - 1}")
        super().__init__(log)

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        if isinstance(result, Exception):  # As from a pipeline that is told not to raise.
            error = result
        super().finish(result, error)
        if error is None:
            self._reply = self._show(result, self._secret and type(result) is not int)

    def fields(self, scrub: Scrub) -> dict[str, Any]:
        return {
            "command": self._command,
            "arguments": list(map(scrub, self._arguments)),
            "reply": scrub(self._reply),
            "database": self._database,
            "pipelined": self._pipelined,
            "exact": self._exact,
        }

    def _is_secret(self, word: Any) -> bool:
        if type(word) not in (str, bytes) or len(word) > _LONGEST_NAME:
            return False
        return self.log.rules.is_secret_key(self._command, _name(word))

    def _show(self, value: Any, secret: bool) -> str:
        if not secret or tells_nothing(value):
            return self.log.show(value)
        if type(value) is not int and not self._is_secret(value):
            self.log.hide(value)
        return MARK


def _command(log: CallLog, client: Any, *words: Any, **_: Any) -> After:
    return Command(log, client, words).finish


def _pipeline(log: CallLog, pipeline: Any, *_: Any, **__: Any) -> After:
    commands = [Command(log, pipeline, words, True) for words, _ in pipeline.command_stack]

    def after(replies: Any, error: BaseException | None) -> None:
        for at, command in enumerate(commands):
            command.finish(None if error else replies[at], error)
            command.seconds = (command.seconds or 0) / len(commands)

    return after


def _exact(word: Any) -> str | None:
    """The bytes that are sent, one character each."""
    if type(word) in (int, float):
        return repr(word)
    if not isinstance(word, (str, bytes)) or len(word) > _LONGEST_KEY:
        return None
    return (word.encode(errors="replace") if isinstance(word, str) else word).decode("latin-1")


def _name(word: Any) -> str:
    return word.decode(errors="replace") if isinstance(word, bytes) else str(word)
