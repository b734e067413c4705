"""A whole run, with no flag about data, on a service that uses MariaDB and Redis."""

import json
import subprocess

import httpx
import pytest
import redis

from tests.support.mysql import mysql_server
from tests.support.outside import need_server
from tests.support.repos import make_repo
from tests.support.servers import autodebugger, free_port, listening, serve, wait_for

pytestmark = pytest.mark.slow
APP = """
    import os

    import redis
    from flask import Flask
    from sqlalchemy import create_engine, text

    app = Flask(__name__)
    engine = create_engine(os.environ["DATABASE_URL"])
    cache = redis.Redis.from_url(os.environ["REDIS_URL"])


    @app.post("/buy/<int:item>")
    def buy(item):
        with engine.begin() as db:
            order = db.execute(text("INSERT orders (item) VALUES (:i)"), {"i": item}).lastrowid
            found = db.execute(text("SELECT price, discount FROM item WHERE id = :i"), {"i": item})
            price, discount = found.one()
            total = price + discount
        return {"order": order, "total": total, "sold": cache.incr("sold")}
"""
DATA = """
CREATE DATABASE shop; USE shop;
CREATE TABLE item (id INT PRIMARY KEY, price INT, discount INT); INSERT item VALUES (1, 50, 8);
CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, item INT); INSERT orders VALUES (6, 1);
CREATE USER app@'%' IDENTIFIED BY 'Pw9Planted'; GRANT ALL ON shop.* TO app@'%';
"""


@pytest.fixture
def cache_url(tmp_path):
    port = free_port()
    argv = [need_server("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: listening(port))
            yield f"redis://127.0.0.1:{port}/3"
        finally:
            server.kill()


def test_a_request_that_writes_is_fixed_and_the_live_data_sees_it_once(tmp_path, cache_url):
    repo = make_repo(tmp_path / "repo", {"app.py": APP, ".gitignore": "__pycache__\n"})
    cache = redis.Redis.from_url(cache_url)
    cache.set("sold", 20)
    with mysql_server(tmp_path) as live:
        live(DATA)
        url = f"mysql+pymysql://app:Pw9Planted@127.0.0.1:{live.port}/shop"
        env = {"DATABASE_URL": url, "REDIS_URL": cache_url}
        with serve(repo, ["{python}", "-m", "flask", "run", "-p", "{port}"], env=env) as server:
            assert httpx.post(f"{server.url}/buy/1").json()["order"] == 7
            # Only a trial on data as it was before our request can give this order and count.
            done = autodebugger(
                *("debug", f"{server.url}/buy/1", "-X", "POST", "--model=none", "--yes"),
                *("--expect-json", '{"order": 8, "total": 42, "sold": 22}', "--format=json"),
                cwd=repo,
            )
        result = json.loads(done.stdout)
        assert result["outcome"] == "fixed", done.stderr
        assert "price - discount" in result["fix"]["diff"]
        assert live("SELECT id FROM orders") == [(6,), (7,), (8,)]
        assert cache.get("sold") == b"22"
    assert "Pw9Planted" not in done.stdout + done.stderr
