"""The loop of any agent: ask the model, make its calls in order, until it answers in words."""

import random
import re
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import count

from autodebugger.agents.connection import Connection
from autodebugger.agents.context import AgentHistory, Context, estimate
from autodebugger.agents.limits import TurnBudget, price
from autodebugger.agents.plugins import Toolbox
from autodebugger.agents.prompts import prompt
from autodebugger.agents.providers import ollama
from autodebugger.agents.providers.errors import ModelError, Setback
from autodebugger.agents.replies import NAME, Reply, Tokens
from autodebugger.agents.rounds import Round
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Asked, Brief, Message, ModelCall, Progress
from autodebugger.journal.log import facts
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.settings.models import Model
from autodebugger.support.controls import Control
from autodebugger.support.errors import AutoDebuggerError
from autodebugger.tools.registry import Tool

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 30.0
RATE_LIMIT_FACTOR = 10
"""Rates are counted by the minute, so these waits have to add up to one."""
IDLE_STEPS_WARNED = 3
IDLE_STEPS_STOPPED = 6
"""Steps in a row that do nothing which this turn has not done before."""

_NOTES = {"too_long": "cut-off", "malformed": "malformed"}
_UNFINISHED = re.compile(r"(?:(?=\S*\d)\S++ (?:[A-Z]{4} )?)*+\S*+\Z")


class Looping(AutoDebuggerError):
    """One agent was stopped. The agent that called it may go on."""


def connect(run: Run, model: Model) -> Connection:
    """A connection for the run's agents. From now on, the run hides the model's key."""
    run.redactor.learn({"password": model.key})
    return Connection(model, run.settings.reply_tokens)


@dataclass(frozen=True)
class ModelAgent:
    """A name, instructions, tools and a model. Its memory is the journal."""

    name: str
    instructions: str
    tools: Iterable[Tool]
    connection: Connection
    before_request: Callable[[], None] = lambda: None
    """May journal briefs, which the request then holds."""
    offered: Callable[[Tool], bool] = lambda _: True
    """Whether the next request describes a tool. One that it leaves out can still be called."""


class Assignment:
    """An agent at work on one task, the `Brief` event `task`, over any number of turns."""

    def __init__(
        self,
        session: DebugSession,
        agent: ModelAgent,
        task: str,
        on_text: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._session = session
        self._name = agent.name
        self._connection = agent.connection
        self._on_text = on_text
        self._before_request, self._is_offered = agent.before_request, agent.offered
        self._toolbox = Toolbox(session, agent.name, agent.tools)
        instructions = f"{agent.instructions}\n\n{prompt('stand-ins')}"
        self._agent = agent.connection.agent(agent.name, instructions, self._toolbox.kernel)
        self._instruction_tokens = estimate(instructions) + 100
        self._history = AgentHistory(session, agent.name, task, session.run.settings.context_tokens)
        self._density = 1.0
        self._last_size: ollama.Size = (0, 0)

    def turn(self, allowance: TurnBudget) -> Event:
        """Work until the model answers, and return its `Message`."""
        done: set[tuple[str, str]] = set()
        idle = 0
        while True:
            event, reply, round_ = self._ask(allowance)
            said, note = None, _NOTES.get(reply.ending)
            with closing(round_):
                if reply.text.strip():
                    text = self._session.outsider.meant(reply.text)
                    said = self._record(Message(role="assistant", text=text), event.id)
                if reply.ending == "done":
                    self._toolbox.make(round_, reply.calls, event.id, allowance)
                else:
                    for call in reply.calls:
                        self._toolbox.refuse(call, event.id, prompt(note or "cut-off"))
            if reply.ending == "refused":
                raise ModelError(f"{self._connection.model} declined to answer.", "Try another.")
            if said and not reply.calls and reply.ending == "done":
                return said

            calls = {(call.name, "".join(call.arguments.split())) for call in reply.calls}
            idle = idle + 1 if calls <= done else 0
            done |= calls
            if idle == IDLE_STEPS_STOPPED:
                raise Looping(f"{self._name} was stopped: it did nothing new for {idle} steps.")
            if not reply.calls:
                self._tell(note or "silent", event.id)
            elif idle == IDLE_STEPS_WARNED:
                self._tell("looping", event.id)

    def _ask(self, allowance: TurnBudget) -> tuple[Event, Reply, Round]:
        """Get one whole reply, trying again where that can help."""
        self._before_request()
        run, model = self._session.run, self._connection.model
        costs = (c.cost for _, c in facts(run.journal.events, ModelCall) if c.model == str(model))
        note = Progress(text=f"{model} has no known price, so {Control.MAX_COST} cannot stop it.")
        if None in costs and note not in (said for _, said in facts(run.journal.events, Progress)):
            run.record(note)
        offered = self._toolbox.offer(self._is_offered)
        overhead, failures = self._instruction_tokens + sum(offered.values()), 0
        for attempt in count():
            context = self._history.context(overhead, self._density)
            event, reply, outcome = self._request(context, offered, allowance)
            if isinstance(outcome, Round):
                return event, reply, outcome
            problem, next_step = outcome.problem, outcome.next_step
            remedy, wait = outcome.remedy, outcome.retry_after
            # Waiting out an overload costs nothing but time, so only time limits it.
            is_free = remedy in ("outlast", "slow_down") and not outcome.billed
            allowance.steps -= is_free
            failures += not is_free
            if remedy == "none" or failures == ATTEMPTS:
                break
            if remedy == "shorten":
                self._history.limit = context.tokens * 2 // 3
                if self._history.limit < overhead * 3 // 2:
                    break
                continue
            first = FIRST_WAIT_SECONDS * (RATE_LIMIT_FACTOR if remedy == "slow_down" else 1)
            if wait is None or attempt >= ATTEMPTS:
                ours = min(first * 2 ** min(attempt, 16), LONGEST_WAIT_SECONDS)
                wait = max(wait or 0.0, ours * random.uniform(1, 1.25))
            if wait >= allowance.seconds_left:
                problem += f" The time limit leaves no room to wait {wait:.1f} s."
                break
            self._record(Progress(text=f"{problem} Trying again in {wait:.1f} s."), event.id)
            time.sleep(wait)
        raise ModelError(problem, next_step)

    def _request(
        self, context: Context, offered: Collection[str], allowance: TurnBudget
    ) -> tuple[Event, Reply, Round | Setback]:
        seconds = allowance.take_step(self._session.run.journal.events, context.tokens)
        reply, start = Reply(), time.monotonic()
        outcome: Round | Setback = Setback("The request was stopped.", "", billed=True)
        pending = ""

        def show(text: str, *, is_last: bool = False) -> None:
            """The user reads real values, so words that may be half a stand-in wait."""
            nonlocal pending
            pending += text
            waiting = _UNFINISHED.search(pending, max(len(pending) - 100, 0))
            end = waiting.start() if waiting and not is_last else len(pending)
            if end:
                self._on_text(self._session.outsider.meant(pending[:end]))
            pending = pending[end:]

        try:
            ask = self._connection.ask
            outcome = ask(self._agent, context.messages, offered, reply, show, seconds)
            show("", is_last=True)
            if isinstance(outcome, Round) and (cut := self._dropped(context, reply)):
                outcome.close()
                outcome = cut
        except TimeoutError:
            raise allowance.out_of_time() from None
        finally:
            failure = outcome if isinstance(outcome, Setback) else None
            event = self._account(context, reply, failure, time.monotonic() - start)
        return event, reply, outcome

    def _dropped(self, context: Context, reply: Reply) -> Setback | None:
        is_ollama = reply.is_from_ollama or self._connection.model.provider == "ollama"
        if not (is_ollama and reply.usage and reply.usage.input):
            return None
        before, self._last_size = self._last_size, (reply.usage.input, context.tokens)
        has_grown = 0 < before[1] < context.tokens and context.messages[-1].role == "tool"
        return ollama.dropped(self._last_size, before if has_grown else None)

    def _account(
        self, context: Context, reply: Reply, failure: Setback | None, seconds: float
    ) -> Event:
        """Journal a request, and keep what the next one needs of it."""
        usage = reply.usage
        if usage and usage.input:
            self._density = max(self._density, min(usage.input / context.tokens, 2.0))
        elif failure and not failure.billed:
            usage = Tokens(0, 0)
        else:
            written = reply.text + "".join(call.arguments for call in reply.calls)
            usage = Tokens(context.tokens, estimate(written))
        # A provider refuses a history that holds a bad name, even one of its own making.
        asked = (
            Asked(id=call.id, name=call.name if NAME.fullmatch(call.name) else "unknown")
            for call in reply.calls
        )
        model, cost = self._connection.model, 0.0 if usage == Tokens(0, 0) else None
        for name in (self._connection.served, model.name):
            cost = price(model, name, usage) if cost is None else cost
        fact = ModelCall(
            model=str(model),
            calls=() if failure else tuple(asked),
            error=failure.problem if failure else "",
            input=usage.input,
            output=usage.output,
            estimated=usage is not reply.usage and usage.input > 0,
            cost=cost,
            ms=round(seconds * 1000, 1),
        )
        event = self._record(fact, *context.parents)
        self._history.natives[event.id] = reply.native
        return event

    def _tell(self, name: str, parent: str) -> None:
        self._record(Brief(to=self._name, text=prompt(name)), parent)

    def _record(self, fact: Brief | Message | ModelCall | Progress, *parents: str) -> Event:
        return self._session.run.journal.record(fact, self._name, parents)
