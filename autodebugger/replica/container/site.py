"""The containers of one run, as the place where its replicas and their copies of the data live."""

import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from autodebugger.replica import tree_copy as trees
from autodebugger.replica.confinement import Allowance
from autodebugger.replica.container import mounts, servers
from autodebugger.replica.container.clients import NO_DETACHING, Agent, Client, labelled
from autodebugger.replica.container.files import ContainerFiles
from autodebugger.replica.container.inside.sandbox_agent import LOCAL
from autodebugger.replica.container.paths import ImagePaths
from autodebugger.replica.container.sandbox import ImageSandbox, SandboxContainer
from autodebugger.replica.container.siblings import Siblings
from autodebugger.replica.lent import pytest_libraries
from autodebugger.replica.processes import swept_folder
from autodebugger.replica.sandbox import Origin, Sandbox, Site
from autodebugger.replica.start_command import StartCommand
from autodebugger.replica.stores.copies import Copies
from autodebugger.replica.stores.interface import Store
from autodebugger.replica.stores.servers import PrivateServers
from autodebugger.support.controls import Control
from autodebugger.support.errors import ReplicaError
from autodebugger.target.containers.placement import Placement
from autodebugger.target.service import Service

_LIBRARIES = Path("/.autodebugger-libraries")
_SHARED_MEMORY = "16g"
"""Only a limit. The copies of the data are kept there."""
_FILES = {"resolv.conf": "nameserver 127.0.0.1\n", "hosts": "127.0.0.1 localhost\n::1 localhost\n"}
_OF_URLS = re.compile(r"URL|URI|PREFIX|ROUTE|SCRIPT.NAME|(ROOT|BASE).PATH", re.IGNORECASE)
"""A variable or an option whose value, such as /api, is no folder though there is one so named."""


class ImageSite(Site):
    has_network = False
    _box: SandboxContainer

    def __init__(
        self, service: Service, placement: Placement, scratch: Path, cleanup: ExitStack
    ) -> None:
        """Begin to start the two agents, which takes a while."""
        self._service, self._placement, self._scratch = service, placement, scratch
        container, python = placement.container, str(service.cwd / service.python)
        self._name = f"autodebugger-{secrets.token_hex(6)}"
        self._run = cleanup.enter_context(labelled(container.engine))
        self._agent = cleanup.enter_context(
            Agent.start(
                [*self._run, *self._options(), "--entrypoint", python, container.image],
                f"a container of the image {container.image_name} for replicas",
                "_replica.container.inside.sandbox_agent",
                [str(scratch)],
            )
        )
        inside = Path(__file__).with_name("inside")
        sources = {
            f"_replica.{name}": (inside / f"{name}.py").read_text(encoding="utf-8")
            for name in ("link", "live_agent")
        }
        verb, *words = container.exec_words([python], user=placement.user)
        command = [container.engine.name, verb, NO_DETACHING, *words]
        self._live = cleanup.enter_context(
            Agent.start(
                command, f"the container {container.name}", "_replica.live_agent", (), sources
            )
        )
        self._live.end_if_silent()
        self._siblings = Siblings(container, self._live, cleanup.enter_context(ExitStack()))

    def _options(self) -> list[str]:
        package = Path(__file__).parents[2]
        shared = {self._scratch: True, package: False, package.resolve(): False}
        words = ["--name", self._name, "--user", "0:0", "--tmpfs", f"{LOCAL}:rw,exec,mode=1777"]
        words += ["--ipc", "shareable", "--shm-size", _SHARED_MEMORY]
        for path, writable in shared.items():
            words += mounts.option("bind", path, path, writable=writable)
        for library in pytest_libraries():
            words += mounts.option("bind", self.lend(library), library)
        for name, text in _FILES.items():
            (self._scratch / name).write_text(text, encoding="utf-8")
            words += mounts.option("bind", f"/etc/{name}", self._scratch / name)
        return [*words, *mounts.options(self._service, self._placement, [*shared])]

    def origin(
        self, allowance: Allowance, tree: Path, contents: trees.Contents, headroom: int
    ) -> Origin:
        """Complete `tree`, which is a copy of the checkout, with the container's own files."""
        if allowance.addresses:
            raise ReplicaError(
                "Replicas of a service in a container have no network.",
                f"Leave out {Control.REPLICA_ALLOW}. PostgreSQL, MySQL and Redis need none.",
            )
        service, placement = self._service, self._placement
        paths = ImagePaths(placement.folders, PurePosixPath(service.cwd), contents.code)
        kept = mounts.kept(service, placement)
        emptied = [each.destination for each in placement.container.mounts if each not in kept]
        self._box = SandboxContainer(self._agent, paths)
        files = ContainerFiles(self._live, tree, contents, paths, service.started, emptied)
        files.add_those_beside_the_code()
        texts = [*service.argv[1:], *(dict(service.env) | dict(allowance.env)).values()]
        files.add_databases(trees.named_paths(texts, tree, contents))
        return Origin(
            service.repo.resolve(),
            placement.port,
            tuple(map(Path, paths.environments)),
            self._command(allowance),
            allowance,
            self._scratch / "bytecode",
            placement.memory + headroom,
            copies=Copies(self._open_servers),
            site=self,
            live_socket=service.socket,
        )

    @property
    def paths(self) -> ImagePaths:
        return self._box.paths

    def _command(self, allowance: Allowance) -> StartCommand:
        service, paths = replace(self._service, port=self._placement.port), self.paths
        command = StartCommand.of(service, allowance.env, paths)
        routes = {
            name: value
            for name, value in service.env.items()
            if _OF_URLS.search(name) and value[:1] == "/" and name not in dict(allowance.env)
        }
        words = zip(["", *service.argv], service.argv, strict=False)
        kept = {
            paths.portable(word): word
            for before, word in words
            if _OF_URLS.search(before if word[:1] == "/" else word.partition("=")[0])
        }
        return replace(
            command,
            arguments=tuple(kept.get(word, word) for word in command.arguments),
            cwd=paths.cwd,
            env={**command.env, **routes},
        )

    @cached_property
    def _abilities(self) -> dict[str, int]:
        return dict(self._agent.call("abilities"))

    @property
    def supervised(self) -> bool:
        return bool(self._abilities["supervised"])

    @property
    def landlock(self) -> int:
        return self._abilities["landlock"]

    def gaps(self) -> list[str]:
        """The container has no network, and nothing of the user's to write to."""
        exposed = not self.supervised and mounts.kept(self._service, self._placement)
        return ["connecting to Unix sockets in the service's mounts"] if exposed else []

    def sandbox(self, origin: Origin, folder: Path, cleanup: ExitStack, forks: bool) -> Sandbox:
        return ImageSandbox(self._box, origin, folder, cleanup, forks)

    def located(self, store: Store) -> Store:
        return self._siblings.located(store)

    def lend(self, library: Path) -> Path:
        return _LIBRARIES / library.name

    def has_file(self, folder: Path, pattern: str) -> bool:
        return bool(self._agent.call("has_file", folder=folder, pattern=pattern))

    @contextmanager
    def _open_servers(self, image: str) -> Iterator[PrivateServers]:
        if not image:
            with PrivateServers.open() as local:
                yield local
            return
        options = ["--ipc", f"container:{self._name}", "--user", servers.USER]
        command = [*self._run, *options, "--entrypoint", "sh", image]
        what = "a container of the store's image for the copy"
        with swept_folder() as folder, closing(Client(command, what)) as shell:
            opened = servers.ImageServers(folder, shell, self._agent)
            self._box.servers.append(opened)
            yield opened
