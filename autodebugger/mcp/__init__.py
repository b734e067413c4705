"""The tools over the Model Context Protocol, for other people's coding agents.

May import the jobs and everything below them.
"""
