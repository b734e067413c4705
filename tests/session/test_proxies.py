"""A service behind nginx, which changes its requests on their way to a Unix socket or a port."""

import sys
from pathlib import Path

import pytest

from autodebugger.codebase.patch import Patch
from autodebugger.codebase.text import Edit
from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.session.run import User
from autodebugger.support.errors import UnreachableError
from autodebugger.target.client import send
from autodebugger.target.discovery import find_service
from tests.support.attaching import needs_ptrace
from tests.support.parcels import FAILING, FILES, PASSING, RIGHT, at_socket, nginx
from tests.support.repos import make_repo, make_session
from tests.support.servers import serve, server_folder, wait_for

pytestmark = [pytest.mark.slow, needs_ptrace, pytest.mark.usefixtures("no_regression_test")]

BIN = Path(sys.executable).parent
GUARDED = {
    "guarded.py": """
        import on_asgi
        import on_wsgi


        class Guard:
            def __call__(self, environ, start_response):
                if environ.get("HTTP_X_TENANT") != "north":
                    start_response("403 Forbidden", [])
                    return [b""]
                return on_wsgi.app(environ, start_response)


        wsgi = Guard()


        async def asgi(scope, receive, send):
            if scope["type"] == "http":
                assert (b"x-tenant", b"north") in scope["headers"] and not scope["client"]
                assert scope["path"].startswith("/quote")
                await on_asgi.app(scope, receive, send)


        if __name__ == "__main__":
            import sys

            import waitress

            waitress.serve(wsgi, unix_socket=sys.argv[1])
    """
}
HTTP = "proxy_pass http://unix:{at}:/; proxy_set_header X-Tenant north;"
UWSGI = """
    rewrite ^/api(.*) $1 break; uwsgi_pass unix:{at}; uwsgi_param HTTP_X_TENANT north;
    uwsgi_param REQUEST_METHOD $request_method; uwsgi_param QUERY_STRING $query_string;
    uwsgi_param REQUEST_URI $request_uri; uwsgi_param PATH_INFO $document_uri;
    uwsgi_param SERVER_PROTOCOL $server_protocol;
"""
BEHIND = {
    "uvicorn": (f"{BIN}/uvicorn --uds {{at}} guarded:asgi", HTTP),
    "waitress": (f"{sys.executable} guarded.py {{at}}", HTTP),
    "uwsgi": (f"{BIN}/uwsgi --socket {{at}} --master --module guarded:wsgi", UWSGI),
}
REPRO = Request("GET", f"/api{FAILING}", (("Cookie", "session=abc"),))


@pytest.fixture
def folder():
    """A socket's path must be short."""
    with server_folder() as name:
        yield Path(name)


@pytest.mark.parametrize("name", BEHIND)
def test_replicas_get_a_request_as_the_proxy_passes_it_on(folder, monkeypatch, name):
    repo, at = make_repo(folder / "parcels", {**FILES, **GUARDED}), folder / "parcels.sock"
    line, location = (text.format(at=at) for text in BEHIND[name])
    scenario = Scenario(REPRO, Expectation(json=RIGHT))
    with at_socket(repo, line.split(), at) as process, nginx(folder, location) as proxy:
        wait_for(lambda: send(proxy.url, Request("GET", f"/api{PASSING}")).status == 200)
        socket_file = at.stat()
        monkeypatch.setenv("AD_PID", str(process.pid))
        with make_session(repo, url=proxy.url, scenario=scenario, user=User(yes=True)) as session:
            capture = session.live.capture(REPRO, list)
            assert "abc" not in str(capture.recording.arrived)
            said = str([event.payload for event in session.run.journal.events])
            assert "nginx passes /api on as /, and sets" in said

            start = (repo / "fees.py").read_text().index("fee(kg) // 2")
            edits = [Edit("fees.py", start, start, "return ")]
            with ForkServer.start(session.replicas.snapshot(), [REPRO], imports=False) as forks:
                assert forks.replica.send(REPRO).crashed
                assert scenario.expect.met_by(forks.run(Trial([REPRO], edits)).answers[0])
            if name == "waitress":
                verdict = session.patches.verify(session.patches.keep(Patch.of(repo, edits)))
                assert verdict.outcome == "fixed", verdict.reason
        assert at.stat() == socket_file


def test_the_error_lists_the_services_and_the_named_one_is_followed_past_a_restart(
    folder, monkeypatch
):
    repo = make_repo(folder / "parcels", FILES)
    line = f"{BIN}/waitress-serve --listen=127.0.0.1:{{port}} on_wsgi:app".split()
    monkeypatch.setattr("autodebugger.target.proxies._MOST_LISTED", 1000)  # Other tests have some.
    with nginx(folder, "return 204;") as proxy:
        with serve(repo, line, runtime=False) as first:
            with pytest.raises(UnreachableError, match="belongs to nginx") as refusal:
                find_service(proxy.url)
            listed = f"{first.process.pid}: waitress-serve in {repo}, at port {first.port}"
            assert "--pid" in refusal.value.next_step and listed in refusal.value.next_step

            monkeypatch.setenv("AD_PID", str(first.process.pid))
            service = find_service(proxy.url)
            assert (service.base_url, service.port, service.proxy) == (
                proxy.url,
                first.port,
                "nginx",
            )
            assert not find_service(first.url).proxy
        with serve(repo, line, runtime=False, port=first.port) as second:
            assert find_service(proxy.url).pid == second.process.pid
