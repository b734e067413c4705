"""What a session is about."""

from dataclasses import dataclass

from autodebugger.problem.exchange import Scenario
from autodebugger.session.target import Target
from autodebugger.support.errors import InputError


@dataclass
class Subject:
    """The service and its failing request. An incident or an external agent names them late."""

    target: Target | None = None
    scenario: Scenario | None = None
    scenario_error: InputError | None = None
    """Why the scenario of a reopened run could not be restored."""

    def need_target(self) -> Target:
        if self.target is None:
            raise InputError("This run has no service yet.", "Call set_problem with its URL first.")
        return self.target

    def need_scenario(self) -> Scenario:
        if self.scenario is None:
            raise self.scenario_error or InputError(
                "This run has no failing request yet.", "Call set_problem first."
            )
        return self.scenario
