"""How often each kind of evidence names the right function, on the real-bug benchmark.

The figures are the hit rates in docs/accuracy.md, with one hit and one miss added to each.
"""

FIXED = 0.9
PROPOSED = 0.6
EXPERIMENT = 0.5
PROBE = 0.6
BY_RANK = (0.45, 0.15, 0.08)
"""Of the first suspects, before any experiment."""
MEASURED_TIME = 0.9
"""Not from the benchmark: a time that was measured at a line leaves little to doubt."""
