"""Replicas: confined, throw-away copies of the service, where everything experimental runs.

`inside/`, `supervisor/` and `warden.py` run in other processes, and use the standard library only.
"""

from autodebugger.service.replica.blueprint import Blueprint
from autodebugger.service.replica.confinement import Loan, gaps
from autodebugger.service.replica.server import Replica

__all__ = ["Blueprint", "Loan", "Replica", "gaps"]
