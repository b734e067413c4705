"""redis-py against a real server."""

import pytest
import redis

from tests.support.outside import need_server, running
from tests.support.recorded import service, shown
from tests.support.servers import free_port, listening

pytestmark = pytest.mark.slow

SOURCE = """
    import redis.asyncio

    def work(client):
        client.set("price:1", 9.5, ex=60)
        price = client.get("price:1")
        pipeline = client.pipeline()
        pipeline.incr("visits").hgetall("price:1").get("absent")
        replies = pipeline.execute(raise_on_error=False)
        with client.pipeline() as watching:
            watching.watch("visits")
        return price, replies[0]

    async def awaited(port):
        async with redis.asyncio.Redis(host="127.0.0.1", port=port, db=3) as client:
            await client.set("price:1", 9.5, ex=60)
            price = await client.get("price:1")
            pipeline = client.pipeline()
            pipeline.incr("visits").hgetall("price:1").get("absent")
            replies = await pipeline.execute(raise_on_error=False)
            async with client.pipeline() as watching:
                await watching.watch("visits")
            return price, replies[0]

    def sessions(client):
        blob = client.get("app:session:7")
        return blob, client.get("session:7:theme"), client.hget("session:8", "cart")

    def secrets(client):
        client.hset("user:1", mapping={"name": "ann", "password": "hunter2"})
        client.set("reset_token:1", "open " + "sesame")
        found = client.hget("user:1", "password"), client.get("reset_token:1")
        everything = client.hgetall("user:1")
        try:
            client.auth("let" + "mein")
        except redis.RedisError:
            return found
"""


@pytest.fixture(scope="module")
def port():
    port = free_port()
    argv = [need_server("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with running(argv, lambda: listening(port)):
        yield port


@pytest.fixture
def client(port):
    with redis.Redis(host="127.0.0.1", port=port, db=3) as client:
        client.flushall()
        yield client


@pytest.mark.parametrize("name", ["work", "awaited"])
def test_commands_and_pipelines_are_recorded_once(tmp_path, client, port, name):
    with service(tmp_path, SOURCE) as app:
        result, recording = app.record(name, client if name == "work" else port)
    assert result == (b"9.5", 1)
    assert [(c.command, c.arguments, c.reply, c.pipelined) for c in recording.outgoing] == [
        ("SET", ("'price:1'", "9.5", "'EX'", "60"), "True", False),
        ("GET", ("'price:1'",), "b'9.5'", False),
        ("INCRBY", ("'visits'", "1"), "1", True),
        ("HGETALL", ("'price:1'",), "", True),
        ("GET", ("'absent'",), "None", True),
        ("WATCH", ("'visits'",), "True", False),
    ]
    _, get, _, wrong, *_ = recording.outgoing
    assert (get.database, get.exact) == (3, (b"price:1",)) and "client.get" in app.line_of(get)
    assert "WRONGTYPE" in wrong.error and "pipeline.execute" in app.line_of(wrong)


def test_what_a_secret_key_or_field_holds_is_hidden(tmp_path, client):
    with service(tmp_path, SOURCE) as app:
        result, recording = app.record("secrets", client)
    assert result == (b"hunter2", b"open sesame")
    assert recording.outgoing[0].arguments[1:] == ("'name'", "'ann'", "'password'", "[redacted]")
    assert not any(word in shown(recording) for word in ("hunter2", "open sesame", "letmein"))


def test_a_session_that_is_kept_as_one_string_is_hidden(tmp_path, client):
    client.set("app:session:7", "signed-blob")
    client.set("session:7:theme", "dark")
    client.hset("session:8", "cart", "mug")
    with service(tmp_path, SOURCE) as app:
        _, recording = app.record("sessions", client)
    assert [call.reply for call in recording.outgoing] == ["[redacted]", "b'dark'", "b'mug'"]
    assert "signed-blob" not in shown(recording)
