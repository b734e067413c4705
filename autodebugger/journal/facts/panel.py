"""A panel's debate. What its members say and do is in the usual messages and tool calls."""

from typing import Literal

from pydantic import BaseModel

from autodebugger.journal.facts import Fact

StepName = Literal["propose", "challenge", "answer", "moderate", "repair"]
Choice = Literal["continue", "close", "need_evidence", "give_up"]


class PanelStarted(Fact, frozen=True):
    """The panel begins a session."""

    TYPE = "panel_seated"
    models: dict[str, str]
    """By role."""
    language: Literal["en", "es"]
    kind: str
    """Of problem, which chooses the prompts."""


class RoundBegan(Fact, frozen=True):
    TYPE = "panel_round"
    round: int


class StepTaken(Fact, frozen=True):
    """One member's step is over. Its words are the last message among the parents."""

    TYPE = "panel_step"
    round: int
    step: StepName
    role: str
    skipped: str = ""
    """Why the step was settled already; empty when it was taken."""


class Objection(BaseModel, frozen=True):
    hypothesis: str
    """Its id."""
    text: str


class Review(Fact, frozen=True):
    """The skeptic's word on the hypotheses. With no objections, there is nothing to answer."""

    TYPE = "panel_review"
    round: int
    objections: tuple[Objection, ...]


class Ruling(Fact, frozen=True):
    """The moderator's decision. One that code has refused is a failed call, and no ruling."""

    TYPE = "panel_ruling"
    round: int
    decision: Choice
    reason: str
    wanted: str = ""
    """The next round's test, or the evidence that the user is asked for."""


class PanelEnded(Fact, frozen=True):
    """A session ends, other than by a limit, a failure or an interruption."""

    TYPE = "panel_rose"
    why: Literal["closed", "gave_up", "out_of_rounds"]


class CacheHit(Fact, frozen=True):
    """A call was not made again: its answer is that of the same call earlier in the round."""

    TYPE = "cache_hit"
    tool: str
