"""A sitting that a model leads: who that is, and its turns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from autodebugger.agents.choice import Model, choose_model
from autodebugger.errors import InputError
from autodebugger.interrupts import Terminated
from autodebugger.jobs.audience import Audience
from autodebugger.jobs.choices import Choices
from autodebugger.jobs.sitting import Ending, Sitting
from autodebugger.journal.agent_names import ORCHESTRATOR, PANEL, PLAYBOOK
from autodebugger.journal.events import Event
from autodebugger.journal.facts.panel import PanelSeated
from autodebugger.journal.facts.protocol import Seeded
from autodebugger.journal.log import latest
from autodebugger.panel.roles import MODERATOR, choose_models
from autodebugger.settings import Settings
from autodebugger.tools.run import Run

if TYPE_CHECKING:
    from autodebugger.agents.orchestrator import Orchestrator
    from autodebugger.panel.chair import Panel

Play = Callable[[float], None]
"""Runs the playbook for so many seconds, to gather the evidence that a model starts from."""


def leading_model(
    settings: Settings, choices: Choices, events: Sequence[Event] = ()
) -> Model | None:
    """The orchestrator's model, or the moderator's. It refuses a panel that cannot sit."""
    if choices.pause and not choices.panel:
        raise InputError("--pause waits between the rounds of a panel.", "Add --panel.")
    if not choices.panel:
        return choose_model(settings, choices.model)
    return _members(settings, choices, events)[MODERATOR]


def _members(settings: Settings, choices: Choices, events: Sequence[Event]) -> dict[str, Model]:
    default = choose_model(settings, choices.model)
    if choices.model and default is None:
        raise InputError("--panel needs a model, and --model none allows none.", "Leave one out.")
    seated = None if choices.model else latest(events, PanelSeated)
    return choose_models(settings, default, seated.models if seated else None)


class Conversation:
    """It imports the agents at its first turn, because Semantic Kernel takes seconds to load."""

    AGENT = ORCHESTRATOR
    """Who leads, unless a panel does."""

    def __init__(self, run: Run, model: Model, choices: Choices) -> None:
        run.leader = self.leader(model, choices)
        self._run = run
        self._model = model
        self._choices = choices
        self._is_repeat = latest(run.journal.events, Seeded) is not None
        """A repeat of a calibration is silent, and what stops it is for the calibration to tell."""
        self._audience = Audience() if self._is_repeat else choices.audience
        self._outage: Exception | None = None

    @classmethod
    def leader(cls, model: Model | None, choices: Choices) -> str:
        return PLAYBOOK if model is None else PANEL if choices.panel else cls.AGENT

    def hold(self, work: Callable[[], None]) -> Ending:
        """Do the first turn and take follow-ups. With no fix, a model that failed is the end."""
        ending = Sitting(self._run, self._choices, self.follow_up).hold(work)
        if ending.failure or ending.result.outcome == "fixed":
            return ending
        return replace(ending, failure=self._outage)

    def lead(self, play: Play) -> None:
        with self._turn() as leader:
            leader.lead(play)

    def debate(self) -> None:
        """Let the panel take up a run that somebody else has led."""
        with self._turn() as leader:
            leader.go_on()

    def resume(self, play: Play, message: str | None) -> None:
        with self._turn() as leader:
            if message:
                leader.follow_up(message)
            elif not leader.has_begun:
                leader.lead(play)
            elif not leader.has_answered:
                leader.go_on()

    def follow_up(self, text: str) -> None:
        with self._turn() as leader:
            leader.follow_up(text)

    @contextmanager
    def _turn(self) -> Iterator["Orchestrator | Panel"]:
        """A turn that fails or is stopped leaves the run, and what it has found, as they are."""
        from autodebugger.agents.agent import ModelError

        def end_speech(event: Event) -> None:
            self._audience.end_speech()

        run, choices = self._run, self._choices
        run.journal.listeners.insert(0, end_speech)
        self._outage = None
        try:
            budget = choices.seconds(run.settings, with_model=True)
            yield self._panel(budget) if choices.panel else self._agent(budget)
        except ModelError as error:
            if self._is_repeat:
                raise
            self._outage = error
            run.say(str(error), warning=True)
        except KeyboardInterrupt as stop:
            if self._is_repeat or isinstance(stop, Terminated) or not choices.takes_follow_ups:
                raise
            run.say("The turn was stopped. The run is kept.")
        finally:
            self._audience.end_speech()
            run.journal.listeners.remove(end_speech)

    def _speak(self, text: str) -> None:
        self._audience.speak(text, self._model.name)

    def _agent(self, budget: float) -> "Orchestrator":
        from autodebugger.agents.leaders import leader_for

        return leader_for(self._run, self._model, budget, self._speak)

    def _panel(self, budget: float) -> "Panel":
        from autodebugger.panel.chair import Panel

        run, audience = self._run, self._audience
        models = _members(run.settings, self._choices, run.journal.events)

        def speak(text: str, role: str) -> None:
            audience.speak(text, f"{role} ({models[role].name})")

        pauses = self._choices.pause and not self._is_repeat
        return Panel(run, models, budget, speak, audience.ask_between_rounds if pauses else None)
