import pytest
from fastapi.testclient import TestClient

from rooms import database
from rooms.api import app


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "FILE", str(tmp_path / "rooms.db"))
    with TestClient(app) as client:
        yield client
