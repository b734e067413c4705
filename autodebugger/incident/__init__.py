"""`incident`: from logs, metrics, runbooks and history to a cause.

`job.py` starts a run, which `playbook/` or the `supervisor` leads. Both call `tools/`, thin
wrappers of the other folders, which read the sources.
"""
