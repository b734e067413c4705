"""Time series from Prometheus, exports and the local process, and the trends in them."""
