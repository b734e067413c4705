"""The facts that give a run its shape: who started whom, what was decided, joined and shared."""

from typing import Any

from autodebugger.journal.facts import Fact


class Spawn(Fact, frozen=True):
    """The event's agent starts the agent `agent`."""

    TYPE = "agent_spawn"
    agent: str
    task: str = ""


class Decision(Fact, frozen=True):
    """A decision that has no type of its own. Its inputs are the ports in `causal`."""

    TYPE = "decision"
    name: str
    output: Any = None


class Merge(Fact, frozen=True):
    """The work of several agents, joined. Its inputs are the ports in `causal`."""

    TYPE = "merge"
    output: Any = None


class MemoryRead(Fact, frozen=True):
    """A read of the shared state `name`."""

    TYPE = "memory_read"
    name: str
    version: int
    """The write of this run that it saw; 0 for what was there before the run."""
    output: Any = None
    origin: str = ""
    """Where state from outside the run came from, such as a file's hash or another run's id."""


class MemoryWrite(Fact, frozen=True):
    """A write of the shared state `name`."""

    TYPE = "memory_write"
    name: str
    version: int
    """Counts this run's writes of `name`, from 1."""
    output: Any = None
