"""Chooses among the patches that pass, by how they treat neighbouring requests."""

from collections.abc import Sequence
from dataclasses import dataclass

from autodebugger.evidence.experiments import runnable
from autodebugger.evidence.lab import Lab
from autodebugger.evidence.ranking import Clue
from autodebugger.evidence.study import Study
from autodebugger.evidence.survey import Survey
from autodebugger.repair.search import Survivor
from autodebugger.service.exchange import Request, Response
from autodebugger.service.trials import Trial

MAX_CONTENDERS = 30
_CLOSE_RIVAL = 0.6
"""A patch with this share of the best one's merit is a rival, if it answers anything otherwise."""
_CONVINCING = 0.15


@dataclass(frozen=True)
class Contender:
    survivor: Survivor
    answers: list[Response]
    """To the neighbours."""
    merit: float


@dataclass(frozen=True)
class Dispute:
    """One request that tells the best patch from its rivals."""

    request: Request
    index: int
    answers: list[Response]
    """The different answers, the best patch's first."""


def contenders(
    lab: Lab, study: Study, survivors: Sequence[Survivor], survey: Survey
) -> list[Contender]:
    """Best first. A patch that makes a neighbour crash or hang is left out."""
    neighbours, before = survey.requests, survey.answers
    likeliest = sorted(survivors, key=lambda survivor: -survivor.promise)[:MAX_CONTENDERS]
    seconds = 1 + lab.seconds + 4 * sum(answer.ms for answer in before) / 1000
    trials = [
        Trial(
            (*lab.scenario.setup, *neighbours),
            [runnable(edit) for edit in survivor.candidate.edits],
            seconds,
            fresh=lab.can_import and study.observed.ran_at_import(survivor.candidate.place),
        )
        for survivor in likeliest
    ]
    found = []
    for survivor, outcome in zip(likeliest, lab.run_all(trials), strict=True):
        answers = outcome.answers[len(lab.scenario.setup) :]
        if not any(
            now.crashed and not was.crashed for was, now in zip(before, answers, strict=True)
        ):
            found.append(
                Contender(
                    survivor, answers, survivor.promise * _conduct(lab.answer, before, answers)
                )
            )
    return sorted(found, key=lambda contender: -contender.merit)


def _conduct(symptom: Response, before: Sequence[Response], after: Sequence[Response]) -> float:
    """Up to 1, for mending the neighbours that fail alike and leaving the others as they are."""
    pairs = list(zip(before, after, strict=True))
    sound = [not now.same_as(was) for was, now in pairs if not was.crashed]
    changed = sum(sound) / max(1, len(sound))
    if not symptom.crashed:
        return 1.0 - 0.5 * changed
    alike = [not now.crashed for was, now in pairs if was.crashed and was.text == symptom.text]
    mended = sum(alike) / len(alike) if alike else 1.0
    return (0.3 + 0.7 * mended) * (0.5 - 0.4 * changed if changed else 1.0)


def dispute(ranked: Sequence[Contender], survey: Survey) -> Dispute | None:
    """The shortest request on which the close rivals split most, if there is one."""
    close = [each for each in ranked if each.merit >= _CLOSE_RIVAL * ranked[0].merit]
    disputes = []
    for index, request in enumerate(survey.requests):
        answers: list[Response] = []
        for answer in (each.answers[index] for each in close):
            if not answer.crashed and not any(answer.same_as(other) for other in answers):
                answers.append(answer)
        if len(answers) > 1:
            disputes.append(Dispute(request, index, answers))
    return min(
        disputes,
        key=lambda d: (-len(d.answers), len(d.request.path + str(d.request.body))),
        default=None,
    )


def patch_clues(ranked: Sequence[Contender]) -> list[Clue]:
    return [
        Clue(
            each.survivor.candidate.place,
            "patch",
            each.merit / ranked[0].merit,
            "a patch here passes",
        )
        for each in ranked
    ]


def thin_evidence(contender: Contender) -> str:
    """Why a patch with no rival may still fit this one request only; empty if it is convincing."""
    if contender.merit >= _CONVINCING:
        return ""
    return "The edit is an unusual one, or far from the symptom, so it may fit only these requests."
