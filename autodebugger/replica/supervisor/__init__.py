"""The supervisor: it decides the system calls of a replica that Landlock cannot, or cannot name.

The warden loads it by path: the standard library, and relative imports only.
"""
