"""Read-only looks at hosts, clusters, databases, addresses and history."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from autodebugger.incident.diagnostics import kubectl, ssh
from autodebugger.incident.diagnostics.allowlist import check_remote_links, reading_command
from autodebugger.incident.diagnostics.databases import (
    QueryPlan,
    Value,
    choose_database,
    values_for,
)
from autodebugger.incident.diagnostics.git_log import RecentChanges, recent_changes
from autodebugger.incident.diagnostics.http_get import Fetched, fetch
from autodebugger.incident.diagnostics.subprocesses import CommandOutput, find_program, run_program
from autodebugger.incident.times import utc
from autodebugger.incident.tools.approval import need_approval
from autodebugger.incident.tools.common import window
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import UnreachableError
from autodebugger.tools.registry import tool

PLUGIN = "Diagnostics"

_CONCISE_CHARACTERS = 2000
ResponseFormat = Literal["concise", "detailed"]
"""These results have no handle: what the concise form leaves out needs another call."""
Command = Annotated[
    str, Field(description="One program and its arguments: no pipe, wildcard or relative path.")
]


@tool(PLUGIN, default=False)
def run_local_command(session: DebugSession, command: Command) -> CommandOutput:
    """Run a command that only reads on this machine, such as df, free, ps, ss, journalctl,
    systemctl status, or tail and grep on logs. It waits for the user's approval."""
    run = session.run
    argv = reading_command(command, run.settings, local=True)
    find_program(argv[0])
    need_approval(run, "run_local_command", "on this machine", shlex.join(argv))
    return run_program(argv, run.settings.diagnostic_timeout, folder=Path(Path.cwd().anchor))


@tool(PLUGIN, default=False)
def run_ssh_command(
    session: DebugSession,
    host: Annotated[str, Field(description="One of the configured SSH hosts.")],
    command: Command,
) -> CommandOutput:
    """Run a command that only reads on another host, such as df, free, ps, ss, journalctl,
    systemctl status, or tail and grep on logs. It waits for the user's approval."""
    run = session.run
    words = reading_command(command, run.settings, local=False)
    argv = ssh.ssh_command(host, words, run.settings)
    ssh.check_host(host, run.settings)
    find_program(argv[0])
    need_approval(run, "run_ssh_command", f"on {host}, over SSH", shlex.join(words))

    def on_host(argv: Sequence[str]) -> CommandOutput:
        output = run_program(argv, run.settings.diagnostic_timeout)
        ssh.check_reached(host, output)
        _need_a_word(f"The SSH host {host}", run, output)
        return output

    def resolve(paths: Sequence[str]) -> list[str]:
        found = on_host(ssh.ssh_command(host, ["realpath", *paths], run.settings))
        # Status 1 is for a path that is not there, and so cannot be read either.
        if found.exit_status not in (0, 1) or found.truncated:
            raise UnreachableError(
                f"Cannot tell where links lead on {host}: realpath {found.ending}.",
                "Install realpath there, or name the whole command in allowed_commands.",
            )
        return [line for line in found.stdout.split("\n") if line.startswith("/")]

    check_remote_links(words, run.settings, resolve)
    return on_host(argv).model_copy(update={"command": shlex.join(words)})


@tool(PLUGIN, default=False)
def run_kubectl(
    session: DebugSession,
    command: Annotated[str, Field(description="Such as: get pods -n shop -o wide")],
) -> CommandOutput:
    """Read from Kubernetes with get, describe, logs, events, top, or rollout status and history.
    Secrets cannot be read. It waits for the user's approval."""
    run = session.run
    reading = kubectl.reading_kubectl(command, run.settings)
    argv = kubectl.cluster_command(reading.words, run.settings)
    cluster = kubectl.cluster_name(argv)
    need_approval(run, "run_kubectl", f"on {cluster}", shlex.join(argv))
    output = run_program(argv, run.settings.diagnostic_timeout)
    kubectl.check_reached(argv, output)
    _need_a_word(f"T{cluster[1:]}", run, output)
    return kubectl.without_secrets(output, reading.output, run.redactor)


@tool(PLUGIN, default=False)
def run_db_explain(
    session: DebugSession,
    query: Annotated[
        str, Field(description="One SELECT or WITH. It may keep placeholders: ?, $1, %s, :name.")
    ],
    database: Annotated[str, Field(description="Its configured name, if there are several.")] = "",
    parameters: Annotated[
        list[Value] | dict[str, Value] | None,
        Field(description="Values for the placeholders. Without them the plan is the generic one."),
    ] = None,
    response_format: ResponseFormat = "concise",
) -> QueryPlan:
    """Get the plan of a query from PostgreSQL or SQLite, without running it: which tables are
    read in full, which by an index, and what indexes they have. It waits for approval."""
    from autodebugger.incident.diagnostics.query_guard import reading_query

    run = session.run
    for url in run.settings.databases.values():
        run.redactor.learn({"url": url})
    chosen = choose_database(database, run.settings.databases, run.workspace.repo)
    checked = reading_query(query, chosen.engine)
    values = values_for(checked.parameters, parameters)
    if chosen.engine == "sqlite":
        from autodebugger.incident.diagnostics.sqlite_plans import explain

        shown = f"EXPLAIN QUERY PLAN {checked.text}"
    else:
        from autodebugger.incident.diagnostics.postgres_plans import explain

        shown = f"EXPLAIN {checked.text}"
    shown += f"\n-- with {values!r}" if values else ""
    need_approval(run, "run_db_explain", f"on the database {chosen.name}, read-only", shown)
    plan = explain(chosen, checked, values, run.settings.diagnostic_timeout)
    if response_format == "concise" and len(plan.text) > _CONCISE_CHARACTERS:
        return plan.model_copy(update={"text": f"{plan.text[:_CONCISE_CHARACTERS]}…"})
    return plan


@tool(PLUGIN, default=False)
def git_recent_changes(
    session: DebugSession,
    since: Annotated[str, Field(description="A time, or an age such as 2h.")] = "",
    until: str = "",
    paths: Annotated[tuple[str, ...], Field(description="Only changes to these.")] = (),
    limit: Annotated[int, Field(ge=1, le=200)] = 20,
    response_format: ResponseFormat = "concise",
) -> RecentChanges:
    """List the latest commits of the current branch, with their times, tags and files. The
    detailed form has their diffs."""
    span = window(session.run, since, until)
    start, end = (utc(time) if math.isfinite(time) else None for time in (span.since, span.until))
    return recent_changes(
        session.run.workspace.repo, start, end, paths, limit, diffs=response_format == "detailed"
    )


@tool(PLUGIN, default=False)
def http_get(
    session: DebugSession,
    url: Annotated[str, Field(description="On one of the configured hosts.")],
    timeout: Annotated[float | None, Field(gt=0, description="In seconds.")] = None,
    response_format: ResponseFormat = "concise",
) -> Fetched:
    """GET a URL, such as a health page or a dependency's address, and time it. A timeout or a
    refused connection is a result too, named in `failure`."""
    fetched = get_url(session.run, url, session.run.settings.http_hosts, timeout)
    if response_format == "detailed":
        return fetched
    kept = ("content-type", "location", "retry-after", "www-authenticate")
    return fetched.model_copy(
        update={
            "headers": {name: value for name, value in fetched.headers.items() if name in kept},
            "body": fetched.body[:_CONCISE_CHARACTERS],
            "truncated": len(fetched.body) > _CONCISE_CHARACTERS,
        }
    )


def get_url(run: Run, url: str, hosts: tuple[str, ...], timeout: float | None = None) -> Fetched:
    for headers in run.settings.http_headers.values():
        run.redactor.learn(headers)
    longest = run.settings.diagnostic_timeout
    return fetch(url, hosts, run.settings, min(timeout or longest, longest))


def _need_a_word(source: str, run: Run, output: CommandOutput) -> None:
    if output.timed_out and not output.stdout:
        raise UnreachableError(
            f"{source} gave no answer within {run.settings.diagnostic_timeout:g} s.",
            "If it is only slow, raise AD_DIAGNOSTIC_TIMEOUT.",
        )
