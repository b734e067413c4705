"""What the systems around a service say: logs, metrics, runbooks, clusters and databases.

May import service, codebase, journal and what lies below them.
"""
