"""How often each kind of evidence names the right place, on the real-bug benchmark.

The figures are the hit rates in docs/accuracy.md, with one hit and one miss added to each.
"""

FIXED = 0.77
PROPOSED = 0.59
EXPERIMENT = 0.2
PROBE = 0.57
BY_RANK = (0.28, 0.1, 0.1)
"""Of the first suspects' lines, before any experiment."""
MEASURED_TIME = 0.9
"""Not from the benchmark: a time that was measured at a line leaves little to doubt."""
