"""A failing request goes to the probes, the patch search and the verifier."""

import re
import shlex
from collections.abc import Sequence

from autodebugger.incident.logs.records import ErrorLogs, LogPatterns
from autodebugger.incident.tools.timeline import whole
from autodebugger.investigation.playbook import investigate
from autodebugger.journal.facts import ProblemSet
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.findings import start_of
from autodebugger.problem.address import encode_path
from autodebugger.problem.exchange import Request, Scenario
from autodebugger.problem.statement import Problem, problem_from_data
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import AutoDebuggerError
from autodebugger.target.discovery import find_service
from autodebugger.tools.dispatch import dispatch

_LISTENS = re.compile(
    r"(?:running|listening|serving|started|starting)\b.{0,40}?"
    r"(?:127\.0\.0\.1|localhost|0\.0\.0\.0):(\d{2,5})",
    re.IGNORECASE,
)


def hand_over(
    session: DebugSession,
    opened: IncidentOpened,
    given: Problem | None,
    logs: str | None,
    symptoms: Sequence[str],
    seconds: float,
    parent: str,
) -> bool:
    """Returns whether there was a request to go on with. `logs` is the result with the patterns."""
    run = session.run
    live = True
    try:
        if problem := given or _stored(opened):
            find_service(problem.url, run.workspace.repo)
        elif found := logs and _from_the_logs(session, opened, logs):
            problem, parent = found
            request = f"{problem.scenario.repro}"
            live = run.approve("new_request", f"Send {request}, from the logs, to {problem.url}?")
        else:
            return False
        where = "" if live else ", on a replica only"
        run.say(f"Going on with the failing request {problem.scenario.repro}{where}.")
        session.url, session.scenario = problem.url, problem.scenario
        objective, stored = start_of(run.journal.events).objective, problem.stored(run.redactor)
        run.record(ProblemSet(url=problem.url, objective=objective, problem=stored), [parent])
        investigate(session, problem, seconds, live=live, symptoms=tuple(symptoms))
    except AutoDebuggerError as error:
        run.say(f"The failing request could not be followed. {error}", warning=True)
        return False
    return True


def _stored(opened: IncidentOpened) -> Problem | None:
    return problem_from_data(opened.problem, opened.service) if opened.problem else None


def _from_the_logs(
    session: DebugSession, opened: IncidentOpened, logs: str
) -> tuple[Problem, str] | None:
    """The most frequent GET that was answered with a 5xx. A log does not hold a request's body."""
    run = session.run
    patterns = whole(run, logs, LogPatterns).patterns
    if not any(each.example.request and each.level == "error" for each in patterns):
        return None
    window = {"since": opened.since, "until": opened.until}
    answer = dispatch(session, "get_error_logs", window, parents=[logs])
    failing = whole(run, answer.event, ErrorLogs).failing_requests
    paths = [each.example.path for each in failing if each.example.method == "GET"]
    if not paths or not paths[0].startswith("/"):
        return None
    path = encode_path(paths[0])
    if not (url := opened.service or _own_service(run, [p.example.message for p in patterns])):
        command = f"autodebugger debug {shlex.quote(f'http://HOST:PORT{path}')}"
        run.say(f"GET {path} fails. Where the service runs, `{command}` looks for a fix.")
        return None
    find_service(url, run.workspace.repo)
    return Problem(url, Scenario(Request("GET", path))), answer.event


def _own_service(run: Run, messages: Sequence[str]) -> str:
    """Where the log says that it listens, if this project's service is there."""
    for port in (found[1] for found in map(_LISTENS.search, messages) if found):
        url = f"http://127.0.0.1:{port}"
        try:
            if find_service(url).repo == run.workspace.repo:
                return url
        except AutoDebuggerError:
            continue
    return ""
