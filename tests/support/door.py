"""The smallest service with a wrong answer: `/?18` should say that 18 is adult."""

from contextlib import contextmanager

from tests.support.repos import make_repo
from tests.support.servers import serve

APP = """
    import json
    import sys
    from wsgiref.simple_server import ServerHandler, make_server


    def is_adult(age):
        return age > 18


    def app(environ, start_response):
        adult = is_adult(int(environ["QUERY_STRING"]))
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"adult": adult}).encode()]


    if __name__ == "__main__":
        ServerHandler.os_environ = {}  # Or each request would hold all of the environment.
        make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""
MIRROR = """
    import sys
    from wsgiref.simple_server import make_server


    def app(environ, start_response):
        body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"] or 0)).decode()
        sent = [environ.get(name, "-") for name in ("REQUEST_METHOD", "HTTP_X_TAG", "HTTP_COOKIE")]
        start_response("200 OK", [])
        return [" ".join([*sent, body]).encode()]


    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""
"""In place of `APP`: answers with the method, the header X-Tag, the cookies and the body."""
SERVER = ["{python}", "app.py", "{port}"]


@contextmanager
def door_service(folder, source=APP):
    """Gives the repo and the service's URL."""
    repo = make_repo(folder, {"app.py": source})
    with serve(repo, SERVER) as server:
        yield repo, server.url
