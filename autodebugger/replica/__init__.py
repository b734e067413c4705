"""Replicas: confined, throw-away copies of the service, where everything experimental runs.

`inside/`, `supervisor/` and `reaper.py` run in other processes, and use the standard library only.
"""

from autodebugger.replica.confinement import Allowance, gaps
from autodebugger.replica.instance import Replica
from autodebugger.replica.tree_snapshot import TreeSnapshot

__all__ = ["Allowance", "Replica", "TreeSnapshot", "gaps"]
