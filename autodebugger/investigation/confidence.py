"""How often each kind of evidence names the right place, on the real-bug benchmark.

The figures are the hit rates in docs/accuracy.md, with one hit and one miss added to each.
"""

FIXED = 0.88
PROPOSED = 0.55
EXPERIMENT = 0.43
PROBE = 0.7
BY_RANK = (0.37, 0.08, 0.05)
"""Of the first suspects' lines, before any experiment."""
MEASURED_TIME = 0.9
"""Not from the benchmark: a time that was measured at a line leaves little to doubt."""
