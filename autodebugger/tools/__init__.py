"""The registry, the dispatcher, and one module per plugin.

May import every capability package.
"""
