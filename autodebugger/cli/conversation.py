"""A model's turns at the terminal: its words as they stream, and the outcome that code gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import StringIO
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from autodebugger.agents.choice import Model, choose_model
from autodebugger.agents.panel.roles import MODERATOR, PANEL, choose_models
from autodebugger.cli import asking
from autodebugger.cli.choices import Choices
from autodebugger.cli.findings import show_findings
from autodebugger.cli.interrupts import Terminated
from autodebugger.cli.options import Format
from autodebugger.cli.output import terminal
from autodebugger.cli.panel import pause
from autodebugger.cli.progress import watching
from autodebugger.cli.sitting import Sitting
from autodebugger.errors import InputError, UnreachableError
from autodebugger.investigation.problem import Problem
from autodebugger.journal.events import Event
from autodebugger.journal.facts.panel import PanelSeated
from autodebugger.journal.facts.protocol import Seeded
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import latest
from autodebugger.plaintext import one_line, plain
from autodebugger.settings import Settings
from autodebugger.tools.run import Run

if TYPE_CHECKING:
    from autodebugger.agents.orchestrator import Orchestrator
    from autodebugger.agents.panel.chair import Panel

LEADER = "Orchestrator"
DEFAULT_BUDGET = 600.0


def leading_model(
    settings: Settings, choices: Choices, events: Sequence[Event] = ()
) -> Model | None:
    """The orchestrator's model, or the moderator's. It refuses a panel that cannot sit."""
    if choices.pause and not choices.panel:
        raise InputError("--pause waits between the rounds of a panel.", "Add --panel.")
    if not choices.panel:
        return choose_model(settings, choices.model)
    return _members(settings, choices, events)[MODERATOR]


def leader_of(choices: Choices) -> str:
    """Who leads a run that has a model."""
    return PANEL if choices.panel else LEADER


def _members(settings: Settings, choices: Choices, events: Sequence[Event]) -> dict[str, Model]:
    default = choose_model(settings, choices.model)
    if choices.model and default is None:
        raise InputError("--panel needs a model, and --model none allows none.", "Leave one out.")
    seated = None if choices.model else latest(events, PanelSeated)
    return choose_models(settings, default, seated.models if seated else None)


class Conversation:
    """One sitting with a run that a model leads."""

    def __init__(self, run: Run, model: Model, choices: Choices) -> None:
        run.leader = leader_of(choices)
        self._run = run
        self._model = model
        self._choices = choices
        self._is_repeat = latest(run.journal.events, Seeded) is not None
        """A repeat of a calibration is silent, and what stops it is for the calibration to tell."""
        aloud = terminal(stderr=choices.format is Format.JSON)
        self._speech = _Speech(Console(file=StringIO()) if self._is_repeat else aloud, model)
        self._unreachable = False

    def hold(self, work: Callable[[], None]) -> int:
        """Do the first turn, take follow-ups, and return the exit status."""
        status = Sitting(self._run, self._choices, self._converse).hold(work)
        return UnreachableError.exit_status if status == 1 and self._unreachable else status

    def investigate(self, problem: Problem) -> None:
        from autodebugger.investigation.playbook import investigate

        with self._turn() as leader:
            leader.investigate(problem, investigate)

    def debate(self) -> None:
        """Let the panel take up a run that somebody else has led."""
        with self._turn() as leader:
            leader.go_on()

    def resume(self, problem: Callable[[], Problem], message: str | None) -> None:
        from autodebugger.investigation.playbook import investigate

        with self._turn() as leader:
            if message:
                leader.follow_up(message)
            elif not leader.has_begun:
                leader.investigate(problem(), investigate)
            elif not leader.has_answered:
                leader.go_on()

    def follow_up(self, text: str) -> None:
        with self._turn() as leader:
            leader.follow_up(text)

    def _converse(self, text: str) -> None:
        """A follow-up at the prompt. Whatever the model says, the last line is the journal's."""
        run, console = self._run, terminal()
        before = Findings.of(run.journal.events)
        with watching(terminal(stderr=True), run.journal):
            self.follow_up(text)
        found = Findings.of(run.journal.events)
        if found.verdict != before.verdict:
            show_findings(console, found, run)
            console.print()
        standing = [f"Outcome: {found.outcome.replace('_', ' ')}"]
        if commit := found.commit:
            standing.append(f"commit {commit.commit[:7]} on {commit.branch}")
        line = one_line(" · ".join([*standing, str(found.spending)]))
        console.print(Text(line, "dim"), soft_wrap=True)

    @contextmanager
    def _turn(self) -> Iterator["Orchestrator | Panel"]:
        """A turn that fails or is stopped leaves the run, and what it has found, as they are."""
        from autodebugger.agents.agent import ModelError

        run = self._run
        run.journal.listeners.insert(0, self._speech.end)
        self._unreachable = False
        try:
            yield self._leader(self._choices.budget or run.settings.budget or DEFAULT_BUDGET)
        except ModelError as error:
            if self._is_repeat:
                raise
            self._unreachable = True
            run.say(str(error), warning=True)
        except KeyboardInterrupt as stop:
            if (
                self._is_repeat
                or isinstance(stop, Terminated)
                or not self._choices.takes_follow_ups
            ):
                raise
            run.say("The turn was stopped. The run is kept.")
        finally:
            self._speech.end()
            run.journal.listeners.remove(self._speech.end)

    def _leader(self, budget: float) -> "Orchestrator | Panel":
        from autodebugger.agents.orchestrator import Orchestrator
        from autodebugger.agents.panel.chair import Panel

        run, choices = self._run, self._choices
        if not choices.panel:
            return Orchestrator(run, self._model, budget, self._speech.write)
        models = _members(run.settings, choices, run.journal.events)

        def write(text: str, role: str) -> None:
            self._speech.write(text, f"{role} ({models[role].name})")

        return Panel(
            run, models, budget, write, pause if choices.pause and not self._is_repeat else None
        )


class _Speech:
    """Writes a reply piece by piece, with the spinner held still until the next event."""

    def __init__(self, console: Console, model: Model) -> None:
        self._console = console
        self._speaker = model.name
        self._pause: ExitStack | None = None
        self._held = ""

    def write(self, text: str, speaker: str = "") -> None:
        # Space at either end of a reply is dropped, so it is held until more text follows.
        text = self._held + plain(text.replace("\r", ""))
        shown = text.rstrip()
        self._held = text[len(shown) :]
        if not shown:
            return
        with suppress(OSError):
            if self._pause is None:
                self._pause, shown = ExitStack(), shown.lstrip()
                for still in asking.pauses:
                    self._pause.enter_context(still())
                self._console.print(Text(f"\n{one_line(speaker or self._speaker)}", "bold magenta"))
                shown = f"  {shown}"
            # Indented, so that a model cannot write a line that passes for one of ours.
            self._console.file.write(shown.replace("\n", "\n  "))
            self._console.file.flush()

    def end(self, event: Event | None = None) -> None:
        held, self._pause, self._held = self._pause, None, ""
        if held:
            with held, suppress(OSError):
                self._console.print("\n")
