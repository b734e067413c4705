"""The terminal: views of runs, snapshots and patches, questions, and the prompt for follow-ups.

May import the jobs and everything below them.
"""
