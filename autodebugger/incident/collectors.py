"""The three collectors, each an agent that the supervisor calls as a tool."""

from autodebugger.agents.agent import Agent
from autodebugger.agents.connection import Connection
from autodebugger.agents.delegating import as_tool
from autodebugger.agents.limits import Allowance
from autodebugger.agents.prompts import read_prompt
from autodebugger.incident.playbook.collectors import KNOWLEDGE, LOGS, METRICS
from autodebugger.tools import results
from autodebugger.tools.registry import Tool, basic_tools

PLUGIN = "Collectors"
COLLECTORS = {
    LOGS: ("collect_logs", "Logs"),
    METRICS: ("collect_metrics", "Metrics"),
    KNOWLEDGE: ("collect_knowledge", "Knowledge"),
}
"""For each collector, the tool that calls it and the plugin that it may use."""


def collector(name: str, connection: Connection, allowance: Allowance) -> Tool:
    """It has no tool that decides or changes anything."""
    called, plugin = COLLECTORS[name]
    job = read_prompt(__package__, name)
    tools = [
        tool
        for tool in basic_tools().values()
        if tool.plugin in (plugin, results.PLUGIN)
        or (name == KNOWLEDGE and tool.name == "git_recent_changes")
    ]
    agent = Agent(name, read_prompt(__package__, "collector", job=job), tools, connection)
    return as_tool(agent, called, PLUGIN, job, allowance)
