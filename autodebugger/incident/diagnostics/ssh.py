"""Commands on other hosts, through the user's own OpenSSH."""

import math
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

from autodebugger.incident.diagnostics.subprocesses import CommandOutput
from autodebugger.settings import Settings
from autodebugger.support.errors import RefusedError, UnreachableError

_DESTINATION = re.compile(r"(?:\w[\w.-]*@)?\w[\w.:-]*", re.ASCII)
_OWN_FAILURE = 255
# On the command line these win over the user's file, which otherwise applies whole.
_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ControlMaster=no",
)


def check_host(host: str, settings: Settings) -> None:
    """A wildcard covers hosts, and never the choice of another account."""
    if not any(
        ("@" in host) == ("@" in allowed) and fnmatchcase(host.lower(), allowed.lower())
        for allowed in settings.ssh_hosts
    ):
        listed = ", ".join(settings.ssh_hosts) or "none"
        raise RefusedError(f"{host} is not in the setting ssh_hosts.", f"It has: {listed}.")


def ssh_command(host: str, words: Sequence[str], settings: Settings) -> list[str]:
    """The local command that runs `words` on `host`, whose shell gets each word quoted."""
    if not _DESTINATION.fullmatch(host):
        raise RefusedError(f"{host!r} is not HOST or USER@HOST.")
    for word in words:
        # In fish, these would escape the quotes that we put around the word.
        if re.search(r"\\(?:'|$)", word):
            raise RefusedError(f"{word!r} has a backslash that some shells read as an escape.")
    config = ["-F", str(settings.ssh_config)] if settings.ssh_config else []
    wait = math.ceil(settings.diagnostic_timeout / 2)
    options = [f"-o{option}" for option in (*_OPTIONS, f"ConnectTimeout={wait}")]
    return ["ssh", *config, "-T", *options, "--", host, shlex.join(words)]


def check_reached(host: str, output: CommandOutput) -> None:
    """Tell a failure of SSH itself from one of the command."""
    if output.exit_status != _OWN_FAILURE:
        return
    hint = f"Check that `ssh {host}` works."
    if "Host key verification failed" in output.stderr:
        hint = f"Its key is unknown or has changed. Check it with `ssh {host}`."
    elif "Permission denied" in output.stderr:
        hint = "No password can be typed here: load your key into ssh-agent."
    raise UnreachableError(
        f"Cannot reach the SSH host {host}: {output.complaint.rstrip('.')}.", hint
    )
