"""`fix-tests`: the job whose symptom is a command that fails.

`job.py` starts a run, and `loop.py` leads it. `plugins/` run in the user's pytest, on Python 3.9 or
newer, and import nothing of ours.
"""
