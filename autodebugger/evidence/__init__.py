"""Recordings into suspects: contrast, value origins, experiments.

May import service and codebase.
"""
