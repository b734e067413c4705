"""Copies of PostgreSQL databases."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from autodebugger.replica.stores.interface import Instance, LeftOut, Query, Size, Store
from autodebugger.replica.stores.postgres import client, private, selection
from autodebugger.replica.stores.postgres.dump import Dump, Snapshot, large_among
from autodebugger.replica.stores.servers import PrivateServers


def measure(stores: Sequence[Store]) -> Size:
    size, whole = 0, True
    for store in stores:
        with Snapshot.open(store) as snapshot:
            client.programs(snapshot.major, *private.PROGRAMS)
            client.programs(snapshot.major, "pg_dump")
            large = large_among(snapshot.relations)
            size += sum(each.bytes for each in snapshot.relations if each not in large)
            whole = whole and not large
    return Size(size, whole)


@contextmanager
def pin(
    stores: Sequence[Store], servers: PrivateServers, *, scratch: bool = False
) -> Iterator["PostgresCopy"]:
    with ExitStack() as cleanup:
        yield PostgresCopy(stores, servers, cleanup)


class PostgresCopy:
    """The pin reads all that it can, so its transaction stays open only if rows must be chosen."""

    def __init__(
        self, stores: Sequence[Store], servers: PrivateServers, cleanup: ExitStack
    ) -> None:
        self._servers = servers
        self._dumps: list[Dump] = []
        self._unfinished: list[tuple[Snapshot, Dump]] = []
        folder = cleanup.enter_context(servers.folder())
        background = cleanup.enter_context(ThreadPoolExecutor(1))
        self._live = cleanup.enter_context(ExitStack())
        for store in {each.database: each for each in reversed(stores)}.values():
            with ExitStack() as reading:
                snapshot = reading.enter_context(Snapshot.open(store))
                if not self._dumps:
                    client.programs(snapshot.major, *private.PROGRAMS)
                    self._cluster = background.submit(
                        private.Cluster, servers, folder, snapshot.major
                    )
                dump = snapshot.read(cleanup.enter_context(servers.folder()))
                self._dumps.insert(0, dump)
                if large_among(dump.relations) or any(each.filtered for each in dump.relations):
                    self._unfinished.append((snapshot, dump))
                    self._live.push(reading.pop_all())

    @property
    def left_out(self) -> list[LeftOut]:
        return [each for dump in self._dumps for each in dump.left_out]

    @property
    def notes(self) -> list[str]:
        """How else the copy differs from the live databases, in sentences."""
        return list(dict.fromkeys(each for dump in self._dumps for each in dump.notes))

    def finish(self, queries: Sequence[Query]) -> None:
        with self._live:
            for snapshot, dump in self._unfinished:
                selection.complete(snapshot, dump, queries)
        self._cluster.result().fill(self._dumps)

    @contextmanager
    def instance(self) -> Iterator[Instance]:
        with (
            self._servers.folder() as folder,
            closing(private.PrivateInstance(self._cluster.result(), folder)) as instance,
        ):
            instance.start()
            yield instance
