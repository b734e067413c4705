"""Runbooks and past runs, and a search over them."""
