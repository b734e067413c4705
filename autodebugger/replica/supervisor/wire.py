"""The few messages of PostgreSQL's, MySQL's and Redis's protocols that the supervisor reads."""

import re
import socket
import struct
from collections.abc import Iterator
from typing import Final

POSTGRESQL: Final = "PostgreSQL"
MYSQL: Final = "MySQL"
REDIS: Final = "Redis"

CANCEL, ASKS_TLS, ASKS_GSS = (struct.pack("!HH", 1234, code) for code in (5678, 5679, 5680))

_WITH_DATABASE, _COMPRESS, _TLS, _LONG_AUTH, _ZSTD = 1 << 3, 1 << 5, 1 << 11, 1 << 21, 1 << 26
_REDIS_COMMAND = re.compile(rb"\*\d+\r\n\$\d+\r\n(\w+)\r\n(?:\$\d+\r\n([^\r]{0,40}))?")


def take(end: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := end.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def refusal(kind: str, what: str, turn: int) -> bytes:
    """An error in the driver's own protocol, so that the service's exception says why."""
    text = f"A replica may not open {what}".encode()
    if kind == POSTGRESQL:
        fields = b"SFATAL\0VFATAL\0C42501\0M" + text + b"\0\0"
        return b"E" + struct.pack("!I", len(fields) + 4) + fields
    if kind == MYSQL:
        return as_mysql_packet(turn, b"\xff\x14\x04#42000" + text)
    return b"-ERR " + b" ".join(text.split()) + b"\r\n"


def postgresql_start(end: socket.socket) -> bytes:
    """A connection's first message, which has no type."""
    head = take(end, 4)
    return head + take(end, int.from_bytes(head, "big") - 4)


def postgresql_message(end: socket.socket) -> bytes:
    return take(end, 1) + postgresql_start(end)


def postgresql_options(start: bytes) -> dict[str, str]:
    words = start[8:-2].decode(errors="surrogateescape").split("\0")
    given = {"user": "", **dict(zip(words[::2], words[1::2], strict=False))}
    return given | {"database": given.get("database") or given["user"]}


def with_postgresql_options(start: bytes, given: dict[str, str]) -> bytes:
    words = "".join(f"{name}\0{value}\0" for name, value in given.items())
    body = start[4:8] + words.encode(errors="surrogateescape") + b"\0"
    return struct.pack("!I", len(body) + 4) + body


def mysql_packet(end: socket.socket) -> tuple[int, bytes]:
    """Its turn in the exchange, and its body."""
    head = take(end, 4)
    return head[3], take(end, int.from_bytes(head[:3], "little"))


def as_mysql_packet(turn: int, body: bytes) -> bytes:
    return struct.pack("<I", len(body) | turn % 256 << 24) + body


def offers_tls(greeting: bytes) -> bool:
    return bool(struct.unpack_from("<H", greeting, greeting.index(0) + 14)[0] & _TLS)


def mysql_offering(greeting: bytes, *, tls: bool) -> bytes:
    """The greeting, with no offer of compression, which would hide the statements."""
    changed, at = bytearray(greeting), greeting.index(0) + 14
    low, middle, high = struct.unpack_from("<H3sH", greeting, at)
    low = low & ~(_TLS | _COMPRESS) | (_TLS if tls else 0)
    struct.pack_into("<H3sH", changed, at, low, middle, high & ~(_ZSTD >> 16))
    return bytes(changed)


def wants_tls(login: bytes) -> bool:
    return bool(_flags(login) & _TLS)


def mysql_login(login: bytes) -> tuple[str, bytes, str]:
    """The user, the proof of the password, and the database."""
    _, proof, database, end = _login_parts(login)
    user = login[32 : login.index(0, 32)]
    name = login[database:end].decode(errors="replace")
    return user.decode(errors="replace"), login[proof:database], name


def with_mysql_login(login: bytes, user: str, database: str) -> bytes:
    """The same login without TLS, for another user and database."""
    after_user, _, at, end = _login_parts(login)
    head = struct.pack("<I", _flags(login) & ~_TLS) + login[4:32]
    return head + user.encode() + login[after_user:at] + database.encode() + login[end:]


def _flags(login: bytes) -> int:
    return int.from_bytes(login[:4], "little")


def _login_parts(login: bytes) -> tuple[int, int, int, int]:
    """Where the user ends, the proof begins, and the database begins and ends."""
    after_user = login.index(0, 32)
    size, proof = login[after_user + 1], after_user + 2
    if size == 0xFC and _flags(login) & _LONG_AUTH:
        size, proof = int.from_bytes(login[proof : proof + 2], "little"), proof + 2
    database = proof + size
    named = login[database:].partition(b"\0")[0] if _flags(login) & _WITH_DATABASE else b""
    return after_user, proof, database, database + len(named)


def redis_commands(data: bytes) -> Iterator[tuple[str, str]]:
    """The name and first argument of each command that begins in `data`."""
    for name, argument in _REDIS_COMMAND.findall(data):
        yield name.decode().upper(), argument.decode("latin-1")
