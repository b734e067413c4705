"""What recording a request's 1,000 queries costs it and its neighbours, beside Kolo.

    uv run --with kolo==3.6.1 python -m benchmarks.calls.cost [--rounds 7]

One Django service on PostgreSQL runs twice, with our runtime and with Kolo's middleware, and the
cases take turns. Kolo uploads nothing, and its export of each trace as text files is off.
"""

import argparse
import http.client
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import psutil

from autodebugger.settings.workspace import Workspace
from autodebugger.target.runtime_commands import RuntimeCommand
from tests.support.postgres import new_database
from tests.support.repos import make_repo
from tests.support.servers import serve, wait_for

QUERIES, FEW, NEIGHBOURS = 1000, 5, 60
FILES = {
    ".kolo/config.toml": "auto_emit = false",
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models

        class Product(models.Model):
            name = models.TextField()
            price = models.DecimalField(max_digits=9, decimal_places=2)
            added = models.DateTimeField()
    """,
    "shop/views.py": """
        from django.http import HttpResponse
        from django.urls import path

        from shop.models import Product

        def total(request, count):
            amount = 0
            for number in range(1, count + 1):
                product = Product.objects.get(id=number)
                amount += product.price
            return HttpResponse(str(amount))

        urlpatterns = [path("<int:count>", total)]
    """,
    "wsgi.py": """
        import os
        import time
        from urllib.parse import urlsplit

        from django.conf import settings
        from django.core.wsgi import get_wsgi_application

        def timed(get_response):
            def answer(request):
                start = time.thread_time()
                response = get_response(request)
                response["X-Cpu"] = time.thread_time() - start
                return response

            return answer

        url = urlsplit(os.environ["DATABASE"])
        login = {"NAME": url.path[1:], "USER": url.username, "HOST": url.hostname, "PORT": url.port}
        database = {"ENGINE": "django.db.backends.postgresql", "CONN_MAX_AGE": None, **login}
        settings.configure(
            DEBUG=True,
            ROOT_URLCONF="shop.views",
            INSTALLED_APPS=["shop"],
            MIDDLEWARE=["wsgi.timed", *os.environ.get("TRACER", "").split()],
            DATABASES={"default": database},
        )
        application = get_wsgi_application()
    """,
}
TABLE = (
    "CREATE TABLE shop_product AS SELECT n AS id, 'product ' || n AS name, "
    "(n / 4.0)::numeric(9, 2) AS price, now() - n * interval '1 hour' AS added "
    "FROM generate_series(1, 5000) AS n",
    "ALTER TABLE shop_product ADD PRIMARY KEY (id)",
)
SERVER = ["{python}", "-m", "gunicorn", "-b", "127.0.0.1:{port}", "--threads", "2", "wsgi"]
COMPARED = [
    ("1,000 queries, recorded, to Kolo", "recorded", "kolo", "at most 1"),
    ("1,000 queries, recorded, to plain", "recorded", "plain", ""),
    ("1,000 queries, Kolo, to plain", "kolo", "plain", ""),
    ("Others while the hooks are in, to without", "hooked", "unhooked", "at most 1.05"),
    ("Others beside it recorded, to unrecorded", "beside recorded", "beside plain", "at most 1.05"),
]


def ask(port, count, headers=()):
    """The seconds that a request took, and its thread's CPU seconds."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        connection.request("GET", f"/{count}", headers=dict(headers))
        response = connection.getresponse()
        assert float(response.read()) == count * (count + 1) / 8
        return time.perf_counter() - start, float(response.headers["X-Cpu"])


def beside(port, headers=()):
    """Small requests, for as long as a large one runs."""
    with ThreadPoolExecutor(1) as pool:
        large, small = pool.submit(ask, port, QUERIES, headers), []
        while not large.done():
            small.append(ask(port, FEW))
        large.result()
    return small


def worker_of(server):
    return psutil.Process(server.process.pid).children()[0]


def wait_until_idle(worker):
    """Kolo saves its trace in a thread, which must not slow the next case."""
    while worker.cpu_percent(0.1) > 15:
        pass


def one_round(server, kolo, workspace, times):
    port, worker = server.port, worker_of(server)

    def recording():
        return RuntimeCommand.placed(workspace, [worker.pid], kind="record", files=None)

    def check(command):
        (answer,) = command.finish()
        assert sum(len(call["rows"]) for call in answer["tape"]["outgoing"]) == QUERIES

    times["plain"].append(ask(port, QUERIES))
    times["beside plain"] += beside(port)
    times["unhooked"] += [ask(port, FEW) for _ in range(NEIGHBOURS // 2)]
    with recording() as command:
        times["hooked"] += [ask(port, FEW) for _ in range(NEIGHBOURS)]
        times["recorded"].append(ask(port, QUERIES, [command.mark]))
        check(command)
    times["unhooked"] += [ask(port, FEW) for _ in range(NEIGHBOURS // 2)]
    with recording() as command:
        times["beside recorded"] += beside(port, [command.mark])
        check(command)
    times["kolo"].append(ask(kolo.port, QUERIES))
    wait_until_idle(worker_of(kolo))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, times = parser.parse_args().rounds, defaultdict(list)
    if find_spec("kolo") is None:
        parser.error("Kolo is missing. Start this with `uv run --with kolo==3.6.1`.")
    with tempfile.TemporaryDirectory() as folder:
        repo = make_repo(Path(folder), FILES)
        env = {"DATABASE": new_database(*TABLE), "HOME": folder}
        traced = {**env, "TRACER": "kolo.middleware.KoloMiddleware"}
        with (
            serve(repo, SERVER, env=env) as server,
            serve(repo, SERVER, runtime=False, env=traced) as kolo,
        ):
            beside(server.port)
            ask(kolo.port, QUERIES)
            wait_for(lambda: any(repo.glob(".kolo/**/*.kolo")))
            wait_until_idle(worker_of(kolo))
            for _ in range(rounds):
                one_round(server, kolo, Workspace.of(repo), times)
    typical = {case: [median(each) for each in zip(*times[case], strict=True)] for case in times}
    print("| Medians | Time | Ratio | Ratio of CPU | Target |\n|---|---|---|---|---|")
    for label, case, base, target in COMPARED:
        (wall, cpu), (base_wall, base_cpu) = typical[case], typical[base]
        took = f"{wall * 1000:.1f} ms to {base_wall * 1000:.1f} ms"
        print(f"| {label} | {took} | {wall / base_wall:.2f} | {cpu / base_cpu:.2f} | {target} |")


if __name__ == "__main__":
    main()
