"""Copies in scratch databases on the service's own PostgreSQL server."""

import subprocess
import sys
import time

import pytest

from autodebugger.replica.stores import postgres
from autodebugger.replica.stores.interface import StoreError
from autodebugger.support.errors import InputError
from tests.support.postgres import copied, new_database, sql, store_at

pytestmark = pytest.mark.slow

SCHEMA = """
CREATE EXTENSION dblink;
CREATE ROLE {user} LOGIN {rights};
GRANT ALL ON SCHEMA public TO {user};
SET ROLE {user};
CREATE TABLE item (id serial PRIMARY KEY, name text);
CREATE TABLE part (item int REFERENCES item ON DELETE CASCADE);
INSERT INTO item (name) VALUES ('a'), ('b'); INSERT INTO part VALUES (1);
CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM item;
"""
OURS = """SELECT datname FROM pg_database WHERE datname ~ 'autodebugger'
    UNION ALL SELECT rolname FROM pg_roles WHERE rolname ~ 'autodebugger'"""


def service(user, rights):
    url = new_database(SCHEMA.format(user=user, rights=rights))
    return url.replace("postgres@", f"{user}@")


@pytest.mark.parametrize(
    ("user", "rights"), [("mighty", "SUPERUSER"), ("maker", "CREATEDB CREATEROLE")]
)
def test_a_scratch_database_is_reset_kept_apart_and_dropped(user, rights):
    url = service(user, rights)
    store = store_at(url)
    with copied([store], scratch=True) as (copy, instance):

        def rows(text):
            return instance.query(text, store.database).rows

        assert list(instance.route.databases) == [store.database]
        rows("DELETE FROM item WHERE id = 1; INSERT INTO item (name) VALUES ('c')")
        assert [(each.action, each.target) for each in instance.reset()] == [
            *(("delete", "item"), ("insert", "item"), ("delete", "part"))
        ]
        rows("ALTER TABLE item ADD more int")
        instance.reset()
        assert rows("SELECT *, nextval('item_id_seq') FROM item, total") == [
            [1, "a", 2, 3],
            [2, "b", 2, 4],
        ]
        for text in (
            f"ALTER DATABASE {store.database} CONNECTION LIMIT 0",
            f"SET ROLE {user}",
            "CREATE DATABASE more",
            "CREATE EXTENSION dblink",
            "SELECT dblink_connect('host=/nowhere')",
        ):
            with pytest.raises(InputError, match=r"must be owner|permission denied|does not exist"):
                rows(text)
        assert "The copy lacks dblink, which reaches other servers." in copy.notes
        postgres.sweep([store])
        assert len(sql(url, OURS)) == 3
    assert sql(url, OURS) == []
    assert sql(url, "TABLE item") == [(1, "a"), (2, "b")]


def test_a_user_who_cannot_make_a_restricted_role_gets_no_scratch_database():
    store = store_at(service("plain", "CREATEDB"))
    with pytest.raises(StoreError, match="CREATEROLE"), copied([store], scratch=True):
        pass


def test_the_next_command_drops_what_a_killed_one_left():
    url = new_database("CREATE TABLE item (id int)")
    script = f"""if True:
        import os
        from tests.support.postgres import copied, store_at
        with copied([store_at({url!r})], scratch=True):
            os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert len(sql(url, OURS)) == 3
    while sql(url, "SELECT pid FROM pg_stat_activity WHERE application_name ~ 'autodebugger'"):
        time.sleep(0.01)
    postgres.sweep([store_at(url)])
    assert sql(url, OURS) == []
