"""A real OpenSearch on loopback."""

import json
import os
import pwd
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.outside import need_server, running
from tests.support.pythons import CACHE
from tests.support.servers import free_port, server_folder

# It starts in a third of the time without the other modules and the optimising compiler.
_MODULES = ("transport-netty4",)
_JAVA = "-Xms256m -Xmx256m -XX:TieredStopAtLevel=1 -XX:-AlwaysPreTouch"


@contextmanager
def opensearch():
    """Yields its URL."""
    installed = CACHE / "opensearch"
    need_server("opensearch", installed / "bin")
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    with server_folder() as name:
        # It refuses to be root, and no other user can enter root's home, so it gets a copy.
        folder = Path(name)
        home, own = folder / "home", folder / "own"
        shutil.copytree(installed / "lib", folder / "lib", True, _only_java, _link)
        shutil.copytree(installed / "libexec/opensearch", home, True, _only_needed, _link)
        shutil.copytree(installed / "libexec/opensearch/config", own)
        for made in ("plugins", "logs"):
            (home / made).mkdir()
        for path in (folder, home / "logs", own, *own.iterdir()):
            os.chown(path, user.pw_uid, user.pw_gid)
        url = f"http://127.0.0.1:{(port := free_port())}"
        options = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": 0,
            "path.data": own / "data",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        env = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(folder / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(own),
            "OPENSEARCH_TMPDIR": name,
            "OPENSEARCH_JAVA_OPTS": _JAVA,
        }
        argv = [home / "bin/opensearch", *(f"-E{key}={value}" for key, value in options.items())]
        with (
            httpx.Client(trust_env=False, timeout=60) as client,
            running(argv, lambda: _is_ready(client, url), user=user, env=env),
        ):
            yield url


def add_documents(url, index, documents):
    body = "".join(f'{{"index":{{}}}}\n{json.dumps(document)}\n' for document in documents)
    answer = httpx.post(
        f"{url}/{index}/_bulk?refresh=true",
        content=body,
        headers={"Content-Type": "application/x-ndjson"},
        trust_env=False,
        timeout=120,
    )
    assert answer.json().get("errors") is False, answer.text[:1000]


def _is_ready(client, url):
    with suppress(httpx.TransportError):
        return client.get(f"{url}/_cluster/health?wait_for_status=yellow").status_code == 200


def _link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _only_java(folder, names):
    if Path(folder).name == "lib" and "jvm" in names:
        return [n for n in names if n != "jvm" and not n.startswith(("libz.", "libstdc", "libgcc"))]
    return [name for name in names if name in ("jmods", "src.zip", "legal", "man")]


def _only_needed(folder, names):
    if Path(folder).name == "modules":
        return [name for name in names if name not in _MODULES]
    return [name for name in names if name in ("logs", "plugins")]
