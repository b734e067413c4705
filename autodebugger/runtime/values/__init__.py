"""Reading, redacting and writing values without running any of the service's code."""
