"""A run as an append-only list of events, its store, and the views of it.

May import the top-level modules only.
"""
