import pytest

from autodebugger.runtime.intercept import protocol_of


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
