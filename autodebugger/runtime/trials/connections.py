"""Keeps a fork off the database connections that the replica opened while it started.

All forks would otherwise share one session, and one that is killed would leave it in the middle
of an answer. A client that is not known here stays cut off: its fork then answers otherwise than
a cold start does, and trials fall back on cold starts.
"""

from __future__ import annotations

import _socket
import asyncio
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import compress, repeat
from typing import Any

_single: list[tuple[Callable[[Any], None], Any]] = []
"""The connections that the application holds itself, each with the way to open it again."""


def leave() -> None:
    """In the trial server: cut what is open, and empty the pools, which then refill themselves."""
    if not _cut_sockets():
        return
    _single.clear()
    for empty, pool in _instances(_POOLS):
        with suppress(Exception):
            empty(pool)
    gc.collect()
    _single.extend(_instances(_CONNECTIONS))


def reopen() -> None:
    """In a trial's fork."""
    for open_again, connection in _single:
        with suppress(Exception):
            open_again(connection)


def _cut_sockets() -> bool:
    """Closing would free the numbers, which the clients still hold. So put a dead end there."""
    listening, connected = set(), {}
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            end = _socket.socket(fileno=number)
            try:
                if end.getsockopt(_socket.SOL_SOCKET, _socket.SO_ACCEPTCONN):
                    listening.add(end.getsockname()[1:2])
                elif end.getpeername():
                    connected[number] = end.getsockname()[1:2]
            finally:
                end.detach()
    outgoing = [number for number, port in connected.items() if port not in listening]
    dead, other = _socket.socketpair()
    other.close()
    for number in outgoing:
        os.dup2(dead.fileno(), number, inheritable=False)
    dead.close()
    return bool(outgoing)


def _instances(ways: dict[str, Callable[[Any], None]]) -> list[tuple[Callable[[Any], None], Any]]:
    kinds = {}
    for path, way in ways.items():
        module, _, name = path.rpartition(".")
        if kind := getattr(sys.modules.get(module), name, None):
            kinds[kind] = way
    objects = gc.get_objects() if kinds else []
    found = compress(objects, map(issubclass, map(type, objects), repeat(tuple(kinds))))
    return [(way, each) for each in found for kind, way in kinds.items() if isinstance(each, kind)]


def _sqlalchemy(engine: Any) -> None:
    if engine.name != "sqlite":
        engine.pool = engine.pool.recreate()


def _django(wrapper: Any) -> None:
    if wrapper.vendor != "sqlite":
        wrapper.connection = None


def _redis(connection: Any) -> None:
    connection._sock = None


def _async_redis(connection: Any) -> None:
    connection._reader = connection._writer = None


class _RunningLoop:
    """Stands for the event loop that a fork has yet to make."""

    def __getattr__(self, name: str) -> Any:
        return getattr(asyncio.get_running_loop(), name)


def _asyncpg(pool: Any) -> None:
    pool._loop = _RunningLoop()
    for holder in pool._holders:
        holder._con = None


def _psycopg(connection: Any) -> None:
    if not connection.closed:
        connection.pgconn.reset()
        connection.pgconn.nonblocking = 1
        connection._prepared.clear()


def _psycopg2(connection: Any) -> None:
    if not connection.closed:
        autocommit, cursors = connection.autocommit, connection.cursor_factory
        sys.modules["psycopg2.extensions"].connection.__init__(connection, connection.dsn)
        connection.autocommit, connection.cursor_factory = autocommit, cursors


def _pymysql(connection: Any) -> None:
    if connection.open:
        connection.connect()


_POOLS = {
    "sqlalchemy.engine.Engine": _sqlalchemy,
    "django.db.backends.base.base.BaseDatabaseWrapper": _django,
    "redis.connection.AbstractConnection": _redis,
    "redis.asyncio.connection.AbstractConnection": _async_redis,
    "asyncpg.pool.Pool": _asyncpg,
}
_CONNECTIONS: dict[str, Callable[[Any], None]] = {
    "psycopg.Connection": _psycopg,
    "psycopg.AsyncConnection": _psycopg,
    "psycopg2.extensions.connection": _psycopg2,
    "pymysql.connections.Connection": _pymysql,
}
