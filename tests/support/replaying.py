"""A service whose one view is a test's own code, and replicas that replay a capture of it."""

import json
import textwrap
from contextlib import contextmanager
from dataclasses import replace

from autodebugger.problem.exchange import Request
from tests.support.repos import make_repo
from tests.support.shop import blueprint_of

COMMAND = ["{python}", "app.py", "{port}"]
# `/name?a=1` answers with what `views.name(a="1")` returns, or with the type of what it raises.
APP = """
import asyncio, inspect, json, sys
from urllib.parse import parse_qsl
from wsgiref.simple_server import make_server

import views

def app(environ, start_response):
    view = getattr(views, environ["PATH_INFO"][1:], None)
    try:
        result = view and view(**dict(parse_qsl(environ["QUERY_STRING"])))
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
    except Exception as error:
        start_response("500 Error", [])
        return [repr(error).encode()]
    start_response("200 OK", [])
    return [json.dumps(result).encode()]

if __name__ == "__main__":
    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""


def make_service(folder, views):
    return make_repo(folder / "service", {"app.py": APP, "views.py": textwrap.dedent(views)})


@contextmanager
def replaying(repo, replay, command=COMMAND, **options):
    with blueprint_of(repo, command, **options) as snapshot:
        yield replace(snapshot, origin=replace(snapshot.origin, replay=replay))


def returned(replica, path):
    response = replica.send(Request("GET", path))
    assert response.status == 200, (response, replica.output())
    return json.loads(response.text)
