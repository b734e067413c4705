"""Connections to SQLite or PostgreSQL, and migrations."""

import logging
import os
import queue
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from orders.config import config

log = logging.getLogger("orders.database")


class PoolTimeout(Exception):
    pass


def connect(url):
    if url.startswith("sqlite:///"):
        path = url.removeprefix("sqlite:///")
        return sqlite3.connect(path, check_same_thread=False, isolation_level=None)
    import psycopg

    return psycopg.connect(url, autocommit=True)


def migrate(url):
    with closing(connect(url)) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT)")
        applied = {name for (name,) in connection.execute("SELECT name FROM migrations")}
        for path in sorted(Path("migrations").glob("*.sql")):
            if path.stem not in applied:
                script = f"{path.read_text()} INSERT INTO migrations VALUES ('{path.stem}');"
                getattr(connection, "executescript", connection.execute)(f"BEGIN; {script} COMMIT;")


def query(connection, sql, *values):
    began = time.perf_counter()
    spelled = sql if isinstance(connection, sqlite3.Connection) else sql.replace("?", "%s")
    rows = connection.execute(spelled, values).fetchall()
    ms = (time.perf_counter() - began) * 1000
    if ms > config.getfloat("database", "slow_query_ms"):
        log.warning("Slow query took %.0f ms: %s", ms, sql)
    return rows


class Pool:
    def __init__(self):
        self.size = config.getint("database", "pool_size")
        self._free = queue.LifoQueue()
        for _ in range(self.size):
            self._free.put(connect(os.environ["DATABASE_URL"]))

    @property
    def in_use(self):
        return self.size - self._free.qsize()

    def take(self):
        try:
            return self._free.get(timeout=config.getfloat("database", "pool_timeout"))
        except queue.Empty:
            raise PoolTimeout(f"no free connection in the pool of {self.size}") from None

    def give_back(self, connection):
        self._free.put(connection)
