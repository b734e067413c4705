"""Semantic Kernel's chat connectors, one for each wire format, and what their errors mean.

May import the agents' `choice`, `replies` and `prompts`.
"""
