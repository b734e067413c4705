"""One client's session: the repo that it is about, and its run there."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from autodebugger.investigation.toolbox import all_tools
from autodebugger.jobs.external_agent import ExternalAgent, ExternalAnswer
from autodebugger.jobs.failures import explain
from autodebugger.jobs.place import named_repo, open_workspace
from autodebugger.mcp.server import Confirm, serve
from autodebugger.problem.address import split_url
from autodebugger.session.outsider import Outsider
from autodebugger.session.run import User
from autodebugger.support.interrupts import in_one_piece, interruptible, undisturbed
from autodebugger.support.standins import StandIns
from autodebugger.target.discovery import find_service


def hold_session(repo: Path | None, user: User, *, every_tool: bool) -> None:
    """Serve until the client goes or a signal comes. Its probes and replicas then go too."""
    session = _Session(named_repo(repo), replace(user, ask=None, via="MCP client"))
    tools = [tool for tool in all_tools().values() if every_tool or tool.default]
    with interruptible():
        try:
            with suppress(KeyboardInterrupt):
                serve(tools, session.perform)
        finally:
            with undisturbed():
                session.end()


class _Session:
    def __init__(self, repo: Path | None, user: User) -> None:
        self._repo = repo
        self._user = user
        self._agent: ExternalAgent | None = None
        self._outsider = Outsider()

    def perform(
        self, name: str, arguments: Mapping[str, Any], confirm: Confirm | None
    ) -> ExternalAnswer:
        try:
            agent = self._agent_for(arguments.get("url") if name == "set_problem" else None)
            return agent.call(name, arguments, replace(self._user, confirm=confirm))
        except Exception as error:
            return ExternalAnswer(error=StandIns().hide(explain(error)))

    def end(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            agent.end()

    def _agent_for(self, url: object) -> ExternalAgent:
        repo = self._repo
        # Clients start servers in any folder, so the service says which repo is meant.
        if not repo and isinstance(url, str):
            repo = find_service(split_url(url)[0]).repo
            if self._agent and self._agent.workspace.repo != repo:
                with in_one_piece():
                    self.end()
        if self._agent is None:
            settings, workspace = open_workspace(repo)
            self._agent = ExternalAgent(workspace, settings, "mcp", "MCP", outsider=self._outsider)
        return self._agent
