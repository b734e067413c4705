"""One small app under each of the usual servers, to find and to attach to."""

import json
import os
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from autodebugger.problem.exchange import Request
from autodebugger.target.client import send
from autodebugger.target.discovery import find_service
from tests.support.repos import make_repo
from tests.support.servers import serve, wait_for

FILES = {
    "shop.py": """
        import json
        import os
        import sys


        def total(prices):
            return sum(prices)


        ORIGINAL = total.__code__


        def answer():
            amount = total([0.5 * n for n in range(200)])
            restored = type(total).__code__.__get__(total) == ORIGINAL
            names = sorted(vars(sys.modules["__main__"]))
            state = {"total": amount, "pid": os.getpid(), "restored": restored, "main": names}
            return json.dumps(state).encode()


        def wsgi(environ, start_response):
            body = answer()
            start_response("200 OK", [("Content-Length", str(len(body)))])
            return [body]


        async def asgi(scope, receive, send):
            if scope["type"] == "http":
                await send({"type": "http.response.start", "status": 200})
                await send({"type": "http.response.body", "body": answer()})
    """,
    "plain.py": """
        import sys
        from wsgiref.simple_server import WSGIRequestHandler, make_server

        import shop

        WSGIRequestHandler.log_message = lambda *_: None
        make_server("127.0.0.1", int(sys.argv[1]), shop.wsgi).serve_forever()
    """,
    "flask_site.py": """
        from flask import Flask

        import shop

        app = Flask(__name__)
        app.add_url_rule("/", view_func=shop.answer)
    """,
    "manage.py": """
        from django.conf import settings
        from django.core.management import execute_from_command_line
        from django.http import HttpResponse
        from django.urls import path

        import shop

        settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="test", ALLOWED_HOSTS=["*"])
        urlpatterns = [path("", lambda request: HttpResponse(shop.answer()))]
        execute_from_command_line()
    """,
    # gunicorn renames its processes whenever it can import this.
    "untitled/setproctitle.py": "raise ImportError",
    # With this, Flask's reloader takes seconds to watch every folder of every installed package.
    "untitled/watchdog.py": "raise ImportError",
}
TOTAL = 9950.0
ASK = Request("GET", "/")


@dataclass(frozen=True)
class Kind:
    command: str
    workers: int = 1
    has_parent: bool = False
    forks: bool = False
    retitled: bool = False


_GUNICORN = "--bind 127.0.0.1:{port} --workers 2"
_FORKS = {"workers": 2, "has_parent": True, "forks": True}
KINDS = {
    "wsgiref": Kind("{python} plain.py {port}"),
    "flask": Kind("{bin}/flask --app flask_site run --port {port}"),
    "flask-reload": Kind("{python} -m flask --app flask_site run -p {port} --reload", 1, True),
    "django": Kind("{python} manage.py runserver {port}", has_parent=True),
    "gunicorn": Kind(f"{{bin}}/gunicorn {_GUNICORN} shop:wsgi", **_FORKS),
    "gunicorn-threads": Kind(
        f"{{bin}}/gunicorn {_GUNICORN} --threads 4 --preload shop:wsgi", **_FORKS, retitled=True
    ),
    "gunicorn-gevent": Kind(f"{{python}} -m gunicorn {_GUNICORN} -k gevent shop:wsgi", **_FORKS),
    "uvicorn": Kind("{python} -m uvicorn shop:asgi --port {port} --loop asyncio"),
    "uvicorn-workers": Kind(
        "{bin}/uvicorn shop:asgi --port {port} --workers 2 --loop uvloop", 2, True
    ),
    "uvicorn-reload": Kind("{bin}/uvicorn shop:asgi --port {port} --reload", has_parent=True),
}


def make_shop(folder, files=None):
    return make_repo(folder, {**FILES, **(files or {})})


def ask(url):
    """The app's answer, which must be right."""
    response = send(url, ASK, timeout=60)
    assert response.status == 200, response
    state = json.loads(response.text)
    assert state["total"] == TOTAL
    return state


def threads_of(pid):
    return {thread.id for thread in psutil.Process(pid).threads()}


@contextmanager
def running(repo, name, python=sys.executable, *, runtime=False, env=None):
    """Serve the shop until the block ends. Gives the server, and the service once all are up."""
    kind = KINDS[name]
    places = {"{python}": str(python), "{bin}": str(Path(python).parent)}
    command = kind.command.split()
    for mark, value in places.items():
        command = [word.replace(mark, value) for word in command]
    env = dict(env or {})
    if not kind.retitled:
        env["PYTHONPATH"] = os.fspath(repo / "untitled")
    with serve(repo, command, runtime=runtime, env=env) as server:
        # One worker may take every connection, so the others are not waited for without end.
        answered, enough = {ask(server.url)["pid"]}, time.monotonic() + 5
        while len(answered) < kind.workers and time.monotonic() < enough:
            answered.add(ask(server.url)["pid"])
            time.sleep(0.02)
        wait_for(lambda: len(find_service(server.url).workers) >= kind.workers)
        yield server, find_service(server.url)
