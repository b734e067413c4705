"""Recording one request: each statement and value."""
