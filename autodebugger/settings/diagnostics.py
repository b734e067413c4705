"""The settings of diagnostics, approval and remediation."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from autodebugger.settings.lists import AS_JSON, Names, listed
from autodebugger.settings.risks import HARMLESS, RUNS, Risk

TOOL_APPROVAL_REQUIRED = ("run_ssh_command", "run_kubectl", "run_db_explain", "run_local_command")
HOST_PATTERN = re.compile(r"(?P<host>(?:\*\.)?[\w.-]+|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?")

_UNASKED = Risk("lets tools run without your approval")
_REACHES = Risk("decides which systems the tools may reach")
_READS = Risk("decides what the tools may read")


def _risky_tool(name: str) -> str:
    if name not in TOOL_APPROVAL_REQUIRED:
        raise ValueError(f"{name!r} is not one of {', '.join(TOOL_APPROVAL_REQUIRED)}")
    return name


def _host_pattern(host: str) -> str:
    if not HOST_PATTERN.fullmatch(host):
        raise ValueError(f"{host!r} is not HOST, HOST:PORT or *.DOMAIN")
    return host


Command = str | tuple[str, ...]
"""Words, or one text that is split as a shell would split it. No shell runs it."""


class _Table(BaseModel, frozen=True, extra="forbid", defer_build=True):
    def __repr__(self) -> str:
        """As it was written, for the question of consent."""
        return repr(self.model_dump(mode="json", exclude_unset=True))


class SymptomCheck(_Table, frozen=True):
    """How to tell that a symptom is gone: a URL that answers well, or a command that succeeds."""

    url: str = ""
    status: int | None = None
    text: str | None = None
    max_ms: Annotated[float | None, Field(gt=0)] = None
    command: Command = ()

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("a check has either a url or a command")
        return self


class Remediation(_Table, frozen=True):
    """An action. Under the name of a shipped one, only what differs needs to be given."""

    description: str = ""
    risk: Literal["low", "medium", "high"] | None = None
    consequence: str = ""
    """What it costs, or what could go wrong."""
    command: Command = ()
    rehearsal: Command = ()
    """A command that changes nothing, for the dry run."""
    choices: dict[str, tuple[str, ...] | str] = {}
    """For each `{name}` in the commands, the values that it may have."""
    host: str = ""
    """Where it runs, over SSH. Empty for this machine."""
    helps_with: tuple[str, ...] = ()
    """Phrases that a cause holds when this action is worth trying."""
    check: SymptomCheck | None = None
    timeout: Annotated[float, Field(gt=0, le=3600)] = 120.0
    settle: Annotated[float, Field(ge=0, le=3600)] = 30.0
    """The seconds that the symptom may take to go."""


class DiagnosticSettings(BaseModel, frozen=True, defer_build=True):
    tool_approval_required: Annotated[bool, _UNASKED] = True
    """Whether SSH, kubectl, database and local commands wait for approval. Remediations always
    do."""
    allowed_tools: Annotated[
        Names, AfterValidator(lambda names: tuple(map(_risky_tool, names))), _UNASKED
    ] = ()
    """Those of them that run without asking, by name, such as `run_kubectl`."""
    diagnostic_timeout: Annotated[float, Field(gt=0, le=3600), HARMLESS] = 30.0
    """The seconds that one command, query plan or `http_get` may take."""
    allowed_commands: Annotated[
        tuple[str, ...], BeforeValidator(lambda value: listed(value, str.splitlines)), RUNS
    ] = ()
    """More local and SSH commands, each written out whole. A `*` stands for one plain word."""
    readable_paths: Annotated[Names, _READS] = ()
    """More files and folders whose content local and SSH commands may read, besides `/var/log`."""
    ssh_hosts: Annotated[Names, _REACHES] = ()
    """The hosts of `run_ssh_command`, as you would name them to `ssh`. `*` is a wildcard."""
    ssh_config: Annotated[Path | None, RUNS] = None
    """An OpenSSH configuration file, in place of `~/.ssh/config`."""
    kubeconfig: Annotated[Path | None, RUNS] = None
    """A kubeconfig file, in place of `KUBECONFIG` and `~/.kube/config`."""
    kube_context: Annotated[str | None, _REACHES] = None
    """The context for kubectl, in place of the current one."""
    kube_resources: Annotated[Names, _READS] = ()
    """More kinds of resource that `run_kubectl` may read. Secrets cannot be added."""
    databases: Annotated[dict[str, str], AS_JSON, _REACHES] = {}
    """For `run_db_explain`: names, each with a `postgresql://` or `sqlite:///` URL."""
    http_hosts: Annotated[
        Names, AfterValidator(lambda hosts: tuple(map(_host_pattern, hosts))), _REACHES
    ] = ()
    """The hosts of `http_get`: `HOST` for any port, `HOST:PORT`, or `*.DOMAIN`."""
    http_headers: Annotated[dict[str, dict[str, str]], AS_JSON, _REACHES] = {}
    """For an entry of `http_hosts`, the headers that it is sent, such as `Authorization`."""
    remediations: Annotated[dict[str, Remediation], AS_JSON, RUNS] = {}
    """The actions that may be offered, by name."""
