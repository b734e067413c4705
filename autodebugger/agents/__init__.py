"""Orchestrator, specialists and prompts.

The only importer of Semantic Kernel. May import investigation and everything below it.
"""
