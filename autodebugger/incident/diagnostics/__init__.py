"""Looking at hosts, clusters, databases and history without changing them.

Each guard is a pure allow-list that gives exactly what will run, so that it can be approved first.
"""
