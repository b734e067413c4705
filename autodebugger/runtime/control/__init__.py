"""How the debugger configures the runtime and talks to it."""
