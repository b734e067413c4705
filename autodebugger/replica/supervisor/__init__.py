"""The supervisor: it decides the system calls of a replica that Landlock cannot, or cannot name.

The reaper loads it by path: the standard library, and relative imports only.
"""
