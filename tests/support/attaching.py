"""Whether this system lets the tests attach to the processes that they start."""

import os
import sys
from pathlib import Path

import pytest

from autodebugger.target.attach.ptrace import is_built_for_this_machine

_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_scope = int(_SCOPE.read_text()) if _SCOPE.exists() else 0
_allowed = sys.platform == "linux" and _scope < (3 if os.geteuid() == 0 else 1)

needs_ptrace = pytest.mark.skipif(
    not (_allowed and is_built_for_this_machine()),
    reason="needs ptrace on x86-64 Linux (kernel.yama.ptrace_scope = 0, or root)",
)
