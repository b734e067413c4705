"""Real containers: Podman with a storage, a configuration and a network namespace of its own.

    with podman() as engine:
        engine.postgres("db")
        web = engine.run("web", engine.python(), "gunicorn", "-b", ":8000", "app:app",
                         port=8000, mounts={repo: "/app"}, options=["--workdir", "/app"])
        autodebugger("debug", web.url, cwd=repo)

In the block, the thread that entered it, and all that it starts, has that engine and that network.
Nothing outside is in reach there. `python -m tests.support.containers COMMAND...` runs a command
in such a block, with the network `app` and $PYTHON_IMAGE, $POSTGRES_IMAGE and $REDIS_IMAGE.
"""

import ctypes
import fcntl
import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import psutil

from tests.support import images
from tests.support.outside import give_up, need_server
from tests.support.pythons import CACHE
from tests.support.servers import free_port, server_folder, wait_for

NETWORK = "app"
LOGIN = "app:devpass"
_IMAGES = CACHE / "images"
_NEW_NETWORK = 0x40000000
_CONFIGURATION = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[network]
network_backend = "cni"
network_config_dir = "{folder}/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{folder}/engine"
"""
_STORAGE = """
[storage]
driver = "overlay"
graphroot = "{root}"
runroot = "{folder}/run"
[storage.options]
additionalimagestores = {more}
"""


@dataclass
class Running:
    engine: "Podman"
    name: str
    address: str
    """On the network that it shares with its siblings."""
    port: int = 0
    """The published one."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def exec(self, *argv):
        return self.engine("exec", self.name, *argv)

    def output(self):
        command = ["podman", "logs", self.name]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.stdout

    def wait_until_listening(self, port):
        def listens():
            with suppress(OSError), socket.create_connection((self.address, port), 1):
                return True
            return False

        try:
            wait_for(listens, 90)
        except AssertionError:
            raise AssertionError(f"{self.name} did not listen: {self.output()}") from None


class Podman:
    """Calling it runs a command of the engine, and gives what that printed."""

    def __init__(self, folder):
        self._folder = folder
        self._hosts = {}
        self._count = 1

    def __call__(self, *words):
        done = subprocess.run(["podman", *map(str, words)], capture_output=True, text=True)
        assert done.returncode == 0, f"podman {words}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def python(self, **options):
        """The name of an image. See `images.python_image` for the options."""
        return _imported(images.python_image, **options)

    def copied_in(self, image, source, target="/app"):
        """A new image, as after `COPY source target` and `WORKDIR target`."""
        self._count += 1
        name = f"localhost/service-{self._count}"
        draft = self("create", "--network", "none", image)
        self("cp", f"{source}/.", f"{draft}:{target}")
        self("commit", "--quiet", "--change", f"WORKDIR {target}", draft, name)
        self("rm", draft)
        return name

    def run(self, name, image, *argv, port=0, env=None, mounts=None, options=()):
        """Start a container that later ones know by `name`. `port` is published, and awaited.

        `mounts` maps a folder or a volume to its place inside, which may end in `:ro`.
        """
        self._count += 1
        address, published = f"10.89.0.{self._count}", free_port() if port else 0
        words = ["--name", name, "--network", NETWORK, "--network-alias", name, "--ip", address]
        words += [f"--add-host={host}:{known}" for host, known in self._hosts.items()]
        words += [f"--env={key}={value}" for key, value in (env or {}).items()]
        words += [f"--volume={source}:{target}" for source, target in (mounts or {}).items()]
        words += [f"--publish=127.0.0.1:{published}:{port}"] if port else []
        self("run", "--detach", *words, *options, image, *argv)
        self._hosts[name] = address
        running = Running(self, name, address, published)
        if port:
            running.wait_until_listening(port)
        return running

    def postgres(self, name="db"):
        """With no published port. Its URL is `postgresql://app:devpass@NAME/app`."""
        env = {"POSTGRES_USER": "app", "POSTGRES_PASSWORD": "devpass", "POSTGRES_DB": "app"}
        server = self.run(name, _postgres_image(), env=env)
        server.wait_until_listening(5432)
        wait_for(lambda: "ready to accept" in server.output())
        return server

    def redis(self, name="cache", options=()):
        server = self.run(name, _redis_image(), options=options)
        server.wait_until_listening(6379)
        return server

    def mariadb(self, name="db"):
        """With no published port. Its URL is `mysql://app:devpass@NAME/app`."""
        need_server("mariadbd", images.PATH)
        env = {"MARIADB_USER": "app", "MARIADB_PASSWORD": "devpass", "MARIADB_DATABASE": "app"}
        server = self.run(name, _imported(images.mariadb_image), env=env)
        wait_for(lambda: "ready for connections" in server.output())
        return server

    def containers(self, *filters):
        """The ids of all that exist, running or not."""
        return self("ps", "--all", "--quiet", *(f"--filter={each}" for each in filters)).split()

    def volumes(self):
        """Read from the disk, since Podman 4's `volume ls` fails while one is being removed."""
        return sorted(os.listdir(self._folder / "storage/volumes"))

    def remove(self, *names):
        self("rm", "--force", "--volumes", "--ignore", "--time=0", *names)


def execs_under(pid):
    """The engine's clients that run something in a container. Suspended, one acts as if hung."""
    found = set()
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.cmdline()[:2] == ["podman", "exec"]:
                found.add(child)
    return found


@contextmanager
def podman():
    need_server("podman")
    need_server("runc", images.PATH)
    if os.geteuid() != 0:
        give_up("only root can give containers a network namespace of their own")
    _IMAGES.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(server_folder(prefix="podman-")))
        env = _configure(folder, folder / "storage", [_IMAGES / "storage"])
        # The developer's own Docker is not asked.
        env["DOCKER_HOST"] = f"unix://{folder}/no-docker"
        cleanup.enter_context(mock.patch.dict(os.environ, env))
        cleanup.enter_context(_own_network())
        engine = Podman(folder)
        cleanup.callback(_empty, engine, folder)
        yield engine


def _empty(engine, folder):
    if left := engine.containers():
        engine.remove(*left)
    subprocess.run(["umount", folder / "storage/overlay"], capture_output=True)


def _configure(folder, root, more=()):
    (folder / "networks").mkdir(parents=True, exist_ok=True)
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": "10.89.0.0/24"}]],
        "dataDir": str(folder / "addresses"),
    }
    bridge = {"type": "bridge", "bridge": "cni-podman1", "isGateway": True, "ipam": addresses}
    plugins = [
        bridge | {"capabilities": {"ips": True}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    network = {"cniVersion": "0.4.0", "name": NETWORK, "plugins": plugins}
    (folder / f"networks/{NETWORK}.conflist").write_text(json.dumps(network))
    (folder / "containers.conf").write_text(_CONFIGURATION.format(folder=folder))
    storage = _STORAGE.format(folder=folder, root=root, more=json.dumps([*map(str, more)]))
    (folder / "storage.conf").write_text(storage)
    return {
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
    }


@contextmanager
def _own_network():
    """Podman changes the packet filter of the namespace in which it publishes a port."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as usual:
        if libc.unshare(_NEW_NETWORK):
            give_up(f"no network namespace can be made: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run([need_server("ip", images.PATH), "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(usual.fileno(), _NEW_NETWORK) == 0


def _postgres_image():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return _imported(images.postgres_image, programs=Path(need_server("initdb", *debian)).parent)


def _redis_image():
    need_server("redis-server")
    return _imported(images.redis_image)


@cache
def _imported(describe, **options):
    """Import an image, unless an earlier run has."""
    image = describe(**options)
    sizes = {
        n: each.stat().st_size if isinstance(each, Path) else each
        for n, each in image.files.items()
        if not n.endswith(".pyc")
    }
    key = hashlib.sha256(repr((sorted(sizes.items()), image.links, image.changes)).encode())
    name = f"localhost/{image.name}:{key.hexdigest()[:12]}"
    with open(_IMAGES / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done := _IMAGES / name.removeprefix("localhost/")).exists():
            env = os.environ | _configure(_IMAGES, _IMAGES / "storage")
            command = ["podman", "import", "--quiet", *(f"--change={c}" for c in image.changes)]
            with tempfile.NamedTemporaryFile() as archive:
                image.write(archive)
                archive.flush()
                subprocess.run(
                    [*command, archive.name, name], env=env, check=True, stdout=subprocess.DEVNULL
                )
            done.touch()
    return name


if __name__ == "__main__":
    with podman() as own:
        made = {"python": own.python(), "postgres": _postgres_image(), "redis": _redis_image()}
        names = {f"{kind.upper()}_IMAGE": name for kind, name in made.items()}
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | names))
