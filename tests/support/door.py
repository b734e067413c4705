"""The smallest service with a wrong answer: `/?18` should say that 18 is adult."""

from contextlib import contextmanager

from tests.support.repos import make_repo
from tests.support.servers import serve

APP = """
    import json
    import sys
    from wsgiref.simple_server import make_server


    def is_adult(age):
        return age > 18


    def app(environ, start_response):
        adult = is_adult(int(environ["QUERY_STRING"]))
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"adult": adult}).encode()]


    if __name__ == "__main__":
        make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""
SERVER = ["{python}", "app.py", "{port}"]


@contextmanager
def door_service(folder):
    """Gives the repo and the service's URL."""
    repo = make_repo(folder, {"app.py": APP})
    with serve(repo, SERVER) as server:
        yield repo, server.url
