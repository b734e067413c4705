"""A sitting that a model leads: who that is, and its turns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from autodebugger.agents.choice import Model, choose_model
from autodebugger.jobs.front_end import Ending, FrontEnd
from autodebugger.jobs.lifecycle import JobSession
from autodebugger.jobs.options import Options
from autodebugger.journal.agent_names import ORCHESTRATOR, PLAYBOOK
from autodebugger.journal.events import Event
from autodebugger.journal.facts import ModelCall
from autodebugger.journal.facts.protocol import Seeded
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import latest
from autodebugger.session.debug_session import DebugSession
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError
from autodebugger.support.interrupts import Terminated
from autodebugger.tools import features

Play = Callable[[float], None]
"""Runs the playbook for so many seconds, to gather the evidence that a model starts from."""


class Leader(Protocol):
    """The orchestrator, or what a side feature puts in its place."""

    @property
    def has_begun(self) -> bool: ...

    @property
    def has_answered(self) -> bool: ...

    def lead(self, playbook: Play) -> None: ...

    def follow_up(self, text: str) -> None: ...

    def go_on(self) -> None: ...


class Driver:
    """How a model leads a run: as the orchestrator, unless a side feature overrides that."""

    name = ORCHESTRATOR

    def model(self, settings: Settings, choices: Options, events: Sequence[Event]) -> Model | None:
        return choose_model(settings, choices.model)

    def restore(
        self, settings: Settings, choices: Options, events: Sequence[Event]
    ) -> tuple[Settings, Options]:
        """What a resumed run goes on with, where the user has not said otherwise."""
        had = (latest(events, ModelCall) or start_of(events)).model
        return settings, replace(choices, model=choices.model or had)

    def leader(
        self, session: DebugSession, model: Model, choices: Options, budget: float
    ) -> Leader:
        """Import the agents only here, because Semantic Kernel takes seconds to load."""
        from autodebugger.agents.orchestrator import Orchestrator

        return Orchestrator(session, model, budget, speech(choices, model))


def speech(choices: Options, model: Model) -> Callable[[str], None]:
    return lambda text: choices.audience.speak(text, model.name)


def driver_for(choices: Options, own: Driver | None = None) -> Driver:
    """The panel can lead any job, in place of the job's `own` driver."""
    return features.load("panel", "job").DRIVER if choices.panel else own or Driver()


def leading_model(
    settings: Settings, choices: Options, events: Sequence[Event] = ()
) -> Model | None:
    if choices.pause and not choices.panel:
        raise InputError("--pause waits between the rounds of a panel.", "Add --panel.")
    return driver_for(choices).model(settings, choices, events)


class Conversation:
    """A model's turns in one sitting."""

    DRIVER = Driver()

    def __init__(self, session: DebugSession, model: Model, choices: Options) -> None:
        session.run.leader = self.leader(model, choices)
        self._session = session
        self._model = model
        self._choices = choices
        self._is_repeat = latest(session.run.journal.events, Seeded) is not None
        """A repeat of a calibration is silent, and what stops it is for the calibration to tell."""
        self._audience = FrontEnd() if self._is_repeat else choices.audience
        self._outage: Exception | None = None

    @classmethod
    def leader(cls, model: Model | None, choices: Options) -> str:
        return PLAYBOOK if model is None else driver_for(choices, cls.DRIVER).name

    def hold(self, work: Callable[[], None]) -> Ending:
        """Do the first turn and take follow-ups. With no fix, a model that failed is the end."""
        ending = JobSession(self._session, self._choices, self.follow_up).hold(work)
        if ending.failure or ending.result.outcome == "fixed":
            return ending
        return replace(ending, failure=self._outage)

    def lead(self, play: Play) -> None:
        with self._turn() as leader:
            leader.lead(play)

    def resume(self, play: Play | None, message: str | None) -> None:
        """With no `play`, a leader that is new to the run starts from what the journal holds."""
        with self._turn() as leader:
            if message:
                leader.follow_up(message)
            elif play and not leader.has_begun:
                leader.lead(play)
            elif not leader.has_answered:
                leader.go_on()

    def follow_up(self, text: str) -> None:
        with self._turn() as leader:
            leader.follow_up(text)

    @contextmanager
    def _turn(self) -> Iterator[Leader]:
        """A turn that fails or is stopped leaves the run, and what it has found, as they are."""
        from autodebugger.agents.agent import ModelError

        def end_speech(event: Event) -> None:
            self._audience.end_speech()

        session, choices = self._session, self._choices
        run = session.run
        run.journal.listeners.insert(0, end_speech)
        self._outage = None
        try:
            budget = choices.seconds(run.settings, with_model=True)
            heard = replace(
                choices, audience=self._audience, pause=choices.pause and not self._is_repeat
            )
            yield driver_for(choices, self.DRIVER).leader(session, self._model, heard, budget)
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
