"""The command line that a form stands for."""

from autodebugger.support.errors import InputError
from autodebugger.web.shapes import NewRun

_ABOUT_A_REQUEST = ("objective", "expect_status", "expect_json", "expect_text", "passing")


def command_for(new: NewRun) -> tuple[list[str], dict[str, str]]:
    """The arguments, and the variables to set. No value can pass for a flag."""
    flags: list[tuple[str, object]] = [
        ("budget", new.budget),
        ("mode", new.mode),
        ("model", new.models.leader.strip()),
    ]
    if new.demo:
        _refuse(new, "A demo", *_ABOUT_A_REQUEST, "files", "repo")
        words, subject = ["demo", "--no-commit"], [new.demo]
    elif new.incident.strip():
        _refuse(new, "An incident", *_ABOUT_A_REQUEST)
        words, subject = ["incident"], [new.incident, new.url.strip()]
        flags += [("repo", new.repo), *(("file", file) for file in new.files)]
    else:
        _refuse(new, "A request", "files")
        words, subject = ["debug"], [new.url.strip()]
        flags += [(name.replace("_", "-"), getattr(new, name)) for name in _ABOUT_A_REQUEST[:-1]]
        flags += [("curl", new.curl), ("repo", new.repo), *(("passing", p) for p in new.passing)]
    words += [f"--{name}={value}" for name, value in flags if value]
    words += ["--panel", "--pause"] if new.panel else []
    roles = {
        "AD_DIAGNOSTIC_MODEL": new.models.diagnostician.strip(),
        "AD_SKEPTIC_MODEL": new.models.skeptic.strip(),
        "AD_MODERATOR_MODEL": new.models.moderator.strip(),
    }
    variables = {name: model for name, model in roles.items() if model}
    return [*words, "--", *filter(None, subject)], variables


def _refuse(new: NewRun, kind: str, *names: str) -> None:
    if given := [name for name in names if getattr(new, name)]:
        raise InputError(f"{kind} takes no {' or '.join(given)}.")
