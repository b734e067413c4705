"""A probe that nobody's run has set still keeps the request's credentials out of its snapshots."""

import json

import pytest

from tests.support.puppet import puppet

pytestmark = pytest.mark.slow

WORK = """
def work(*given):
    return len(given)
"""
FLASK = """
from flask import Flask, request
app = Flask(__name__)

@app.post("/")
def view():
    body = request.get_json(silent=True) or request.form
    header, cookie = request.authorization.token, request.cookies["sid"]
    return str(work(header, cookie, request.args["api_key"], body["password"], body["city"]))
"""
DJANGO = """
import json
from django.conf import settings
from django.http import HttpResponse
from django.urls import path

def view(request):
    body = request.POST or json.loads(request.body)
    header, cookie = request.headers["authorization"][7:], request.COOKIES["sid"]
    work(header, cookie, request.GET["api_key"], body["password"], body["city"])
    return HttpResponse()

urlpatterns = [path("", view)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
from django.core.{kind} import get_{kind}_application
app = get_{kind}_application()
"""
FASTAPI = """
import json
from urllib.parse import parse_qsl
from fastapi import Depends, FastAPI, Request
app = FastAPI()

async def read(request: Request):
    text = (await request.body()).decode()
    body = dict(parse_qsl(text)) or json.loads(text)
    header, cookie = request.headers["authorization"][7:], request.cookies["sid"]
    return header, cookie, request.query_params["api_key"], body["password"], body["city"]

@app.post("/")
{kind} view(parts=Depends(read)):
    return work(*parts)
"""
APPS = {
    "flask": (FLASK, "wsgi"),
    "django": (DJANGO.format(kind="wsgi"), "wsgi"),
    "django-asgi": (DJANGO.format(kind="asgi"), "asgi"),
    "fastapi": (FASTAPI.format(kind="async def"), "asgi"),
    "fastapi-thread": (FASTAPI.format(kind="def"), "asgi"),
}
SEND = """
import asyncio, httpx
headers = {"Authorization": "Bearer 1-planted", "Cookie": "theme=dark; sid=2-planted"}
url, body = "http://shop/?api_key=3-planted", {"password": "4 planted!", "city": "Oslo-Nord"}

def wsgi(**content):
    client = httpx.Client(transport=httpx.WSGITransport(m.app))
    return client.post(url, headers=headers, **content).status_code

def asgi(**content):
    client = httpx.AsyncClient(transport=httpx.ASGITransport(m.app))
    return asyncio.run(client.post(url, headers=headers, **content)).status_code
"""


@pytest.mark.parametrize("name", APPS)
def test_credentials_under_ordinary_names_are_hidden(tmp_path, name):
    source, protocol = APPS[name]
    with puppet(tmp_path) as live:
        module = live.module(WORK + source)
        probe = live.probe(module, "work", template="{given}", sampling={"snapshotsPerSecond": 9})
        live.run(SEND)
        assert live(f"[{protocol}(data=body), {protocol}(json=body)]") == [200, 200]
        snapshots = live.snapshots(probe)

    assert len(snapshots) == 2
    for snapshot in snapshots:
        given = snapshot["captures"]["return"]["arguments"]["given"]["elements"]
        assert [each["value"] for each in given] == ["[redacted]"] * 4 + ["Oslo-Nord"]
        assert "planted" not in json.dumps(snapshot)
