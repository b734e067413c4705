"""Probes: their files, expressions, engines and snapshots."""
