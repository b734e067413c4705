"""`--panel`: a diagnostician, a skeptic and a moderator debate in rounds, by the protocol's rules.

`job` and `roles` import no SDK, so that a command can choose the models before it starts.
"""
