"""What a model may spend: steps and time in one turn, tokens and money in one run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import genai_prices

from autodebugger.agents.choice import PROVIDERS, Model
from autodebugger.agents.replies import Tokens
from autodebugger.journal.events import Event
from autodebugger.journal.spending import Spending
from autodebugger.settings import Settings
from autodebugger.support.errors import AutoDebuggerError

FIRST_STEP_SECONDS = 60.0
"""The least that the first request of a turn may take, however small the budget."""


class LimitReached(AutoDebuggerError):
    """The turn ends here. The run and its findings stand."""


@dataclass
class TurnBudget:
    """One turn's share, for its agents together. Every request counts, also one that failed."""

    settings: Settings
    seconds: float
    steps: int = 0
    began: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.began + self.seconds - time.monotonic()

    def out_of_time(self) -> LimitReached:
        return LimitReached(
            f"The model was stopped at its time limit of {self.seconds:.0f} s.", "--budget sets it."
        )

    def take_step(self, events: Sequence[Event], tokens: int) -> float:
        """Allow a request of about `tokens`, or raise. Returns the seconds that it may take."""
        settings, spent = self.settings, Spending.of(events)
        if self.steps >= settings.max_steps:
            raise LimitReached(
                f"The model was stopped at its limit of {settings.max_steps} steps in a turn.",
                "--max-steps sets it.",
            )
        if spent.input + spent.output + tokens > settings.max_tokens:
            raise LimitReached(
                f"The model was stopped at its limit of {settings.max_tokens:,} tokens in a run.",
                "--max-tokens sets it.",
            )
        if spent.known_cost >= settings.max_cost:
            raise LimitReached(
                f"The model was stopped at its limit of ${settings.max_cost:g} in a run.",
                "--max-cost sets it.",
            )
        if self.steps and self.seconds_left <= 0:
            raise self.out_of_time()
        self.steps += 1
        return self.seconds_left if self.steps > 1 else max(self.seconds_left, FIRST_STEP_SECONDS)


def price(model: Model, usage: Tokens) -> float | None:
    """US dollars at the list prices that genai-prices ships with; `None` when it has none."""
    used = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    try:
        try:
            found = genai_prices.calc_price(used, model.name, provider_api_url=model.address)
        except LookupError:
            if not (price_list := PROVIDERS[model.provider].price_list):
                return None
            found = genai_prices.calc_price(used, model.name, provider_id=price_list)
    except (LookupError, ValueError):
        return None
    return float(found.total_price)
