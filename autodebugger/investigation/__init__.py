"""The problem, the playbook, the result and the report.

Acts through the tools; may import them and the capability packages.
"""
