"""The SQLite file."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

FILE = "rooms.db"
SCHEMA = Path(__file__).with_name("schema.sql")


@contextmanager
def transaction():
    with closing(sqlite3.connect(FILE)) as db, db:
        db.row_factory = sqlite3.Row
        yield db


def prepare():
    with transaction() as db:
        db.executescript(SCHEMA.read_text(encoding="utf-8"))
