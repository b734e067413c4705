"""The regression test that is committed with a fix: writing it, and running it confined."""

from autodebugger.verify.regression.runner import TestRun, run_test
from autodebugger.verify.regression.writer import RegressionTest, Values, write_test

__all__ = ["RegressionTest", "TestRun", "Values", "run_test", "write_test"]
