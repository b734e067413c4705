"""Room booking for weekly courses."""
