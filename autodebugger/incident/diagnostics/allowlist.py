"""The guard of local and SSH commands: the programs, options and files that only read."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal

from autodebugger.incident.diagnostics.grammar import AllowedOptions, parse, split_command
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, RefusedError

_NUMBER = r"\d{1,9}"
_TEXT = r".+"
_NAME = r"\w[\w.@:,-]*"
_PATH = r"/.*"
# Not `environ`, which holds a process's secrets.
_COLUMN = (
    r"(?:pid|ppid|pgid|tid|user|uid|stat|state|ni|pri|psr|nlwp|wchan|rss|vsz|sz|%cpu|%mem|pcpu|pmem"
    r"|time|etime|etimes|start|lstart|comm|cmd|args|command)"
)
_LINES = AllowedOptions("-q -v", {"-n --lines -c --bytes": rf"\+?{_NUMBER}"})
_SAMPLES = r"[1-9]\d?"
READABLE = (
    "/var/log",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/os-release",
    *(f"/proc/{name}" for name in ("meminfo", "cpuinfo", "loadavg", "stat", "vmstat", "uptime")),
    *(f"/proc/{name}" for name in ("diskstats", "pressure", "sys/fs/file-nr", "net/sockstat")),
    *(f"/proc/*/{name}" for name in ("status", "limits", "io", "smaps_rollup")),
)
"""Files and folders. A `*` is one name."""
_PLAIN_WORD = re.compile(r"\w[\w.@:-]*")


@dataclass(frozen=True)
class Program:
    options: AllowedOptions = field(default_factory=AllowedOptions)
    operands: str = ""
    """The pattern of each word that is not an option. Empty when it takes none."""
    verbs: tuple[str, ...] = ()
    """Where there are any, the operands begin with one of them."""
    most: int = 50
    """How many operands may follow."""
    reads: Literal["", "files", "pattern and files"] = ""
    """Whether it prints what files hold, so that they must be readable paths."""
    respelled: dict[str, str] = field(default_factory=dict)


PROGRAMS = {
    "uptime": Program(AllowedOptions("-p -s")),
    "uname": Program(AllowedOptions("-a -s -n -r -v -m -o")),
    "hostname": Program(AllowedOptions("-f -s -i -I")),
    "date": Program(AllowedOptions("-u -R --utc"), r"\+.*", most=1),
    "id": Program(AllowedOptions("-u -g -n"), _NAME, most=1),
    "whoami": Program(),
    "nproc": Program(AllowedOptions("--all")),
    "free": Program(AllowedOptions("-h -b -k -m -g -t -w")),
    "vmstat": Program(AllowedOptions("-a -s -d -w -t", {"-S": "k|K|m|M"}), _SAMPLES, most=2),
    "iostat": Program(AllowedOptions("-x -d -c -h -k -m -t -z"), _SAMPLES, most=2),
    "df": Program(AllowedOptions("-h -H -i -k -m -l -P -T -a"), _PATH),
    "du": Program(AllowedOptions("-h -s -k -m -x -c -a", {"-d --max-depth": _NUMBER}), _PATH),
    "ls": Program(AllowedOptions("-l -a -A -h -t -r -S -d -i -n -1 -R --full-time"), _PATH),
    "stat": Program(AllowedOptions("-f -L"), _PATH),
    "cat": Program(AllowedOptions("-n"), reads="files"),
    "head": Program(_LINES, reads="files"),
    "tail": Program(_LINES, reads="files"),
    "wc": Program(AllowedOptions("-l -c -w"), reads="files"),
    "grep": Program(
        AllowedOptions("-i -v -c -l -n -h -H -o -w -E -F -r -I -s", {"-m -A -B -C": _NUMBER}),
        reads="pattern and files",
    ),
    "ps": Program(
        AllowedOptions(
            "-e -A -f -F -l -L -H -w --forest --no-headers",
            {
                "-p --pid --ppid": r"[\d,]+",
                # Not `-u`: for an unknown user, ps would read the name as BSD's options.
                "--user": _NAME,
                "-o": rf"{_COLUMN}=?(?:,{_COLUMN}=?)*",
                "--sort": rf"[+-]?{_COLUMN}(?:,[+-]?{_COLUMN})*",
            },
        ),
        "[auxfw]+",
        most=1,
        # When ps cannot read its options it tries them as BSD's, where `e` prints environments.
        respelled={"-e": "-A"},
    ),
    "top": Program(
        AllowedOptions("-b -c -H", {"-n": _SAMPLES, "-p": r"[\d,]+", "-o": r"%?[A-Z]+"})
    ),
    "pgrep": Program(AllowedOptions("-a -c -f -l -n -o -x", {"-u -P": _NAME}), _TEXT, most=1),
    "lsof": Program(AllowedOptions("-n -P -a -i -t", {"-p -u -c": _NAME}), r"/.*|:\d+"),
    "ss": Program(AllowedOptions("-t -u -x -l -a -n -p -s -i -m -o -e -4 -6 -H"), r"[\w.:=/-]+"),
    "netstat": Program(AllowedOptions("-t -u -l -a -n -p -s -r -i")),
    "ip": Program(
        AllowedOptions("-s -4 -6 -j"),
        _NAME,
        tuple(
            f"{thing}{verb}"
            for thing in ("addr", "address", "link", "route", "neigh")
            for verb in (" show", "")
        ),
        most=0,
    ),
    "getent": Program(operands=_NAME, verbs=("hosts", "ahosts")),
    "dmesg": Program(AllowedOptions("-T -k -x --ctime", {"-l --level": _NAME})),
    "journalctl": Program(
        AllowedOptions(
            "-k -b -r -x -q --no-pager --utc --user --disk-usage --list-boots",
            {
                "-u --unit -t --identifier -p --priority -o --output": _NAME,
                "-n --lines": _NUMBER,
                "-S --since -U --until -g --grep": _TEXT,
            },
        )
    ),
    "systemctl": Program(
        AllowedOptions(
            "-a -l --all --full --failed --no-pager --no-legend --user",
            {"-t --type --state": _NAME, "-n --lines": _NUMBER},
        ),
        _NAME,
        ("status", "is-active", "is-failed", "is-enabled", "list-units", "list-timers"),
    ),
    "docker": Program(
        AllowedOptions(
            "-a --all --no-stream --no-trunc --timestamps",
            {"--tail": _NUMBER, "--since --until --filter": _TEXT},
        ),
        _NAME,
        ("ps", "logs", "stats", "top", "images"),
        most=1,
    ),
}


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
                hint = "Paths must be absolute." if program.operands.startswith("/") else ""
                raise RefusedError(f"{operand!r} is not an allowed argument of {name}.", hint)
    options = [program.respelled.get(word, word) for word in parsed.option_words]
    # ip takes its options before the verb, and docker after it.
    middle = [*verb, *options] if name == "docker" else [*options, *verb]
    return [name, *middle, *operands]


def check_remote_links(
    words: Sequence[str], settings: Settings, resolve: Callable[[Sequence[str]], list[str]]
) -> None:
    """For what `reading_command` gave. `resolve` follows links on the host that will run it."""
    name, *rest = words
    if any(_fits(words, allowed) for allowed in settings.allowed_commands):
        return
    if not (program := PROGRAMS[name]).reads:
        return
    files = parse(name, rest, program.options).operands[program.reads == "pattern and files" :]
    places = [*READABLE, *settings.readable_paths]
    outside = [real for real in resolve(files) if not any(_is_in(real, p) for p in places)]
    if outside:  # A place may be a link itself.
        places = resolve([place for place in places if place.startswith("/")])
    for real in outside:
        if not any(_is_in(real, place) for place in places):
            raise RefusedError(
                f"A link leads to {real}, which is not among the files that may be read.",
                "The setting readable_paths adds more.",
            )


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
    """Links on another host are left to `check_remote_links`, which needs the approval."""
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
