"""The web page and its API: a view of the journal, and a way to start and steer runs.

May import everything below it. It reaches the command line only as a child process.
"""
