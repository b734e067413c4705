"""The live service: finding it, loading the runtime into it, and the one way to send to it."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from autodebugger.journal.agent_names import PLAYBOOK, USER
from autodebugger.journal.facts import LiveRequest, Sending
from autodebugger.journal.facts.protocol import Seeded
from autodebugger.journal.log import facts, latest
from autodebugger.problem.credentials import learn_secrets
from autodebugger.problem.exchange import Request, Response
from autodebugger.session.replicas import keep_data, keep_live_answer
from autodebugger.session.run import Run, acting, per_run
from autodebugger.support import deadline
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from autodebugger.target import client
from autodebugger.target.attach import Visit, run_command, without_runtime
from autodebugger.target.discovery import find_service
from autodebugger.target.process_tree import is_running
from autodebugger.target.runtimes import loaded_code
from autodebugger.target.service import Service

_SHOWN_CHARACTERS = 300
_LEAST_WAIT = 1.0
"""With fewer seconds left, the one sending is kept for a resumed run."""
_COPYING_SHARE = 0.5
_WAITING_SHARE = 0.8
"""Of the time that is left. The rest is for reading what was recorded."""


@dataclass
class _Live:
    """What this run knows of the live service, and has done to it."""

    sent_before: frozenset[str]
    """The requests of an earlier sitting, as the journal names them."""
    sent: dict[Request, Response | None] = field(default_factory=dict)
    """With the latest answer to each."""
    repeatable: set[Request] = field(default_factory=set)
    """Those that the user has said may be sent again."""
    service: Service | None = None
    may_attach: bool = False
    checked_age: bool = False
    lock: threading.RLock = field(default_factory=threading.RLock)


@per_run
def _live(run: Run) -> Iterator[_Live]:
    events = run.journal.events
    # The journals of release 0.1 hold only the answers.
    sent = [fact.request for _, fact in facts(events, Sending)]
    yield _Live(frozenset([*sent, *(fact.request for _, fact in facts(events, LiveRequest))]))


@per_run
def _visit(run: Run) -> Iterator[Visit]:
    with Visit.begin(run.workspace) as visit:
        yield visit


def live_service(run: Run) -> Service:
    """The service at `run.url`. It is looked up again once one of its processes has gone."""
    if not run.url:
        raise InputError("This run has no service yet.", "Call set_problem with its URL first.")
    live = _live(run)
    with live.lock:
        known = live.service
        if not known or not all(map(is_running, (known.pid, *known.workers))):
            known = live.service = find_service(run.url, run.workspace.repo)
            run.redactor.learn(known.env)
        return known


def need_runtime(run: Run) -> Service:
    """The service, with the runtime in every worker. The last run to close detaches."""
    live, visit = _live(run), _visit(run)
    with live.lock:
        live.service = None  # Workers may have been added since.
        service = live_service(run)
        if missing := without_runtime(service, run.workspace):
            pids = ", ".join(map(str, missing))
            live.may_attach = live.may_attach or run.approve(
                "attach",
                f"Attach to the service on port {service.port} (pid {pids})? "
                "It keeps running, and nothing is installed.",
            )
            if not live.may_attach:
                raise UnreachableError(
                    f"The service on port {service.port} has no runtime, and attaching was not "
                    "allowed.",
                    f"Pass --yes to attach, or start the service with: {run_command(service)}",
                )
            if attached := visit.attach(service, run.settings):
                methods = " and ".join(sorted({each.method for each in attached}))
                run.say(f"Attached to pid {pids} by {methods}.")
        if not live.checked_age:
            live.checked_age = True
            _check_loaded_code(run, service)
        return service


def send_live(
    run: Run,
    request: Request,
    extra_headers: Iterable[tuple[str, str]] = (),
    *,
    may_hang: bool = False,
) -> Response:
    """Send a request that the user gave or approves. `extra_headers` are ours, such as a marker.

    Any request may change data, whatever its method. So our own code sends each only once, but
    inside `repeating`, and a model or an outside agent needs approval to send one again.
    """
    service, live = live_service(run), _live(run)
    learn_secrets(run.redactor, request)
    with live.lock:
        _ask_to_send(run, live, request)
        with suppress(deadline.OutOfTime), deadline.within(deadline.left() * _COPYING_SHARE):
            keep_data(run)
        if deadline.left() < _LEAST_WAIT:
            raise deadline.OutOfTime
        run.record(Sending(request=str(request)))
        live.sent[request] = None
    timeout = min(run.settings.request_timeout, deadline.left() * _WAITING_SHARE)
    marked = replace(request, headers=(*request.headers, *extra_headers))
    with deadline.lifted():
        response = live.sent[request] = client.send(service.base_url, marked, round(timeout, 2))
    run.redactor.learn({k: v.partition(";")[0] for k, v in response.headers if k == "set-cookie"})
    if client.was_refused(response):
        raise UnreachableError(
            f"The service at {service.base_url} does not take connections: {response.text}.",
            "Check that it is still running, and that the URL's scheme is right.",
        )
    run.record(LiveRequest(request=str(request), status=response.status, ms=round(response.ms, 1)))
    keep_live_answer(run, request, response)
    if client.timed_out(response) and not may_hang:
        raise hang_error(run, request, response)
    return response


@contextmanager
def repeating(run: Run, request: Request) -> Iterator[None]:
    """For a step whose whole point, as the user knows, is to send `request` again."""
    live = _live(run)
    added = {request} - live.repeatable
    live.repeatable |= added
    try:
        yield
    finally:
        live.repeatable -= added


def is_unsent(run: Run, request: Request) -> bool:
    """Whether the request's one sending is still to be had. A calibration's repeat has none."""
    live = _live(run)
    sent = request in live.sent or run.redactor.text(str(request)) in live.sent_before
    return not sent and not latest(run.journal.events, Seeded)


def live_answer(run: Run, request: Request) -> Response | None:
    """What the service last answered to it in this sitting."""
    return _live(run).sent.get(request)


def hang_error(run: Run, request: Request, response: Response, where: str = "") -> Exception:
    timeout, named = run.settings.request_timeout, run.redactor.text(str(request))
    if response.ms < 990 * timeout:  # The deadline came first, so it may be no hang.
        run.say(f"{named} had no whole answer after {response.ms / 1000:.1f} s{where}.")
        return deadline.OutOfTime()
    return UnreachableError(
        f"{named} got no whole answer within {timeout:g} s{where}.",
        "If it is only slow, raise AD_REQUEST_TIMEOUT. To debug the time itself, pass --expect-ms. "
        "If it hangs, a worker may still be busy with it: restart the service.",
    )


def _ask_to_send(run: Run, live: _Live, request: Request) -> None:
    if latest(run.journal.events, Seeded):
        raise RefusedError("A repeat sends nothing to the live service.", "Use the replica.")
    if request in live.repeatable:
        return
    sender = (acting.get() or (PLAYBOOK,))[0]
    repeated = not is_unsent(run, request)
    if repeated and sender == PLAYBOOK:
        raise RefusedError(
            f"The live service has had {request} already.", "--repeat sends it more often."
        )
    given = run.scenario.for_the_live_service if run.scenario else ()
    if request not in given and (request not in live.sent or request.may_change_data):
        ask_about_new(run, request)
    elif repeated and (request.may_change_data or sender != USER):
        question = f"Send {spelled_out(request)} to the live service again? It may change data."
        if not run.approve("repeat", question):
            raise RefusedError(
                f"{request} may change data, and sending it again was not approved.",
                "Send it to the replica, which takes probes too, or allow it: --yes, or for "
                "`mcp` and `tool`, --allow repeat.",
            )


def ask_about_new(run: Run, request: Request) -> None:
    """Raise unless the user lets the live service have a request that they did not give."""
    learn_secrets(run.redactor, request)
    if not run.approve("new_request", f"Send {spelled_out(request)} to the live service?"):
        raise RefusedError(
            f"{request} is not one of the user's requests, and sending it to the live service "
            "was not approved.",
            "Send it to the replica instead.",
        )


def spelled_out(request: Request) -> str:
    """A request as a person must see it to approve it: with its headers and body."""
    details = [f"{name}: {value}" for name, value in request.headers]
    if body := request.body.decode(errors="replace"):
        more = len(body) - _SHOWN_CHARACTERS
        details.append(f"body {body[:_SHOWN_CHARACTERS]!r}" + f" and {more} more" * (more > 0))
    return f"{request} ({', '.join(details)})" if details else str(request)


def _check_loaded_code(run: Run, service: Service) -> None:
    loaded = loaded_code(run.workspace, service.workers)
    if not loaded:
        run.say(
            f"The service has loaded no code from {run.workspace.repo}; it runs in {service.cwd}. "
            "Name its repo with --repo, or install its package with `pip install -e`.",
            warning=True,
        )
    if stale := sorted(path for path, file in loaded.items() if file.stale):
        names = ", ".join(stale[:5]) + f" and {len(stale) - 5} more" * (len(stale) > 5)
        run.say(
            f"The service is older than its files: {names} changed after it loaded them. "
            "Restart it to debug the code that is on disk.",
            warning=True,
        )
