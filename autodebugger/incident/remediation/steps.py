"""One command of a remediation: here, on a cluster, or on another host."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from autodebugger.incident.diagnostics import kubectl, ssh
from autodebugger.incident.diagnostics.running import CommandOutput, find_program, run_program
from autodebugger.incident.remediation.catalogue import filled, words_of
from autodebugger.settings import Settings
from autodebugger.settings.diagnostics import Command


@dataclass(frozen=True)
class RemedyStep:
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
