"""Rewriting the syntax trees of live modules, and putting them back."""
