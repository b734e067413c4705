"""Runs inside the service: probes, capture, recording.

Standard library only, Python 3.9 and newer. The rest reaches it only through files.
"""
