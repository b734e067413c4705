"""Copies of a real Redis server."""

import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
import redis

from autodebugger.replica.stores import redis as adapter
from autodebugger.replica.stores.interface import LeftOut, RecordedQuery, Store, StoreError
from autodebugger.replica.stores.redis.instance import DumpedKey, Keyspace, RedisInstance
from autodebugger.replica.stores.servers import PrivateServers
from autodebugger.support.errors import InputError
from tests.support.outside import need_server
from tests.support.servers import free_port, listening, wait_for

pytestmark = pytest.mark.slow
PASSWORD = "a pass'word"


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    port = free_port()
    argv = [need_server("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    argv += ["--requirepass", PASSWORD, "--dir", tmp_path_factory.mktemp("redis")]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: listening(port))
            yield port
        finally:
            server.kill()


@pytest.fixture
def live(port):
    with redis.Redis(port=port, host="127.0.0.1", password=PASSWORD) as client:
        client.flushall()
        client.mset({"a": 1, b"\xff": b"\0\xfe"})
        client.rpush("queue", "x", "y")
        client.hset("user", mapping={"name": "Zoë", "visits": 1})
        client.sadd("tags", *(f"t{n}" for n in range(300)))
        client.zadd("scores", {"p": 1})
        client.xadd("events", {"k": "v"}, id="1-1")
        for name, number in (("one", 1), ("foreign", 2)):
            client.set(name, number)
            client.move(name, number)
        yield client


@pytest.fixture
def stores(port):
    return [Store("Redis", "127.0.0.1", port, number, "", PASSWORD) for number in "01"]


@contextmanager
def pinned(stores):
    with PrivateServers.open() as servers, adapter.pin(stores, servers) as copy:
        yield copy


@contextmanager
def served(stores, queries=()):
    with pinned(stores) as copy:
        copy.finish(queries)
        with copy.instance() as instance, connect(instance) as client:
            yield instance, client


def connect(instance, **options):
    return redis.Redis(unix_socket_path=instance.route.host, **{"password": PASSWORD} | options)


def contents(client):
    return {
        key: client.smembers(key) if client.type(key) == b"set" else client.dump(key)
        for key in client.scan_iter()
    }


def listed(writes):
    return [(w.database, w.target, w.action, w.before, w.after) for w in writes]


def test_the_copy_is_from_before_the_request_and_only_reads(live, stores):
    before = contents(live)
    live.config_resetstat()
    with pinned(stores) as copy:
        sent = {name.removeprefix("cmdstat_").split("|")[0] for name in live.info("commandstats")}
        live.set("a", "later")
        copy.finish([])
        with copy.instance() as first, copy.instance() as second:
            assert contents(connect(first)) == before
            assert connect(first, db=1).get("one") == b"1"
            assert connect(first, db=2).dbsize() == 0
            connect(first).set("a", "mine")
            assert (connect(second).get("a"), live.get("a")) == (b"1", b"later")
        assert copy.left_out == []
    assert sent <= {"config", "auth", "client", "info", "select", "scan", "memory", "dump", "pttl"}


def test_a_reset_lists_and_undoes_each_kind_of_write(live, stores):
    with served(stores) as (instance, client):
        client.incr("a")
        client.delete(b"\xff")
        client.rpush("queue", "z")
        client.hincrby("user", "visits")
        client.srem("tags", "t1")
        client.xadd("events", {"k": "w"}, id="2-1")
        client.expire("scores", 100)
        client.eval("redis.call('select', 5); redis.call('hset', 'job', 'f', 'send')", 0)
        so_far = instance.writes()
        assert client.get("a") == b"2"
        assert instance.reset() == so_far
        assert listed(so_far) == [
            ("0", "a", "update", "1", "2"),
            ("0", "events", "update", {}, {"2-1": {"k": "w"}}),
            ("0", "queue", "update", [], ["z"]),
            ("0", "tags", "update", ["t1"], []),
            ("0", "user", "update", {"visits": "1"}, {"visits": "2"}),
            ("0", "\\xff", "delete", "\0\\xfe", None),
            ("5", "job", "insert", None, {"f": "send"}),
        ]
        assert client.xrange("events") == live.xrange("events")
        assert contents(client) | {b"events": 0} == contents(live) | {b"events": 0}
        assert (client.ttl("scores"), connect(instance, db=5).dbsize()) == (-1, 0)
        assert instance.reset() == []


def test_a_flush_is_undone_in_its_own_database(live, stores):
    with served(stores) as (instance, client):
        client.flushdb()
        client.set("new", 1)
        assert listed(instance.reset()) == [
            ("0", "*", "truncate", None, None),
            ("0", "new", "insert", None, "1"),
        ]
        assert contents(client) == contents(live)


def test_a_reset_sends_no_more_commands_for_more_data(live, stores):
    def commands():
        with served(stores) as (instance, client):
            client.incr("a")
            before = client.info("stats")["total_commands_processed"]
            instance.reset()
            return client.info("stats")["total_commands_processed"] - before

    few = commands()
    live.mset({f"k{n}": n for n in range(2000)})
    assert commands() == few


def test_keys_do_not_expire_and_a_ttl_that_was_read_starts_anew(live, stores):
    live.set("window", 1, ex=600)
    live.set("brief", 1, ex=120)
    with served(stores, [RecordedQuery("TTL", [b"window"])]) as (instance, client):
        assert client.ttl("brief") > 86_400
        instance.begin()
        assert 570 < client.ttl("window") <= 600
        assert instance.reset() == []
        assert client.ttl("window") > 86_400


def test_what_a_killed_trial_left_running_is_ended(live, stores):
    with served(stores) as (instance, client), socket.socket(socket.AF_UNIX) as raw:
        raw.connect(instance.route.host)
        raw.sendall(f'AUTH "{PASSWORD}"\r\nDEL queue\r\nBLPOP queue 0\r\n'.encode())
        wait_for(lambda: client.info("clients")["blocked_clients"])
        instance.reset()
        assert client.llen("queue") == 2

        raw.sendall(b"""EVAL "redis.call('set', 'a', 9) while true do end" 0\r\n""")
        time.sleep(0.1)
        assert {write.target for write in instance.reset()} == {"*"}
        assert connect(instance).get("a") == b"1"


def test_the_copy_refuses_to_reach_out_or_be_reconfigured(live, stores, port, tmp_path):
    with served(stores) as (_, client):
        for command in (
            ("REPLICAOF", "127.0.0.1", port),
            ("MIGRATE", "127.0.0.1", port, "a", 3, 100),
            ("CONFIG", "SET", "dir", str(tmp_path)),
            ("MODULE", "LOAD", str(tmp_path / "none.so")),
            ("ACL", "SETUSER", "default", "+@all"),
            ("SWAPDB", 0, 1),
            ("SAVE",),
        ):
            with pytest.raises(redis.ResponseError, match=r"no permissions|not allowed"):
                client.execute_command(*command)


def test_of_a_large_store_the_keys_that_were_read_are_copied(live, stores, monkeypatch):
    monkeypatch.setattr(adapter, "WHOLE_COPY_KEYS", 3)
    assert not adapter.measure(stores).whole
    with pinned(stores[:1]) as copy:
        live.set("missed", "filled")
        copy.finish(
            [RecordedQuery("MGET", ["a", "missed"]), RecordedQuery("SET", ["missed", "filled"])]
        )
        with copy.instance() as instance:
            assert connect(instance).keys() == [b"a"]
        assert copy.left_out == [LeftOut("0", "*", 1, 8)]


def test_a_key_that_would_stall_the_live_server_is_left_out(live, stores):
    live.setrange("huge", adapter.MAX_KEY_BYTES, "x")
    with pinned(stores) as copy:
        assert ["`huge`" in note for note in copy.notes] == [True]


def test_queries(live, stores):
    with served(stores) as (instance, _):
        assert instance.query("lrange 'queue' 0 -1", "0").rows == [["x"], ["y"]]
        assert instance.query("GET one", "1").rows == [["1"]]
        for text in ("", "GET 'a", "NONSENSE", "GET queue", "SHUTDOWN"):
            with pytest.raises(InputError):
                instance.query(text, "0")


def test_a_named_user_logs_in_to_the_copy(live, stores):
    live.execute_command("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-memory")
    with pinned([replace(stores[0], user="app", password="pw")]) as copy:
        copy.finish([])
        with copy.instance() as instance:
            assert connect(instance, username="app", password="pw").get("a") == b"1"


def test_failures_say_their_reason(live, stores, monkeypatch):
    def reason(**changes):
        with pytest.raises(StoreError) as caught, served([replace(stores[0], **changes)]):
            pass
        return caught.value.reason

    live.execute_command("ACL", "SETUSER", "narrow", "on", ">pw", "~*", "+@all", "-dump")
    assert reason(password="wrong") == reason(password="") == "login"
    assert reason(user="narrow", password="pw") == "permission"
    assert reason(port=free_port()) == "unreachable"
    monkeypatch.setenv("PATH", "")
    assert reason() == "programs"


def crc64(data):
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x95AC9329AC4BC9B5 if crc & 1 else 0)
    return crc.to_bytes(8, "little")


@pytest.mark.parametrize(
    ("payload", "reason"),
    [(b"\0\x01x\xff\0", "programs"), (b"\x07\x81" + b"\x45" * 8 + b"\0\x09\0", "extension")],
    ids=["a newer format", "a module's type"],
)
def test_a_key_that_our_server_cannot_read_is_explained(live, stores, payload, reason):
    snapshot = Keyspace(stores, {0: {b"k": DumpedKey(payload + crc64(payload), None)}})
    with PrivateServers.open() as servers, pytest.raises(StoreError) as caught:
        RedisInstance(need_server("redis-server"), servers, snapshot)
    assert caught.value.reason == reason
