"""The tools over the Model Context Protocol, for other people's coding agents.

May import investigation and everything below it.
"""
