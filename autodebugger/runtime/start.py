"""Importing or executing this file starts the runtime, unless it is running already.

The package is loaded by path under one fixed name, so a process has one runtime however it got
it, and `sys.path` stays as it was. Whoever executes the file may give it the global `SETTINGS`.
"""

import os
import sys

PACKAGE = "_autodebugger_runtime"

if PACKAGE not in sys.modules:
    _package = type(sys)(PACKAGE)
    _package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules[PACKAGE] = _package

__import__(PACKAGE + ".agent")
sys.modules[PACKAGE + ".agent"].start(globals().get("SETTINGS"))
