"""The service from outside: find, launch, attach, HTTP, snapshots, replicas.

May import the top-level modules only.
"""
