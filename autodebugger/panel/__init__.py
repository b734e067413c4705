"""A diagnostician, a skeptic and a moderator, who debate in rounds under the protocol's rules.

`roles` imports no SDK, so that a command can choose the models before it starts.
"""
