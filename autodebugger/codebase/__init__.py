"""The repo: symbols, usages, source, patches, git.

May import the top-level modules only.
"""
