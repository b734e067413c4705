"""Questions to a causal graph, ours or another program's, as pure functions of its events."""
