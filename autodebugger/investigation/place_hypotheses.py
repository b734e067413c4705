"""The playbook's hypotheses: each says that the fault is at one statement."""

from collections.abc import Iterable
from contextlib import suppress

from autodebugger.investigation import confidence
from autodebugger.investigation.memory.recalling import recall
from autodebugger.investigation.protocol import beliefs
from autodebugger.journal.hypothesis_state import TrackedHypothesis
from autodebugger.localize.statements import Place
from autodebugger.session.debug_session import DebugSession
from autodebugger.support.errors import RefusedError
from autodebugger.support.plaintext import one_line
from autodebugger.tools.dispatch import Answer
from autodebugger.tools.recording import Recorded


def at_places(hypotheses: Iterable[TrackedHypothesis]) -> dict[Place, TrackedHypothesis]:
    return {Place(held.file, held.line): held for held in hypotheses if held.file}


def propose_first(session: DebugSession, recorded: Answer[Recorded]) -> None:
    """What is remembered of similar runs, and the best suspects. A resumed run has them already."""
    offers = [
        (memory.place, memory.statement, memory.probability, memory.event)
        for memory in recall(session.run, [recorded.event], session.localizer.localization())
        if memory.place
    ]
    for suspect, chance in zip(recorded.value.suspects, confidence.BY_RANK, strict=False):
        place = Place(suspect.file, suspect.line)
        statement = f"{_claim(session, place)}: {suspect.reasons[0]}."
        offers.append((place, statement, chance, recorded.event))
    for place, statement, chance, parent in offers:
        with suppress(RefusedError):  # An incident may have filled the board.
            if place not in at_places(beliefs.ledger(session.run).hypotheses.values()):
                beliefs.propose(
                    session,
                    statement,
                    chance,
                    [parent],
                    file=place.file,
                    line=place.line,
                    origin="evidence" if parent == recorded.event else "memory",
                )


def pointed_to(session: DebugSession, place: Place, result: str) -> TrackedHypothesis:
    """The hypothesis of a place that the tool result `result` points to."""
    book = beliefs.ledger(session.run)
    return at_places([*book.live, *book.in_state("confirmed")]).get(place) or beliefs.propose(
        session,
        f"{_claim(session, place)}.",
        confidence.BY_RANK[0],
        [result],
        file=place.file,
        line=place.line,
        shown=True,
    )


def _claim(session: DebugSession, place: Place) -> str:
    source = session.localizer.localization().code.line(place)
    return f"The fault is at {place}, `{one_line(source, 70)}`"
