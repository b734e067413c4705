"""What runs first in every Python process of a replica.

Loaded by path into the service's own interpreter: Python 3.9, the standard library, and relative
imports only.
"""
