"""The shipped and the user's remediations, and the exact commands that they come to."""

import re
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from autodebugger.incident.diagnostics import kubectl, ssh
from autodebugger.incident.diagnostics.subprocesses import CommandOutput, find_program, run_program
from autodebugger.settings import Settings
from autodebugger.settings.diagnostics import Command, Remediation
from autodebugger.support.errors import InputError, RefusedError

_PARAMETER = re.compile(r"(?<![{%$])\{([A-Za-z_]\w*)\}")
_RISKS = ("low", "medium", "high")


class Offer(BaseModel, frozen=True):
    name: str
    description: str
    risk: Literal["low", "medium", "high"] | None
    consequence: str
    command: str
    host: str
    choices: dict[str, tuple[str, ...]]
    """For each `{name}` in the command, the values that it may have."""
    lacks: str = ""
    """What the settings must still say before it can run."""
    matches: tuple[str, ...] = ()
    """Its phrases that the cause holds."""


@cache
def _shipped() -> dict[str, Remediation]:
    text = files(__package__).joinpath("remediations.toml").read_text(encoding="utf-8")
    return {name: Remediation(**fields) for name, fields in tomllib.loads(text).items()}


def definitions(settings: Settings) -> dict[str, Remediation]:
    merged = dict(_shipped())
    for name, own in settings.remediations.items():
        given = {field: getattr(own, field) for field in own.model_fields_set}
        if "command" in given:  # A shipped rehearsal says nothing of another command.
            given.setdefault("rehearsal", ())
        merged[name] = merged.get(name, own).model_copy(update=given)
    return merged


def offers(settings: Settings, cause: str = "") -> list[Offer]:
    """Those that can run come first; then by how well they suit `cause`; then the least risky."""
    found = [
        Offer(
            name=name,
            description=action.description,
            risk=action.risk,
            consequence=action.consequence,
            command=" ".join(_shown(word) for word in words_of(action.command)),
            host=action.host,
            choices=_choices(action),
            lacks=_lacks(name, action, settings),
            matches=tuple(phrase for phrase in action.helps_with if _mentions(cause, phrase)),
        )
        for name, action in definitions(settings).items()
    ]
    return sorted(
        found, key=lambda o: (bool(o.lacks), -len(o.matches), _RISKS.index(o.risk or "high"))
    )


def configured(name: str, settings: Settings) -> Remediation:
    known = definitions(settings)
    if name not in known:
        raise InputError(f"There is no remediation {name!r}.", f"There are: {', '.join(known)}.")
    if lacks := _lacks(name, known[name], settings):
        raise InputError(f"The remediation {name} is not configured.", f"It needs {lacks}.")
    return known[name]


def chosen_values(action: Remediation, given: Mapping[str, str]) -> dict[str, str]:
    """A value for each parameter, from among its choices. One with a single choice needs none."""
    choices = _choices(action)
    if unknown := given.keys() - choices.keys():
        takes = ", ".join(choices) or "none"
        raise InputError(f"There is no parameter {min(unknown)!r}.", f"It takes: {takes}.")
    values = {}
    for name, allowed in choices.items():
        if name not in given and len(allowed) > 1:
            raise InputError(f"The parameter {name} is missing.", f"Choose: {', '.join(allowed)}.")
        values[name] = given.get(name, allowed[0])
        if values[name] not in allowed:
            raise RefusedError(
                f"{values[name]!r} is not a configured choice of {name}.",
                f"Choose: {', '.join(allowed)}.",
            )
    return values


def filled(text: str, values: Mapping[str, str]) -> str:
    return _PARAMETER.sub(lambda match: values.get(match[1], match[0]), text)


def words_of(command: Command) -> list[str]:
    if not isinstance(command, str):
        return list(command)
    try:
        return shlex.split(command)
    except ValueError as error:
        raise InputError(f"The command {command!r} in remediations is wrong: {error}.") from error


def _choices(action: Remediation) -> dict[str, tuple[str, ...]]:
    texts = [action.host, *words_of(action.command), *words_of(action.rehearsal)]
    if action.check:
        texts += [action.check.url, *words_of(action.check.command)]
    given = {name: (v,) if isinstance(v, str) else v for name, v in action.choices.items()}
    return {name: given.get(name, ()) for text in texts for name in _PARAMETER.findall(text)}


def _lacks(name: str, action: Remediation, settings: Settings) -> str:
    missing = [f"a {field}" for field in ("command", "risk") if not getattr(action, field)]
    missing += [f"choices.{each}" for each, values in _choices(action).items() if not values]
    if name not in settings.remediations:
        return f"a table [remediations.{name}]" + (
            f" with {' and '.join(missing)}" if missing else ""
        )
    return " and ".join(missing)


def _mentions(text: str, phrase: str) -> bool:
    """At the start of a word, so that `leak` finds `leaks` and `pool` does not find `spool`."""
    spaced = re.sub(r"[\W_]+", " ", f" {text}".lower())
    return bool(phrase.strip()) and re.sub(r"[\W_]+", " ", f" {phrase}".lower()) in spaced


def _shown(word: str) -> str:
    return word if shlex.quote(bare := _PARAMETER.sub("x", word)) == bare else shlex.quote(word)


@dataclass(frozen=True)
class RemedyStep:
    """One command of a remediation: here, on a cluster, or on another host."""

    argv: list[str]
    text: str
    """As a person is shown it."""
    where: str
    tool: str
    """The diagnostic tool that reaches the same place."""
    folder: Path
    host: str = ""

    @classmethod
    def of(
        cls, command: Command, values: Mapping[str, str], host: str, settings: Settings, repo: Path
    ) -> Self:
        """The command is split before it is filled in, so a value stays inside its word."""
        words = [filled(word, values) for word in words_of(command)]
        host = filled(host, values)
        if host:
            argv = ssh.ssh_command(host, words, settings)
            where, tool = f"on {host}, over SSH", "run_ssh_command"
        elif words[0] == "kubectl":
            argv = words = kubectl.cluster_command(words[1:], settings)
            where, tool = f"on {kubectl.cluster_name(argv)}", "run_kubectl"
        else:
            argv, where, tool = words, "on this machine", "run_local_command"
        find_program(argv[0], repo)
        return cls(argv, shlex.join(words), where, tool, repo, host)

    def run(self, timeout: float) -> CommandOutput:
        output = run_program(self.argv, timeout, folder=self.folder, to_the_end=True)
        if self.host:
            ssh.check_reached(self.host, output)
        elif self.tool == "run_kubectl":
            kubectl.check_reached(self.argv, output)
        return output.model_copy(update={"command": self.text})
