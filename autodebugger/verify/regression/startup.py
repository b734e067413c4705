"""How the test starts the service on any machine: no path of this one, and no credential."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from autodebugger.problem.credentials import Credentials
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.reproduction import Start
from autodebugger.replica.start_command import PORT, REPO
from autodebugger.replica.stores.discovery import URL
from autodebugger.replica.tree_snapshot import OUTSIDE
from autodebugger.support.errors import InputError
from autodebugger.support.redaction import Redactor
from autodebugger.support.userfiles import read_text

SCRIPTS = "{scripts}"
_RUN_AS_MODULE = {
    **{name: name for name in ("daphne", "fastapi", "flask", "gunicorn", "hypercorn", "uvicorn")},
    "django-admin": "django",
    "waitress-serve": "waitress",
}
_READ_BY_SERVERS = re.compile(r"(FLASK|DJANGO|UVICORN|GUNICORN|QUART|SANIC|LITESTAR)_.*|TZ")
# These describe a login, not the service.
_OF_THE_MACHINE = re.compile(
    r"_|CI|COLUMNS|DISPLAY|EDITOR|HOME|HOSTNAME|LANG|LANGUAGE|LINES|LOGNAME|MAIL|OLDPWD|PAGER|PATH"
    r"|PWD|SHELL|SHLVL|TEMP|TERM|TMP|TMPDIR|USER|USERNAME|VIRTUAL_ENV|.*_PROXY"
    r"|(CONDA|LC|LD|PYTEST|SSH|XDG)_.*|PYTHON.*",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?:^|[=:, ])(?:/(?!/)|[A-Za-z]:\\)|^sqlite[\w+]*:////(?!\{)|^file:/")
_OTHER_SERVICE = re.compile(r"HOST|SERVER|DSN|ENDPOINT|BROKER", re.IGNORECASE)


@dataclass
class Startup:
    """A command in which `${NAME}` stands for a variable that whoever runs the test must set."""

    arguments: list[str]
    folder: str
    """Where it runs, relative to the repo."""
    env: dict[str, str] = field(default_factory=dict)
    import_path: list[str] = field(default_factory=list)
    required: dict[str, str] = field(default_factory=dict, repr=False)
    """Each variable that is not written down, with its value here."""


def startup_of(start: Start, redactor: Redactor, credentials: Credentials) -> Startup:
    snapshot = start.snapshot
    command = snapshot.origin.command
    inside = command.cwd.startswith(REPO)
    startup = Startup([], command.cwd.removeprefix(REPO).strip("/") if inside else "")
    arguments = _as_portable_program(command.arguments, command.python)
    for before, word in zip(["", *arguments], arguments, strict=False):
        option, equals, value = word.partition("=") if word[:1] == "-" else ("", "", word)
        name = (option if equals else before if before[:1] == "-" else "").lstrip("-")
        if value and (_is_local_path(value) or _is_url(value) or redactor.is_secret(name)):
            variable = re.sub(r"\W", "_", f"SERVICE_{name or 'ARGUMENT'}").upper()
            while startup.required.setdefault(variable, value) != value:
                variable += "_2"
            word = f"{option}{equals}${{{variable}}}"
        startup.arguments.append(_data_in_copy(credentials.hide_text(word)))
    allowed = dict(snapshot.origin.allowance.env)
    for name, value in sorted(_service_variables(snapshot).items()):
        secret = redactor.is_secret(name) or redactor.text(value) != value
        names_a_host = _OTHER_SERVICE.search(name) and PORT not in value
        elsewhere = _is_url(value) or _is_local_path(value) or names_a_host or name in allowed
        # The test fills in placeholders, so a value that has one of its own is not written down.
        if name not in allowed and URL.search(value):
            # Whoever runs the tests may well have the service's own variable set.
            startup.env[name] = f"${{SCRATCH_{name}}}"
            startup.required[f"SCRATCH_{name}"] = value
        elif value and (secret or name in command.literal or (elsewhere and REPO not in value)):
            startup.required[name] = value
        else:
            startup.env[name] = _data_in_copy(value)
    search = command.env.get("PYTHONPATH", "").split(os.pathsep)
    roots = [f"{REPO}/{root}".removesuffix("/.") for root in start.import_roots]
    own = (entry for entry in search if entry and not _is_local_path(entry))
    startup.import_path = list(dict.fromkeys([*own, *roots]))
    return startup


def _as_portable_program(arguments: tuple[str, ...], python: str) -> list[str]:
    """Name a script of the virtual environment without saying where that is."""
    for index, word in enumerate(arguments):
        path = Path(word)
        if path.name == "__main__.py" and path.parent.name in _RUN_AS_MODULE:
            path = path.parent
        if path.is_absolute() and path.name in _RUN_AS_MODULE:
            return [*arguments[:index], "-m", _RUN_AS_MODULE[path.name], *arguments[index + 1 :]]
        if path.parent == Path(python).parent:
            return [*arguments[:index], f"{SCRIPTS}/{path.name}", *arguments[index + 1 :]]
    return list(arguments)


def _service_variables(snapshot: TreeSnapshot) -> dict[str, str]:
    """The part of the service's environment that configures it; the rest came from a shell."""
    command = snapshot.origin.command
    quoted, fields = _names_in_source(snapshot)
    allowed = dict(snapshot.origin.allowance.env)

    def configures(name: str, value: str) -> bool:
        if _OF_THE_MACHINE.fullmatch(name) or not re.fullmatch(r"[A-Za-z_]\w*", name):
            return False
        words = name.lower().split("_")
        endings = {"_".join(words[n:]) for n in range(len(words))}
        named = name in quoted or name in allowed or bool(_READ_BY_SERVERS.fullmatch(name))
        set_for_it = os.environ.get(name) != snapshot.service.env.get(name)
        named |= bool(URL.search(value)) and not name.startswith("SCRATCH_") and set_for_it
        aimed = PORT in value or REPO in value or name.endswith(("DATABASE_URL", "DATABASE_URI"))
        return named or name.lower() in fields or (set_for_it and (aimed or bool(endings & fields)))

    chosen = {name: value for name, value in command.env.items() if configures(name, value)}
    # The test copies `.env` too, where a path or a URL would lead back to the real data.
    with suppress(InputError):
        file = Path(command.cwd.replace(REPO, str(snapshot.tree)), ".env")
        text = StringIO(read_text(file, ".env file"))
        for name, value in dotenv_values(stream=text, interpolate=False).items():
            if value and ((aimed := snapshot.paths.portable(value)) != value or URL.search(value)):
                chosen.setdefault(name, command.env.get(name, aimed))
    return chosen


def _names_in_source(snapshot: TreeSnapshot) -> tuple[set[str], set[str]]:
    """The quoted words of files that read the environment, and the fields of settings classes."""
    quoted: set[str] = set()
    fields: set[str] = set()
    for name in snapshot.contents.code:
        if name.endswith(".py") and (snapshot.tree / name).is_file():
            text = (snapshot.tree / name).read_bytes().decode(errors="replace")
            if re.search(r"environ|getenv|decouple|Config\(|BaseSettings", text):
                quoted.update(re.findall(r"""["'](\w+)["']""", text))
            if "BaseSettings" in text:
                fields.update(re.findall(r"^\s+(\w+)\s*:", text.lower(), re.MULTILINE))
    return quoted, fields


def _is_local_path(text: str) -> bool:
    return bool(_PATH.search(text))


def _is_url(text: str) -> bool:
    """A test must not be aimed at the database or the queue that the live service uses."""
    return bool(re.search(r"://[^/{]", text)) and PORT not in text


def _data_in_copy(text: str) -> str:
    return re.sub(rf"/{re.escape(OUTSIDE)}/\w+-", "/", text)
