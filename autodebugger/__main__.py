"""`python -m autodebugger`."""

from autodebugger.cli import main

main()
