"""Logs, metrics and changes on one clock: what began when, and what came first. All pure."""
