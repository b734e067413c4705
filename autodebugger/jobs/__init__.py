"""A job from its start to its saved result, whichever way in asked for it. It prints nothing.

May import the agents and everything below them.
"""
