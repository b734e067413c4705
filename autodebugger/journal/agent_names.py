"""The agents whose names the code relies on. The names are stored in every journal."""

USER = "User"
"""Its events are what a person typed or pressed, and the calls that this led to."""

# Those that may lead a run.
PLAYBOOK = "Playbook"
ORCHESTRATOR = "Orchestrator"
SUPERVISOR = "Supervisor"
PANEL = "Panel"
