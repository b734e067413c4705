"""The trial server: a fork of a warm replica, which forks again for each edit to try.

It runs in replicas only. A fork shares its parent's files and sockets, so never in a live service.
"""
