"""Running the actions that the user has configured, each with a person's approval."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from autodebugger.incident.diagnostics.subprocesses import CommandOutput
from autodebugger.incident.remediations import Offer, RemedyStep, chosen_values, configured, offers
from autodebugger.incident.tools.approval import can_ask, is_approved, set_off, why_nobody
from autodebugger.incident.tools.symptom_checks import SymptomState, SymptomWatch, watch_for
from autodebugger.journal.facts import RootCause
from autodebugger.journal.hypothesis_state import HypothesisState
from autodebugger.journal.log import facts
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.settings.diagnostics import Remediation
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.tools.audit import need_audit
from autodebugger.tools.dispatch import Citing
from autodebugger.tools.registry import tool

PLUGIN = "Remediation"

Cause = Annotated[str, Field(description="What is wrong. By default, the run's confirmed cause.")]
Parameters = Annotated[
    dict[str, str] | None, Field(description="For each parameter, one of its choices.")
]
DryRun = Annotated[bool, Field(description="Only show and rehearse it. False runs it.")]
Outcome = Literal["dry_run", "resolved", "not_resolved", "no_symptom", "unchecked", "failed"]

_NO_CHECK = "Give it a `check` in the settings, or give the run a failing request."


class Available(BaseModel):
    remediations: list[Offer]
    recommended: str | None


class Remediated(Citing):
    name: str
    outcome: Outcome
    summary: str
    risk: str
    consequence: str
    command: str
    where: str
    check: str
    output: CommandOutput | None = None
    """Of the command; in a dry run, of its rehearsal."""
    before: SymptomState | None = None
    after: SymptomState | None = None


@tool(PLUGIN, default=False)
def get_available_remediations(session: DebugSession, cause: Cause = "") -> Available:
    """List the actions against an incident, each with its command, its risk and the choices of
    its parameters, and name the one that best suits the cause."""
    found = offers(session.run.settings, cause or _confirmed_cause(session.run)[0])
    best = next((offer.name for offer in found if offer.matches and not offer.lacks), None)
    return Available(remediations=found, recommended=best)


@tool(PLUGIN, default=False)
def execute_remediation(
    session: DebugSession, name: str, parameters: Parameters = None, dry_run: DryRun = True
) -> Remediated:
    """Run a configured action, once the user has approved its exact command, and then check
    whether the symptom has gone. It treats the symptom; the cause may remain."""
    run = session.run
    action = configured(name, run.settings)
    values = chosen_values(action, parameters or {})
    step = RemedyStep.of(action.command, values, action.host, run.settings, run.workspace.repo)
    watch = watch_for(session, action, values)
    planned = Remediated(
        name=name,
        outcome="dry_run",
        summary=f"Nothing was changed. {name} would run `{step.text}` {step.where}.",
        risk=str(action.risk),
        consequence=action.consequence,
        command=step.text,
        where=step.where,
        check=watch.text if watch else "",
    )
    if dry_run:
        return _rehearsed(run, action, values, planned)
    if watch is None:
        raise InputError(f"Nothing could show whether {name} helped, so it was not run.", _NO_CHECK)
    _need_a_yes(run, planned)
    if watch.repeatable and not action.check:
        # It was given to show a bug, not to be polled, and a GET can change data too.
        question = (
            f"Send {watch.text} before the action, and over and over for up to "
            f"{action.settle:g} s after it? Each may change data. If not, it goes once, afterwards."
        )
        watch = replace(watch, repeatable=run.approve("repeat", question))
    return _carried_out(run, action, step, watch, planned)


@tool(PLUGIN, default=False)
def execute_recommended_remediation(
    session: DebugSession, cause: Cause = "", parameters: Parameters = None, dry_run: DryRun = True
) -> Remediated:
    """As execute_remediation, for the configured action that best suits the cause."""
    text, cites = (cause, ()) if cause else _confirmed_cause(session.run)
    if not text:
        raise InputError("This run has no confirmed cause.", "Confirm one, or give `cause`.")
    if (name := get_available_remediations(session, text).recommended) is None:
        raise InputError(
            "No configured remediation suits this cause.",
            "get_available_remediations lists them; `helps_with` says what each is for.",
        )
    return execute_remediation(session, name, parameters, dry_run).model_copy(
        update={"cites": cites}
    )


def _confirmed_cause(run: Run) -> tuple[str, tuple[str, ...]]:
    """Its words, and its event."""
    standing = HypothesisState.of(run.journal.events).cause
    for event, cause in reversed(facts(run.journal.events, RootCause)):
        if cause == standing:
            return f"{cause.kind} {cause.summary}".strip(), (event.id,)
    return "", ()


def _rehearsed(
    run: Run, action: Remediation, values: dict[str, str], planned: Remediated
) -> Remediated:
    output, notes = None, []
    if action.rehearsal:
        step = RemedyStep.of(
            action.rehearsal, values, action.host, run.settings, run.workspace.repo
        )
        if is_approved(run, step.tool, f"{step.where}, to rehearse {planned.name}", step.text):
            output = step.run(run.settings.diagnostic_timeout)
            notes.append(f"Its rehearsal {output.ending}.")
        else:
            notes.append(f"Its rehearsal, `{step.text}`, was not approved.")
    if not planned.check:
        notes.append(f"It cannot run yet, since nothing would check the symptom. {_NO_CHECK}")
    summary = " ".join([planned.summary, *notes])
    return planned.model_copy(update={"output": output, "summary": summary})


def _need_a_yes(run: Run, planned: Remediated) -> None:
    """No flag and no setting stands in for the person."""
    state = HypothesisState.of(run.journal.events)
    if state.hypotheses and (state.reproduction is None or state.reproduction.status == "failed"):
        raise RefusedError(
            "In an investigation, no remediation comes before the cause is reproduced.",
            "Reproduce it, or give skip_reproduction the reason why that cannot be done.",
        )
    need_audit(run)
    if run.decide_on(
        f"The remediation {planned.name} would run this {planned.where}:\n\n"
        f"{set_off(planned.command)}\n\n"
        f"Risk: {f'{planned.risk}. {planned.consequence}'.strip()}\n"
        f"The symptom is checked with:\n\n{set_off(planned.check)}\n\nRun it?"
    ):
        return
    if can_ask(run):
        raise RefusedError(f"The user did not approve {planned.name}.", "Nothing was changed.")
    raise RefusedError(
        f"The remediation {planned.name} needs a person's approval, and {why_nobody(run)}.",
        f"Approve it at a terminal, or run `{planned.command}` {planned.where} yourself.",
    )


def _carried_out(
    run: Run, action: Remediation, step: RemedyStep, watch: SymptomWatch, planned: Remediated
) -> Remediated:
    before = watch.wait(0) if watch.repeatable else None
    run.say(f"Running `{step.text}` {step.where}.")
    output = step.run(action.timeout)
    worked = output.exit_status == 0
    run.say(f"Checking the symptom with {watch.text}.")
    after = watch.wait(action.settle if worked else 0)
    outcome: Outcome
    if not worked:
        outcome, words = "failed", f"{output.ending}. The symptom is {after.symptom}"
    elif after.symptom == "unknown":
        outcome, words = "unchecked", f"ran, but the symptom was not checked: {after.detail}"
    elif after.symptom == "present":
        outcome, words = "not_resolved", f"ran, and the symptom is there after it: {after.detail}"
    elif before and before.symptom == "absent":
        outcome, words = "no_symptom", "ran. The check showed no symptom before it, or after"
    else:
        outcome, words = "resolved", "ran, and the symptom has gone. Its cause may remain"
    summary = f"{planned.name} {words.rstrip('.')}."
    seen = {"output": output, "before": before, "after": after}
    return planned.model_copy(update={"outcome": outcome, "summary": summary, **seen})
