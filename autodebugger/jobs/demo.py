"""The demo: a scenario of the example service, through the same code as `debug` or `incident`."""

from collections.abc import Callable
from dataclasses import replace

from autodebugger.jobs import example
from autodebugger.jobs.front_end import Ending
from autodebugger.jobs.options import Options
from autodebugger.tools import features


def run_demo(name: str | None, choices: Options) -> Ending:
    scenario = example.find_scenario(name)
    choices = replace(choices, allowed=choices.allowed | example.ALLOWED)
    if "problem" not in scenario:
        from_logs: Callable[[str, Options], Ending] = features.load("incident", "demo").run_demo
        return from_logs(scenario["name"], replace(choices, commit=False))
    with example.starting(choices.consent) as stage:
        from autodebugger.jobs.debug_job import debug_problem  # This loads while the service does.

        problem = stage.prepare(scenario)
        return debug_problem(problem, stage.settings, stage.workspace, choices, "demo")
