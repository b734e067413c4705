"""The rules that every leader investigates by: hypotheses, tests that are run, gates, stuck rules.

`board` is the way in for code, and `tools` for models. Both keep their state in the journal.
"""
