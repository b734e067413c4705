"""The demo: a scenario of the example service, through the same code as `debug` or `incident`."""

from dataclasses import replace

from autodebugger.incident.demo import staging
from autodebugger.jobs import example
from autodebugger.jobs.choices import Choices
from autodebugger.jobs.place import open_workspace
from autodebugger.jobs.sitting import Ending
from autodebugger.workspace import Workspace


def run_demo(name: str | None, choices: Choices) -> Ending:
    scenario = example.find_scenario(name)
    choices = replace(choices, allowed=choices.allowed | example.ALLOWED)
    if "problem" not in scenario:
        return _incident(scenario["name"], replace(choices, commit=False))
    with example.starting(choices.consent) as stage:
        from autodebugger.jobs.debugging import debug_problem  # This loads while the service does.

        problem = stage.prepare(scenario)
        return debug_problem(problem, stage.settings, stage.workspace, choices, "demo")


def _incident(name: str, choices: Choices) -> Ending:
    from autodebugger.incident.job import run_incident
    from autodebugger.incident.scope import open_incident

    repo = example.new_repo_folder()
    choices.audience.tell("Deploying a service and sending it traffic, for about 10 s.\n")
    with staging(name, repo) as staged:
        settings = open_workspace(repo, choices.consent)[0]
        settings = example.with_checkout_folders(settings.model_copy(update=staged.settings))
        opened = open_incident(repo, files=staged.files, documents=staged.documents)
        workspace = Workspace.of(repo, settings)
        return run_incident(staged.text, opened, None, settings, workspace, choices, "demo")
