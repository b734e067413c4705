"""Fault localization: from a recording to suspects and the origins of values."""
