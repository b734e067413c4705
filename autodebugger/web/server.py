"""The web server, on loopback only: the API, the page's files, and errors that say what to do."""

import errno
import re
import secrets
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from autodebugger.settings import Settings
from autodebugger.support.errors import AutoDebuggerError, InputError
from autodebugger.web.access_guard import AccessGuard
from autodebugger.web.assets import MEDIA_TYPES, assets
from autodebugger.web.errors import status_of
from autodebugger.web.routes import router
from autodebugger.web.run_manager import RunManager
from autodebugger.web.stream import Streams

HOST = "127.0.0.1"
USUAL_PORT = 7878
_TOKEN = re.compile(r"[\w.~+/=-]{8,512}", re.ASCII)


def choose_token(settings: Settings) -> str:
    if settings.web_token is None:
        return secrets.token_urlsafe(24)
    if not _TOKEN.fullmatch(token := settings.web_token.get_secret_value()):
        raise InputError(
            "AD_WEB_TOKEN is too short, or is no bearer token.",
            "Use 8 or more letters, digits and -._~+/=, or unset it to have one generated.",
        )
    return token


def listen(port: int | None) -> socket.socket:
    """With no port, the usual one, or any if that is taken."""
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        why = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise InputError(f"Cannot listen on port {port}: {why}.", "Choose another.") from error


def make_server(manager: RunManager, token: str) -> uvicorn.Server:
    """Run it with `sockets=[listen(port)]`."""
    config = uvicorn.Config(
        build_app(manager, token),
        lifespan="off",
        ws="none",
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def build_app(manager: RunManager, token: str) -> ASGIApp:
    app = _api()
    app.state.manager, app.state.streams = manager, Streams(manager)
    app.get("/", include_in_schema=False)(_index)
    app.get("/static/{name}", include_in_schema=False)(_asset)
    app.exception_handler(AutoDebuggerError)(_foreseen)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(HTTPException)(_unrouted)
    app.exception_handler(Exception)(_unforeseen)
    return AccessGuard(app, token)


def openapi_document() -> dict[str, Any]:
    """What `/api/openapi.json` serves."""
    return _api().openapi()


def _api() -> FastAPI:
    app = FastAPI(
        title="Auto Debugger",
        version="1",
        summary="Start, watch and steer runs. Every request needs the server's bearer token.",
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(router)
    return app


async def _index() -> Response:
    return await _asset("index.html")


async def _asset(name: str) -> Response:
    if name not in assets():
        raise HTTPException(404)
    return Response(assets()[name], media_type=MEDIA_TYPES[Path(name).suffix])


async def _foreseen(request: Request, error: AutoDebuggerError) -> Response:
    return _failure(status_of(error), str(error))


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    """The value is not repeated, since it may hold a credential."""
    faults = (
        f"{'.'.join(map(str, fault['loc'][1:])) or fault['loc'][0]}: {fault['msg']}"
        for fault in error.errors()[:5]
    )
    return _failure(400, f"{'; '.join(faults).replace('Value error, ', '')}.")


async def _unrouted(request: Request, error: HTTPException) -> Response:
    said = f"{error.detail}. /api/openapi.json describes the API."
    return _failure(error.status_code, said, error.headers)


async def _unforeseen(request: Request, error: Exception) -> Response:
    return _failure(500, "Auto Debugger hit a fault of its own. The server's output has more.")


def _failure(status: int, error: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"error": error.encode(errors="replace").decode()}, status, headers)
