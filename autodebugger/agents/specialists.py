"""A plugin as a small agent of its own, which the orchestrator calls as a tool."""

from collections.abc import Sequence

from autodebugger.agents.agent import Agent
from autodebugger.agents.connection import Connection
from autodebugger.agents.delegating import as_tool
from autodebugger.agents.limits import Allowance
from autodebugger.agents.prompts import prompt
from autodebugger.tools.registry import Tool

SPECIALISTS = {
    "SymbolRetriever": "ask_symbol_retriever",
    "SourceCodeRetriever": "ask_source_code_retriever",
    "FindUsages": "ask_find_usages",
    "SendLog": "ask_send_log",
    "SendHTTPRequest": "ask_send_http_request",
    "GetLogResult": "ask_get_log_result",
    "CodeComparison": "ask_code_comparison",
    "GitCommit": "ask_git_commit",
}
"""Each plugin that can be an agent, and the tool that calls that agent."""


def specialist(
    name: str, tools: Sequence[Tool], connection: Connection, allowance: Allowance
) -> Tool:
    job = prompt(f"specialists/{name}")
    agent = Agent(name, prompt("specialist", job=job), tools, connection)
    return as_tool(agent, SPECIALISTS[name], name, job, allowance)
