"""One sitting's rounds: each step is an agent with a fresh context and the tools of its role."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from autodebugger.agents.agent import Agent, Assignment, Looping
from autodebugger.agents.coaching import Coach
from autodebugger.agents.connection import Connection
from autodebugger.agents.limits import Allowance
from autodebugger.agents.prompts import read_prompt
from autodebugger.journal.events import Event
from autodebugger.journal.facts.panel import RoundBegan, Ruling, StepName, StepTaken
from autodebugger.journal.log import facts
from autodebugger.panel.caching import RoundCache
from autodebugger.panel.debate import STEPS, Debate, Round
from autodebugger.panel.minutes import Minutes
from autodebugger.panel.roles import ROLE_OF
from autodebugger.panel.tools import tools_for
from autodebugger.tools import causal
from autodebugger.tools.run import Run

STEP_REQUESTS = 12
"""So that no member can spend what the others need."""


@dataclass
class Table:
    run: Run
    seated: Event
    connections: Mapping[str, Connection]
    allowance: Allowance
    on_text: Callable[[str, str], None]
    can_ask: bool
    _cache: RoundCache = field(default_factory=RoundCache)
    _spawns: dict[str, str] = field(default_factory=dict)

    def hold_round(self, last: int) -> None:
        """Finish the round that was cut short, or hold a new one. It always ends in a ruling."""
        run, debate = self.run, self._debate
        if debate.open_round is None:
            before = [event.id for event, _ in facts(debate.events, Ruling)][-1:]
            run.record(RoundBegan(round=len(debate.rounds) + 1), [self.seated.id, *before])
        run.say(f"Round {self._round.number} of at most {last}.")
        self._cache = RoundCache()
        for step in STEPS:
            if step in self._round.steps:
                continue
            if why := self._debate.settled(step):
                run.say(f"The {ROLE_OF[step].lower()} need not {step}: {why}.")
                self._end(step, [self._round.events[0].id], why)
            else:
                self.take_step(step, last)

    def take_step(self, step: StepName, last: int) -> None:
        run, role, now, minutes = self.run, ROLE_OF[step], self._round, Minutes(self.run)
        if role not in self._spawns:
            self._spawns[role] = causal.spawn(run, role, parents=[self.seated.id]).id
        heard = [*now.steps.values()]
        if step == "moderate":
            heard = [causal.merge(run, {str(name): e for name, e in now.steps.items()}).id]
        task = minutes.open_step(role, [self._spawns[role], now.events[0].id, *heard])
        coach = Coach(run, role, run.settings.prompt_language)
        coach.show_plan([task.id])
        minutes.tell(role, "turn", [task.id], round=str(now.number), last=str(last))
        agent = self._agent(step, coach, is_last=now.number >= last)
        work = Assignment(run, agent, task.id, lambda text: self.on_text(text, role))
        said = task
        try:
            said = work.turn(self.allowance)
            if step == "moderate" and self._round.ruling is None:
                minutes.tell(role, "undecided", [said.id])
                said = work.turn(self.allowance)
        except Looping as stop:
            run.say(str(stop), warning=True)
        if step == "moderate" and self._round.ruling is None:
            none = Ruling(round=now.number, decision="continue", reason="The moderator gave none.")
            run.record(none, [said.id])
        self._end(step, [said.id])

    def _agent(self, step: StepName, coach: Coach, *, is_last: bool) -> Agent:
        role, folder, requests = ROLE_OF[step], Minutes(self.run).folder, count(1)

        def before_request() -> None:
            if next(requests) > STEP_REQUESTS:
                raise Looping(f"{role} was stopped: a step has {STEP_REQUESTS} requests.")
            coach()

        instructions = [
            read_prompt(__package__, f"{folder}panel", role=role, requests=str(STEP_REQUESTS)),
            read_prompt(__package__, f"{folder}kinds/{self.seated.payload['kind']}"),
            read_prompt(__package__, f"{folder}steps/{step}"),
        ]
        offered = tools_for(self.run, step, is_last=is_last, can_ask=self.can_ask)
        tools = [self._cache.around(tool) for tool in offered]
        connection = self.connections[role]
        return Agent(role, "\n\n".join(instructions), tools, connection, before_request)

    def _end(self, step: StepName, parents: list[str], skipped: str = "") -> None:
        taken = StepTaken(round=self._round.number, step=step, role=ROLE_OF[step], skipped=skipped)
        self.run.record(taken, parents)

    @property
    def _debate(self) -> Debate:
        return Debate.of(self.run.journal.events)

    @property
    def _round(self) -> Round:
        return self._debate.rounds[-1]
