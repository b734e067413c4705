"""Calling the log, metric and knowledge tools on given files and servers."""

import os

import hypothesis
from hypothesis import strategies as st

from autodebugger.settings import Settings
from autodebugger.tools.dispatch import dispatch
from tests.support.repos import make_session

TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/shop/views.py", line 12, in order
    return load(key)
  File "/srv/shop/db.py", line 40, in load
    return rows[key]
           ~~~~^^^^^
KeyError: 'a7'"""
FUZZ = hypothesis.settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("AD_TEST_FUZZ", 60)),
    suppress_health_check=list(hypothesis.HealthCheck),
)
_SCRAPS = [*'"{}[]=,;:\t\n\r-.İſ٣²\x1b\0', "\\ud800", "9" * 400, "1e999", "NaN", "null", "[]", "{}"]


@st.composite
def damaged(draw, text):
    """The bytes of `text`, with a few places overwritten."""
    data = text.encode()
    scraps = st.sampled_from(_SCRAPS).map(str.encode) | st.binary(max_size=3)
    chance = draw(st.randoms(use_true_random=True))
    for scrap in draw(st.lists(scraps, min_size=1, max_size=5)):
        at = chance.randrange(len(data) + 1)
        data = data[:at] + scrap + data[at + chance.randrange(4) :]
    return data


def asking(folder, **settings):
    """A function that calls a tool in a new run, and gives its detailed result."""
    configured = Settings(**{"log_timezone": "UTC", "source_timeout": 300, **settings})

    def ask(tool, **arguments):
        with make_session(folder, configured) as session:
            return dispatch(session, tool, {"response_format": "detailed", **arguments}).value

    return ask
