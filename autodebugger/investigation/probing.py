"""Probes as tests: does a fresh replica get to a suspect, with the values of the recording?"""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress

from autodebugger.investigation.protocol import testing
from autodebugger.journal.facts.protocol import Check, PlannedTest, Prediction
from autodebugger.journal.hypothesis_state import Examination, TrackedHypothesis
from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Place
from autodebugger.session.debug_session import DebugSession
from autodebugger.support import deadline
from autodebugger.support.errors import AutoDebuggerError, InputError
from autodebugger.tools.dispatch import Answer, call
from autodebugger.tools.probes import Probe, remove_probe, set_probe
from autodebugger.tools.requests import send_request

_WAIT_SECONDS = 1.0
_SHARE = 0.15
"""Of the time that is left, the most that a replica may be expected to take to start."""
_WEIGHT = 1.5
"""Being there shows little: so is every sound line of the request."""
_SCALARS = ("int", "float", "bool", "str")


def probe(
    session: DebugSession, hypotheses: Mapping[Place, TrackedHypothesis], parent: str
) -> None:
    """Test them with one request to a replica, if there is time. A failure ends no run."""
    if session.localizer.pool().start_seconds > _SHARE * deadline.left():
        return
    study = session.localizer.localization()
    probes: dict[Place, Answer[Probe]] = {}
    try:
        for place, held in hypotheses.items():
            with suppress(InputError):  # A probe cannot stand there.
                if place in study.observed.statements and study.function_at(place) != "<module>":
                    probes[place] = call(
                        session, set_probe, held.event, target=str(place), hit_limit=5, on="replica"
                    )
        plans = [
            testing.plan(session, _test(session, place, hypotheses[place], each), [each.event])
            for place, each in probes.items()
        ]
        _read(session, [plan for plan in plans if not plan.ran], parent)
    except AutoDebuggerError as error:
        session.run.say(f"The probes saw nothing: {error}", warning=True)
    finally:
        for each in probes.values():
            with suppress(AutoDebuggerError):
                call(session, remove_probe, each.event, probe_id=each.value.id)


def _read(session: DebugSession, plans: Sequence[Examination], parent: str) -> None:
    if plans:
        sent = call(session, send_request, parent, to="replica")
        for plan in plans:
            testing.carry_out(session, plan, [sent.event])


def _test(
    session: DebugSession, place: Place, held: TrackedHypothesis, standing: Answer[Probe]
) -> PlannedTest:
    missing = Check(path="snapshots", op="missing")
    return PlannedTest(
        question=f"Does a probe on a replica see {place} as recorded?",
        tool="get_snapshots",
        arguments={"probe_ids": [standing.value.id], "timeout": _WAIT_SECONDS, "limit": 1},
        predictions=[
            Prediction(hypothesis=held.id, if_true=_sign(session, place), if_false=missing)
        ],
        weight=_WEIGHT,
        decisive=False,  # A cache may keep a later request from a line that the first ran.
    )


def _sign(session: DebugSession, place: Place) -> Check:
    """What a snapshot will hold of a variable that the line reads."""
    study = session.localizer.localization()
    flow, bound, events = study.flow, _bound_before(study, place), study.events_at(place)[:200]
    sites = ((flow.recording.site_of(event), flow.shown(event)) for event in events)
    values = {site.name: v for site, v in sites if site.kind == "name" and site.name in bound}
    if not values:
        return Check(path="snapshots.0.id", op="exists")
    name = min(values, key=lambda n: (values[n].type not in (*_SCALARS, "NoneType"), n == "self"))
    value, path = values[name], f"snapshots.0.captures.lines.*.*.{name}"
    runs = sum(seen.hits for seen in study.observed.at[place] if seen.site.kind == "line")
    if value.type not in _SCALARS or value.plain == "":
        return Check(path=f"{path}.type", op="exists")
    is_secret = session.run.redactor.data({name: value.plain}) != {name: value.plain}
    if runs == 1 and isinstance(value.plain, int | str) and len(value.text) < 40 and not is_secret:
        return Check(path=f"{path}.value", op="equals", value=value.plain)
    return Check(path=f"{path}.value", op="exists")


def _bound_before(study: Localization, place: Place) -> set[str]:
    statement = study.code.statement(place)
    if statement is None or statement.function is None:
        return set()
    names = set()
    for node in ast.walk(statement.function.node):
        if isinstance(node, ast.arg) and node.lineno < place.line:
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names |= {node.id} if node.lineno < place.line else set()
    return names
