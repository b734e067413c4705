"""Attach and detach under load, across the servers and the versions of Python.

    uv run python -m benchmarks.attach.soak [--cycles N] [--versions 3.9 3.14]

The servers are installed for each Python into an environment under the tests' cache folder. The
exit status is 1 if any request failed, or any worker crashed or logged an exception.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.pythons import CACHE, find_python
from tests.support.services import KINDS, make_shop, running
from tests.support.soak import soak

VERSIONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
SERVERS = (
    "django",
    "flask",
    "gevent",
    "gunicorn",
    "packaging",
    "setproctitle",
    "uvicorn",
    "uvloop",
)


def with_servers(version: str) -> Path:
    folder = CACHE / f"servers-{version}"
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "-q", "--python", find_python(version), folder], check=True)
    install = ["uv", "pip", "install", "-q", "--only-binary", ":all:", "--python", python]
    subprocess.run([*install, *SERVERS], check=True)
    return python


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cycles", type=int, default=5, help="for each server on each Python")
    parser.add_argument("--versions", nargs="+", default=VERSIONS)
    parser.add_argument("--servers", nargs="+", default=list(KINDS), choices=KINDS)
    args = parser.parse_args()
    cycles = requests = failures = 0
    methods: Counter[str] = Counter()
    for version in args.versions:
        python = with_servers(version)
        for name in args.servers:
            start = time.monotonic()
            with (
                tempfile.TemporaryDirectory() as folder,
                running(make_shop(Path(folder)), name, python) as (server, service),
            ):
                tally = soak(server, service, args.cycles)
            print(
                f"{version:5} {name:17} {tally.cycles} cycles {tally.requests:6} requests "
                f"{len(tally.failures)} failures {time.monotonic() - start:5.1f} s",
                *tally.failures[:3],
                sep="\n    ",
                flush=True,
            )
            cycles, requests = cycles + tally.cycles, requests + tally.requests
            failures += len(tally.failures)
            methods += tally.methods
    ways = ", ".join(f"{count} by {method}" for method, count in methods.items())
    print(f"{cycles} cycles, {requests} requests, {failures} failures. Processes entered: {ways}.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
