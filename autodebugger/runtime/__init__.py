"""Runs inside the service: probes, capture, recording.

Standard library only, Python 3.9 and newer. The rest reaches it through files, and imports only
its rules of redaction.
"""
