"""Serving the application, on loopback only."""

import errno
import re
import secrets
import socket

import uvicorn

from autodebugger.settings import Settings
from autodebugger.support.errors import InputError
from autodebugger.web.api import build_app
from autodebugger.web.run_manager import RunManager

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


def make_server(desk: RunManager, token: str) -> uvicorn.Server:
    """Run it with `sockets=[listen(port)]`."""
    config = uvicorn.Config(
        build_app(desk, token),
        lifespan="off",
        ws="none",
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)
