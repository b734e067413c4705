"""The regression test that is committed with a fix: writing it, and running it confined."""

from autodebugger.repair.regression.runner import TestRun, run_test
from autodebugger.repair.regression.writer import RegressionTest, Values, write_test

__all__ = ["RegressionTest", "TestRun", "Values", "run_test", "write_test"]
