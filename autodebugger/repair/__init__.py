"""Candidate patches, the verifier, regression tests.

May import evidence, service and codebase.
"""
