"""Errors, files, locks, redaction, git and running programs."""
