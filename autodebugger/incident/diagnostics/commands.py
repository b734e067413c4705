"""The guard of local and SSH commands: allowed programs, options and files."""

import os
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from autodebugger.errors import InputError, RefusedError
from autodebugger.incident.diagnostics.grammar import parse, split_command
from autodebugger.incident.diagnostics.programs import PROGRAMS, READABLE, Program
from autodebugger.settings import Settings

_PLAIN_WORD = re.compile(r"\w[\w.@:-]*")


def reading_command(command: str, settings: Settings, *, local: bool) -> list[str]:
    """The words to run for `command`, which must be one that only reads."""
    name, *words = split_command(command)
    if any(_fits([name, *words], allowed) for allowed in settings.allowed_commands):
        return [name, *words]
    if (program := PROGRAMS.get(name)) is None:
        also = "".join(f", `{allowed}`" for allowed in settings.allowed_commands)
        raise RefusedError(
            f"{name} is not an allowed program, or not with these arguments.",
            f"Allowed: {', '.join(sorted(PROGRAMS))}{also}. "
            "The setting allowed_commands adds more.",
        )
    if name in ("head", "tail") and words and re.fullmatch(r"-\d+", words[0]):
        words[:1] = ["-n", words[0][1:]]
    parsed = parse(name, words, program.options)
    verb, operands = _verb(name, program, parsed.operands)
    if program.reads:
        files = operands[program.reads == "pattern and files" :]
        if not files:
            raise InputError(f"{name} needs a file to read.", "Give its absolute path.")
        for file in files:
            _check_readable(file, (*READABLE, *settings.readable_paths), local)
    else:
        for number, operand in enumerate(operands):
            if number >= program.most or not (operand and re.fullmatch(program.operands, operand)):
                hint = "Paths must be absolute." * program.operands.startswith("/")
                raise RefusedError(f"{operand!r} is not an allowed argument of {name}.", hint)
    options = [program.respelled.get(word, word) for word in parsed.option_words]
    # ip takes its options before the verb, and docker after it.
    middle = [*verb, *options] if name == "docker" else [*options, *verb]
    return [name, *middle, *operands]


def _fits(words: Sequence[str], allowed: str) -> bool:
    try:
        pattern = shlex.split(allowed)
    except ValueError as error:
        raise InputError(f"{allowed!r} in allowed_commands cannot be read: {error}.") from error
    return len(pattern) == len(words) and all(
        _PLAIN_WORD.fullmatch(word) if wanted == "*" else word == wanted
        for word, wanted in zip(words, pattern, strict=True)
    )


def _verb(
    name: str, program: Program, operands: Sequence[str]
) -> tuple[Sequence[str], Sequence[str]]:
    if not program.verbs:
        return (), operands
    for verb in map(str.split, program.verbs):
        if list(operands[: len(verb)]) == verb:
            return verb, operands[len(verb) :]
    raise RefusedError(
        f"`{' '.join([name, *operands[:1]])}` is not allowed.",
        f"{name} may be given {', '.join(program.verbs)}.",
    )


def _check_readable(file: str, places: Sequence[str], local: bool) -> None:
    """Links are followed where we can see them, which is on this machine only."""
    allowed = ".." not in file.split("/") and any(_is_in(file, place) for place in places)
    if allowed and local:
        real = os.path.realpath(file)
        allowed = any(_is_in(real, os.path.realpath(place)) for place in places)
    if not allowed:
        raise RefusedError(
            f"{file} is not among the files that may be read, or links to one that is not.",
            f"Give an absolute path in {', '.join(places)}. The setting readable_paths adds more.",
        )


def _is_in(file: str, place: str) -> bool:
    parts, wanted = PurePosixPath(file).parts, PurePosixPath(place).parts
    is_below = file.startswith("/") and place.startswith("/") and len(parts) >= len(wanted)
    return is_below and all(map(fnmatchcase, parts, wanted))
