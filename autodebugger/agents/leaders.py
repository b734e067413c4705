"""Which agent leads which kind of run."""

from collections.abc import Callable

from autodebugger.agents.choice import Model
from autodebugger.agents.orchestrator import Orchestrator
from autodebugger.fix_tests.agent import Fixer
from autodebugger.incident.supervisor import Supervisor
from autodebugger.journal.findings import start_of
from autodebugger.tools.run import Run


def leader_for(
    run: Run, model: Model, budget: float, on_text: Callable[[str], None]
) -> Orchestrator:
    if run.leader == Supervisor.name:
        kind: type[Orchestrator] = Supervisor
    else:
        kind = Fixer if start_of(run.journal.events).command == "fix-tests" else Orchestrator
    return kind(run, model, budget, on_text)
