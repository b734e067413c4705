"""A test command from outside: running it, reading what failed, and serving its tests as requests.

`plugins/` run in the user's pytest, on Python 3.9 or newer, and import nothing of ours.
"""
