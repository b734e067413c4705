"""A model's idea of the right answer, which counts for `fixed` only once the user confirms it."""

from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.investigation.protocol.patching import verify_patch
from autodebugger.journal.facts import ProblemSet, Verdict
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import facts
from autodebugger.problem.problem_file import store_scenario
from autodebugger.problem.request_builder import parse_json
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import acting
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import dispatch
from autodebugger.tools.registry import registered, tool

LONGEST = 4000
"""The user reads the whole answer before confirming it."""


class Proposal(BaseModel):
    confirmed: bool
    meaning: str


@tool("Replica", default=False)
def propose_answer(
    session: DebugSession,
    status: Annotated[int, Field(ge=100, le=599)] = 200,
    json_text: Annotated[
        str | None, Field(max_length=LONGEST, description="The whole right body, as JSON text.")
    ] = None,
    text: Annotated[
        str | None,
        Field(min_length=1, max_length=LONGEST, description="Or a text that the right body holds."),
    ] = None,
) -> Proposal:
    """Propose the right answer to the failing request, when the user gave none. Patches are then
    judged against it, and can be `fixed` only if the user, who is asked, confirms it."""
    run = session.run
    scenario = session.need_scenario()
    known = scenario.expect
    if known.names_the_answer:
        raise InputError("The user has given the right answer, and it stands.")
    if not known.proposed and known.status not in (None, status):
        raise InputError(f"The user expects status {known.status}.", "Propose an answer with it.")
    if json_text is None and text is None:
        raise InputError("A status alone is not an answer.", "Give json_text or text too.")
    if json_text is not None:
        parse_json(json_text, "json_text")

    parts = [f"status {status}"]
    parts += [f"the body {' '.join(json_text.split())}"] if json_text else []
    parts += [f"a body that holds {text!r}"] if text else []
    confirmed = run.approve(
        "answer",
        f"The model proposes that {scenario.repro} should answer with {' and '.join(parts)}. "
        "Is that right?",
    )
    expect = replace(known, status=status, json=json_text, text=text, proposed=not confirmed)
    session.scenario = replace(scenario, expect=expect)
    if not confirmed:
        return Proposal(
            confirmed=False,
            meaning="The user did not confirm it. A patch that gives it is `proposed` at best.",
        )
    started = start_of(run.journal.events)
    stored = {**(started.problem or {}), **store_scenario(session.scenario, run.redactor)}
    run.record(ProblemSet(url=session.url or "", problem=stored))
    # A patch that passed without the answer may now be fixed, or be plainly wrong.
    outcomes = {verdict.patch: verdict.outcome for _, verdict in facts(run.journal.events, Verdict)}
    agent, *call = acting.get() or (run.leader,)
    again = []
    for patch in (patch for patch, outcome in outcomes.items() if outcome != "rejected"):
        trial = dispatch(
            session, registered(verify_patch), {"patch": patch}, agent=agent, parents=call
        )
        again.append(f"Patch {patch} is now {trial.output['outcome']}.")
    return Proposal(confirmed=True, meaning=" ".join(["The user confirmed it.", *again]))
