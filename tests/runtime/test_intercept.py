import sys
from types import SimpleNamespace

import pytest

from autodebugger.runtime.recording.intercept import arm, disarm, protocol_of


@pytest.mark.parametrize(
    ("parameters", "protocol"),
    [
        ("environ, start_response", "wsgi"),
        ("env, start_response", "wsgi"),
        ("env, start", "wsgi"),
        ("environ, respond", "wsgi"),
        ("scope, receive, send", "asgi"),
        ("environ, name", None),
        ("end, start", None),
    ],
)
def test_an_application_is_known_by_its_parameters(parameters, protocol):
    assert protocol_of(eval(f"lambda {parameters}: None")) == protocol


def answers(request, reply):
    reply("200 OK", [])
    return [b"plain"]


async def speaks(connection, read, write):
    await write({"type": "http.response.start", "status": 200})


class Lookup:
    def __call__(self, table, key="PATH_INFO"):
        return table.get(key, "PATH_INFO")


def test_with_other_names_it_is_known_by_the_words_in_its_code():
    assert (protocol_of(answers), protocol_of(speaks)) == ("wsgi", "asgi")


@pytest.mark.slow
def test_a_marked_request_is_taken_and_a_lookalike_works_as_before(monkeypatch):
    monkeypatch.setattr(sys, "getallocatedblocks", lambda: 0)  # Whatever earlier tests have left.
    taker = SimpleNamespace(wsgi=lambda app, environ, start: [b"taken", *app(environ, start)])
    server = {"app": answers}
    arm("secret", taker, [sys.modules[__name__]])
    try:
        marked = {"HTTP_X_AUTODEBUGGER_MARK": "secret"}
        assert server["app"](marked, print) == [b"taken", b"plain"]
        assert server["app"](marked, print) == [b"plain"]
        assert Lookup()({"PATH_INFO": "/"}) == Lookup()(table={"a": "/"}, key="a") == "/"
    finally:
        disarm("secret")
    assert server["app"] is answers


SERVER = {"app": answers}


@pytest.mark.slow
def test_in_a_large_heap_a_bare_function_is_found_with_no_scan_that_stops_all_threads(monkeypatch):
    monkeypatch.setattr(sys, "getallocatedblocks", lambda: 10**9)
    monkeypatch.delattr("gc.get_referrers")
    arm("secret", SimpleNamespace(wsgi=lambda *_: [b"taken"]), [sys.modules[__name__]])
    try:
        assert SERVER["app"]({"HTTP_X_AUTODEBUGGER_MARK": "secret"}, print) == [b"taken"]
    finally:
        disarm("secret")
    assert SERVER["app"] is answers
