"""Running a test command: once as the user would, and after that in confined copies."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event

from autodebugger.replica import TreeSnapshot
from autodebugger.replica.instance import advice
from autodebugger.replica.sandbox import WARDEN, Process
from autodebugger.replica.start_command import REPO, StartCommand
from autodebugger.replica.test_reports import CommandRun, Session, read_run
from autodebugger.replica.tree_copy import NEVER_COPIED
from autodebugger.replica.tree_snapshot import PatchLike
from autodebugger.support import programs
from autodebugger.support.errors import InputError
from autodebugger.support.scratch import scratch_folder
from autodebugger.target.service import Service

MAX_XML_BYTES = 32 * 2**20
_PLUGINS = Path(__file__).with_name("plugins")
_REPORTER = "_autodebugger_report"
_NO_PORT = 65_536
_XML_ARGUMENT = re.compile(r"(.*=|)(.+\.xml)", re.I)


def as_service(argv: Sequence[str], repo: Path, cwd: Path) -> Service:
    """A command, described as a service is, so that a `TreeSnapshot` can be taken of it."""
    program = shutil.which(cwd / argv[0] if os.sep in argv[0] else argv[0])
    if program is None:
        raise InputError(
            f"There is no program {argv[0]!r} to run.",
            "Activate the project's environment, or give the program's path. "
            "For a line of shell, use: fix-tests -- sh -c '...'.",
        )
    program = os.path.abspath(program)
    pythons = (
        shutil.which(name, path=path)
        for path in (os.path.dirname(program), None)
        for name in ("python", "python3")
    )
    return Service(
        base_url="http://localhost",
        port=_NO_PORT,
        pid=0,
        workers=(),
        python=Path(next(filter(None, pythons), sys.executable)),
        argv=(program, *argv[1:]),
        cwd=cwd,
        repo=repo,
        started=time.time(),
        env=programs.environment(),
    )


def whole_command(blueprint: TreeSnapshot) -> StartCommand:
    """The user's command, aimed at a copy."""
    service, paths = blueprint.service, blueprint.paths
    program, *words = (paths.portable(paths.anchored(word, service.cwd)) for word in service.argv)
    return replace(blueprint.origin.command, python=program, arguments=tuple(words))


def pytest_command(blueprint: TreeSnapshot, session: Session) -> StartCommand:
    """The pytest that the user's command started, aimed at a copy."""
    env = {name: value for name, value in session.env.items() if "AUTODEBUGGER_TESTS" not in name}
    for name, joint, ours in (
        ("PYTHONPATH", os.pathsep, str(_PLUGINS)),
        ("PYTEST_PLUGINS", ",", _REPORTER),
    ):
        env[name] = joint.join(part for part in env.get(name, "").split(joint) if part != ours)
    service = replace(
        blueprint.service,
        python=Path(session.python),
        argv=(session.python, *session.arguments),
        cwd=Path(session.cwd),
        env=env,
    )
    return StartCommand.of(service, blueprint.origin.loan.env, blueprint.paths)


def with_plugins(env: Mapping[str, str], root: str, *more: str) -> dict[str, str]:
    """`env`, plus what loads our plugins into any pytest that is started with it."""
    return {
        **env,
        "PYTHONPATH": os.pathsep.join(filter(None, (env.get("PYTHONPATH"), str(_PLUGINS)))),
        "PYTEST_PLUGINS": ",".join(filter(None, (env.get("PYTEST_PLUGINS"), _REPORTER, *more))),
        "AUTODEBUGGER_TESTS_ROOT": root,
    }


def run_in_place(service: Service, timeout: float) -> CommandRun:
    """Run the command in the user's own repo, unconfined."""
    root = service.repo.resolve()
    env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", **service.env}
    with scratch_folder() as folder:
        notes, log, start = folder / "notes", folder / "output", time.time()
        with log.open("wb") as output:
            warden = programs.start(
                [*WARDEN, "run", "-1", "", *service.argv],
                cwd=service.cwd,
                env=_reporting(env, root, notes),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        process = Process(warden, log)
        try:
            status = process.wait(timeout)
        finally:
            process.stop()
        # After a long silence it is one test that hangs, and that is a failure like any other.
        if status is None and (not notes.exists() or notes.stat().st_mtime > start + timeout / 2):
            raise InputError(
                f"The command did not end in {timeout:g} s.",
                "Narrow it to the tests that fail, or give it more time with --budget.",
            )
        named = (service.cwd / m[2] for m in map(_XML_ARGUMENT.fullmatch, service.argv) if m)
        return _read(status, process, notes, root, _written([*named], root, start))


def run_in_copy(
    blueprint: TreeSnapshot, command: StartCommand, patch: PatchLike | None, abandoned: Event
) -> CommandRun:
    with blueprint.sandbox(patch) as sandbox:
        root, notes, start = sandbox.root, sandbox.folder / "tests", time.time()
        for name in blueprint.contents.environments:  # A Makefile may name `.venv/bin/pytest`.
            with suppress(OSError):
                (root / name).symlink_to(blueprint.origin.repo / name)
        words = [command.python, *(_report_inside(word) for word in command.arguments)]
        env = _options_inside(command).environment(root, sandbox.ports[0])
        argv = [*map(sandbox.fill, words)]
        with sandbox.run(argv, _reporting(env, root, notes), command.cwd) as process:
            status = process.finish(blueprint.settings.test_timeout, abandoned)
        run, seen = _read(status, process, notes, root, _written([], root, start)), sandbox.notes()
    return replace(
        run,
        loaded=seen.loaded,
        loaded_original=tuple(seen.loaded_original),
        refusal=advice(seen.refused, run.output),
    )


def _reporting(env: Mapping[str, str], root: Path, notes: Path) -> dict[str, str]:
    return with_plugins(env, str(root)) | {"AUTODEBUGGER_TESTS_REPORT": str(notes)}


def _options_inside(command: StartCommand) -> StartCommand:
    """pytest also takes its options from a variable."""
    given = command.env.get("PYTEST_ADDOPTS", "")
    inside = re.sub(r"\S+", lambda word: _report_inside(word[0]), given).replace(REPO, f"'{REPO}'")
    moved = {"PYTEST_ADDOPTS": inside} if REPO in inside and REPO not in given else {}
    return replace(command, env={**command.env, **moved})


def _report_inside(word: str) -> str:
    """A copy may not write a report to a path outside itself."""
    match = _XML_ARGUMENT.fullmatch(word)
    if match and os.path.isabs(match[2]) and re.search("junit|report|result|out", word, re.I):
        return f"{match[1]}{REPO}/{os.path.basename(match[2])}"
    return word


def _read(
    status: int | None, process: Process, notes: Path, root: Path, xml: Iterable[bytes]
) -> CommandRun:
    lines = notes.read_text(encoding="utf-8") if notes.exists() else ""
    here = f"{root}{os.sep}"
    reports = (data.replace(os.fsencode(here), b"") for data in xml)
    return read_run(status, process.output().replace(here, ""), lines, reports)


def _written(named: Sequence[Path], root: Path, since: float) -> Iterator[bytes]:
    """The XML files that the command wrote: any in the repo, and those that it names."""
    found = {path.resolve() for path in named}
    for folder, folders, names in os.walk(root):
        skipped = {*NEVER_COPIED, "node_modules", "site-packages"}
        folders[:] = [name for name in folders if name not in skipped]
        found.update(Path(folder, name) for name in names if name.lower().endswith(".xml"))
    for path in sorted(found):
        with suppress(OSError):
            # A file's clock may lag ours by a tick.
            if (status := path.stat()).st_mtime >= since - 0.02 and status.st_size <= MAX_XML_BYTES:
                yield path.read_bytes()
