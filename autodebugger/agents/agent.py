"""The loop of any agent: ask the model, make its calls in order, until it answers in words."""

import random
import re
import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count

from autodebugger.agents.choice import Model
from autodebugger.agents.connection import Connection
from autodebugger.agents.context import AgentHistory, Context, estimate
from autodebugger.agents.limits import LimitReached, TurnBudget, price
from autodebugger.agents.plugins import Toolbox
from autodebugger.agents.prompts import prompt
from autodebugger.agents.providers.errors import Setback
from autodebugger.agents.replies import NAME, Reply, Tokens
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Asked, Brief, Message, ModelCall, Progress
from autodebugger.journal.log import facts
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import AutoDebuggerError, UnreachableError
from autodebugger.tools.registry import Tool

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 0.5
RATE_LIMIT_FACTOR = 8
"""Rates are counted by the minute, so these waits have to add up to one."""
IDLE_STEPS_WARNED = 3
IDLE_STEPS_STOPPED = 6
"""Steps in a row that do nothing which this turn has not done before."""

_UNFINISHED = re.compile(r"(?:(?=\S*\d)\S++ (?:[A-Z]{4} )?)*+\S*+\Z")


class ModelError(UnreachableError):
    """The model cannot be used just now."""


class Looping(AutoDebuggerError):
    """One agent was stopped. The agent that called it may go on."""


def connect(run: Run, model: Model) -> Connection:
    """A connection for the run's agents. From now on, the run hides the model's key."""
    run.redactor.learn({"password": model.key})
    unpriced = Progress(text=f"{model} has no known price, so --max-cost cannot stop it.")
    told = (said for _, said in facts(run.journal.events, Progress))
    if price(model, Tokens(1, 1)) is None and unpriced not in told:
        run.record(unpriced)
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
        self._before_request = agent.before_request
        self._toolbox = Toolbox(session, agent.name, agent.tools)
        instructions = f"{agent.instructions}\n\n{prompt('stand-ins')}"
        self._agent = agent.connection.agent(agent.name, instructions, self._toolbox.plugins)
        self._overhead = estimate(instructions) + self._toolbox.tokens + 100
        self._history = AgentHistory(session, agent.name, task, session.run.settings.context_tokens)
        self._density = 1.0

    def turn(self, allowance: TurnBudget) -> Event:
        """Work until the model answers, and return its `Message`."""
        done: set[tuple[str, str]] = set()
        idle = 0
        while True:
            event, reply = self._ask(allowance)
            said = None
            if reply.text.strip():
                text = self._session.outsider.meant(reply.text)
                said = self._record(Message(role="assistant", text=text), event.id)
            self._make_calls(reply, event.id, allowance)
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
                self._tell("cut-off" if reply.ending == "too_long" else "silent", event.id)
            elif idle == IDLE_STEPS_WARNED:
                self._tell("looping", event.id)

    def _make_calls(self, reply: Reply, event: str, allowance: TurnBudget) -> None:
        for n, call in enumerate(reply.calls):
            if reply.ending != "done":
                self._toolbox.refuse(call, event, prompt("cut-off"))
                continue
            if n and allowance.seconds_left <= 0:
                raise allowance.out_of_time()
            try:
                with allowance.as_deadline():
                    self._toolbox.call(call, event)
            except (LimitReached, ModelError):
                raise
            except Exception:
                continue  # The dispatcher has journalled it, which is how the model learns of it.

    def _ask(self, allowance: TurnBudget) -> tuple[Event, Reply]:
        """Get one whole reply, trying again where that can help."""
        self._before_request()
        for attempt in count(1):
            context = self._history.context(self._overhead, self._density)
            event, reply, failure = self._request(context, allowance)
            if failure is None:
                return event, reply
            problem = failure.problem
            if failure.remedy == "none" or attempt == ATTEMPTS:
                break
            if failure.remedy == "shorten":
                self._history.limit = context.tokens * 2 // 3
                if self._history.limit < self._overhead * 3 // 2:
                    break
                continue
            wait = failure.retry_after
            if wait is None:
                wait = FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(1, 1.25)
                wait *= RATE_LIMIT_FACTOR if failure.remedy == "slow_down" else 1
            if wait >= allowance.seconds_left:
                problem += f" The time limit leaves no room to wait {wait:.1f} s."
                break
            self._record(Progress(text=f"{problem} Trying again in {wait:.1f} s."), event.id)
            time.sleep(wait)
        raise ModelError(problem, failure.next_step if failure else "")

    def _request(
        self, context: Context, allowance: TurnBudget
    ) -> tuple[Event, Reply, Setback | None]:
        seconds = allowance.take_step(self._session.run.journal.events, context.tokens)
        reply, start = Reply(), time.monotonic()
        failure: Setback | None = Setback("The request was stopped.", "", billed=True)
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
            failure = self._connection.ask(self._agent, context.entries, reply, show, seconds)
            show("", is_last=True)
        except TimeoutError:
            raise allowance.out_of_time() from None
        finally:
            event = self._account(context, reply, failure, time.monotonic() - start)
        return event, reply, failure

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
        whole = reply.ending == "done" and all(call.well_formed for call in reply.calls)
        asked: dict[str, Asked] = {}
        used = {
            call.id
            for _, made in facts(self._session.run.journal.events, ModelCall)
            for call in made.calls
        }
        for call in reply.calls:
            # A provider refuses a history that holds a bad name or id, even one of its own making.
            if not NAME.fullmatch(call.id) or call.id in asked or call.id in used:
                call.id, whole = f"call_{secrets.token_hex(8)}", False
            name = call.name if NAME.fullmatch(call.name) else "unknown"
            asked[call.id] = Asked(id=call.id, name=name)
        model = self._connection.model
        fact = ModelCall(
            model=str(model),
            calls=() if failure else tuple(asked.values()),
            error=failure.problem if failure else "",
            input=usage.input,
            output=usage.output,
            estimated=usage is not reply.usage and usage.input > 0,
            cost=price(model, usage),
            ms=round(seconds * 1000, 1),
        )
        event = self._record(fact, *context.parents)
        if whole or not reply.native_holds_calls:
            self._history.natives[event.id] = reply.native
        return event

    def _tell(self, name: str, parent: str) -> None:
        self._record(Brief(to=self._name, text=prompt(name)), parent)

    def _record(self, fact: Brief | Message | ModelCall | Progress, *parents: str) -> Event:
        return self._session.run.journal.record(fact, self._name, parents)
