"""A diagnostician, a skeptic and a moderator, who debate in rounds under the protocol's rules.

Only `chair` and `table` import Semantic Kernel.
"""
