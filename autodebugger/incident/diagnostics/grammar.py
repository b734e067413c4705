"""Reading a command line against a list of what is allowed in it."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from autodebugger.support.errors import InputError, RefusedError

MAX_CHARACTERS = 4000

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_SYNTAX = re.compile(r"[;|&<>$`()]")
# An option never passes for the value of another. `-1h` and `-5` are values.
_LOOKS_LIKE_OPTION = re.compile(r"-(?!\d)")


@dataclass(frozen=True)
class AllowedOptions:
    """The options that a program may be given."""

    flags: str = ""
    """Those that take no value, with spaces between them."""
    valued: Mapping[str, str] = field(default_factory=dict)
    """For each pattern of values, under the spellings of the options that take it."""

    def pattern(self, option: str) -> str | None:
        return next((p for names, p in self.valued.items() if option in names.split()), None)

    def __or__(self, other: "AllowedOptions") -> "AllowedOptions":
        return AllowedOptions(f"{self.flags} {other.flags}", {**self.valued, **other.valued})

    def __str__(self) -> str:
        return ", ".join(" ".join([self.flags, *self.valued]).split()) or "none"


@dataclass(frozen=True)
class ParsedCommand:
    options: tuple[tuple[str, str | None], ...]
    operands: tuple[str, ...]

    def value(self, *names: str) -> str | None:
        return next((value for name, value in reversed(self.options) if name in names), None)

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    @property
    def option_words(self) -> list[str]:
        """Spelled out one by one, so that the program reads them as we did."""
        words = []
        for name, value in self.options:
            if value is None:
                words.append(name)
            else:
                words += [f"{name}={value}"] if name.startswith("--") else [name, value]
        return words


def split_command(command: str) -> list[str]:
    """The words of one simple command. Quotes group words; nothing else of a shell is there."""
    command = command.strip()
    if len(command) > MAX_CHARACTERS:
        raise InputError(f"The command is longer than {MAX_CHARACTERS:,} characters.")
    if not command.replace("\t", " ").isprintable():
        raise RefusedError(
            "The command holds a line break or a control character.", "Give one command."
        )
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"The command cannot be read: {error}.", "Check its quotes.") from error
    if syntax := _SHELL_SYNTAX.search(_QUOTED.sub("", command)):
        raise RefusedError(
            f"{syntax[0]} is shell syntax, and there is no shell.",
            "Give one command, with no pipe, redirection or substitution. Quote it if it is text.",
        )
    if not words:
        raise InputError("The command is empty.")
    return words


def parse(name: str, words: Sequence[str], allowed: AllowedOptions) -> ParsedCommand:
    """Take `words` apart as getopt would, but with no abbreviations and only `allowed` options."""
    options: list[tuple[str, str | None]] = []
    operands = []
    rest = iter(words)
    for word in rest:
        if word.startswith("--"):
            option, equals, value = word.partition("=")
            options.append(_option(name, option, value if equals else None, rest, allowed))
        elif word.startswith("-"):
            options += _cluster(name, word, rest, allowed)
        else:
            operands.append(word)
    return ParsedCommand(tuple(options), tuple(operands))


def _cluster(
    name: str, word: str, rest: Iterator[str], allowed: AllowedOptions
) -> Iterator[tuple[str, str | None]]:
    for position in range(1, max(len(word), 2)):
        option = f"-{word[position : position + 1]}"
        if allowed.pattern(option) is not None:
            attached = word[position + 1 :].removeprefix("=")
            yield _option(name, option, attached or None, rest, allowed)
            return
        yield _option(name, option, None, rest, allowed)


def _option(
    name: str, option: str, value: str | None, rest: Iterator[str], allowed: AllowedOptions
) -> tuple[str, str | None]:
    if option in allowed.flags.split():
        if value is not None:
            raise RefusedError(f"The option {option} of {name} takes no value here.")
        return option, None
    if (pattern := allowed.pattern(option)) is None:
        raise RefusedError(
            f"The option {option} of {name} is not allowed.", f"Allowed options: {allowed}."
        )
    if value is None and (value := next(rest, None)) is None:
        raise InputError(f"The option {option} of {name} needs a value.")
    is_apart = not option.startswith("--")
    if not re.fullmatch(pattern, value) or (is_apart and _LOOKS_LIKE_OPTION.match(value)):
        choices = (
            f"It takes {pattern.replace('|', ', ')}." if re.fullmatch(r"[\w|]+", pattern) else ""
        )
        raise RefusedError(f"{value!r} is not allowed for {option} of {name}.", choices)
    return option, value
