"""Calling the log, metric and knowledge tools on given files and servers."""

from autodebugger.settings import Settings
from autodebugger.tools.dispatch import dispatch
from tests.support.repos import make_run

TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/shop/views.py", line 12, in order
    return load(key)
  File "/srv/shop/db.py", line 40, in load
    return rows[key]
           ~~~~^^^^^
KeyError: 'a7'"""


def asking(folder, **settings):
    """A function that calls a tool in a new run, and gives its detailed result."""
    configured = Settings(**{"log_timezone": "UTC", "source_timeout": 300, **settings})

    def ask(tool, **arguments):
        with make_run(folder, configured) as run:
            return dispatch(run, tool, {"response_format": "detailed", **arguments}).value

    return ask
