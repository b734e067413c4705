"""What a setting that came with a stranger's repo could do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Risk:
    """What a stranger could do with a setting. One that has none named needs consent too."""

    can: str


HARMLESS = Risk("")
UNNAMED = Risk("decides where your code and keys are sent")
RUNS = Risk("runs a program")
PUSHES = Risk("decides whose account your code is pushed with")
SPENDS = Risk("decides how much is spent on a model")
PLACE = Risk("reaches outside the repo's working tree")
