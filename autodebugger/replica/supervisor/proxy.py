"""The proxy between a replica and an allowed endpoint. It reads which database is asked for.

In a dry run there is no server. The proxy then plays one, just until it has seen the login.
"""

from __future__ import annotations

import re
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import BinaryIO

from ..inside.plan import Plan, spelled
from . import wire
from .wire import MYSQL, POSTGRESQL, REDIS

_SILENCE_SECONDS = 1.0
"""In a dry run, a client that says nothing for this long is taken to await MySQL's greeting."""
_USUAL_PORTS = {5432: POSTGRESQL, 6379: REDIS, 6380: REDIS}

_ASKS_PASSWORD = b"R\0\0\0\x08\0\0\0\x03"
SALT = b"abcdefghijklmnopqrst"
"""What the MySQL of a dry run has passwords hashed with."""
_INIT_DB, _QUERY, _CHANGE_USER, _PREPARE = b"\x02", b"\x03", b"\x11", b"\x16"
_GREETING = (
    b"\x0a8.0.36\0\x01\0\0\0abcdefgh\0"
    + struct.pack("<HBHHB10x", 0xF7DF, 45, 2, 0x003F, 21)
    + b"ijklmnopqrst\0mysql_native_password\0"
)
_STRINGS_AND_COMMENTS = re.compile(r"'[^'\\]*(?:\\.[^'\\]*)*'|/\*(?!!).*?\*/", re.DOTALL)
_USE = re.compile(r"(?:^|;)[\s\0\1]*use\b\s*`?([^`;\s]+)", re.IGNORECASE)
_QUALIFIER = re.compile(
    r"\b(?:from|into|update|table|join|call)\s+`?([\w$]+)`?\s*\.", re.IGNORECASE
)
_CATALOGS = ("information_schema", "performance_schema", "mysql")

_SELECT_FAILED = re.compile(rb"(^|\n)-(ERR (DB index|SELECT is not)|NOPERM[^\r]*'select')")
_NO_KEYS = {"AUTH", "HELLO", "CLIENT", "PING", "ECHO", "INFO", "COMMAND", "QUIT", "RESET"}
_WHOLE_SERVER = re.compile(
    r"(FLUSHALL|SWAPDB|MOVE|MIGRATE|S?PUBLISH|SHUTDOWN|REPLICAOF|SLAVEOF|DEBUG|CONFIG SET"
    r"|CLIENT (KILL|PAUSE)|(SCRIPT|FUNCTION) FLUSH)\b"
)

_SQL_WRITE = re.compile(
    rb"(?:insert|replace|merge)\s+(?:ignore\s+)?into\b|delete\s+from\b|update\s.{1,200}?\sset\b"
    rb"|(?:truncate|call)\s|(?:alter|drop)\s+(?!database)\w+\s|(?:next|set)val\("
    rb"|create\s+(?!database|temp)\w+\s(?!if not)|\sfrom\s+stdin",
    re.IGNORECASE | re.DOTALL,
)
_REDIS_READ = re.compile(
    r"[HM]?GET|H?(EXISTS|KEYS)|H(GETALL|MGET|VALS)|[HSZ]?SCAN|(H|L|X|STR)LEN|[SZ]CARD|P?TTL|TYPE"
    r"|\w*RANGE(BY\w+)?|S\w*MEMBERS?|Z\w*(SCORE|RANK|COUNT)|LINDEX|SELECT|MULTI|EXEC|\w*WATCH"
)


def serve(
    plan: Plan, client: socket.socket, server: socket.socket | None, host: str, port: int
) -> None:
    """Relay until either side hangs up, or the replica asks for what it may not have."""
    link = _Link(plan, client, server, host, port)
    try:
        with suppress(OSError, EOFError, ValueError, IndexError, struct.error):
            link.serve()
    finally:
        for end in filter(None, (client, server)):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class _Link:
    def __init__(
        self, plan: Plan, client: socket.socket, server: socket.socket | None, host: str, port: int
    ) -> None:
        self.plan, self.client, self.server, self.host, self.port = plan, client, server, host, port
        self.address = spelled(host, port)
        self.access = plan.access.get(self.address)
        self.login: dict[str, object] = {}
        """In a dry run, what the client has shown of it."""
        self.tell: Callable[..., None] = plan.tell
        self.database = ""
        self.wrote = False
        self.turn = 2
        """Of MySQL's next packet."""
        self.answers = threading.Thread(target=self._pass_answers, daemon=True)
        self.kind = ""
        self.opened = False
        self.settled = threading.Event()
        """Clear while Redis has yet to answer a SELECT."""
        self.settled.set()

    def serve(self) -> None:
        ends = [end for end in (self.client, self.server) if end]
        for end in ends:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ready = select.select(ends, [], [], None if self.server else _SILENCE_SECONDS)[0]
        first = ready[0].recv(8, socket.MSG_PEEK) if ready else b""
        if self.client not in ready:
            self.kind = MYSQL if not ready or first[3:5] == b"\0\x0a" else ""
        elif re.match(rb"\*\d+\r", first):
            self.kind = REDIS
        elif re.match(rb"\0\0..(\0\x03|\x04\xd2)", first, re.DOTALL):
            self.kind = POSTGRESQL
        elif first[:2] == b"\x16\x03":
            known = [kind for kind, _ in self.access["live"]] if self.access else []
            self.kind = _USUAL_PORTS.get(self.port, known[0] if known else "")
            if self.kind and not self._is_separate():
                self._refuse_encryption()
            if self.kind:
                self._note_write()
        elif first and not re.match(rb"[A-Z]{3,7} ", first):
            self._note_write()  # Neither HTTP nor a protocol that we read: perhaps a store's.
        if self.kind and not self._is_separate():
            {POSTGRESQL: self._postgresql, MYSQL: self._mysql, REDIS: self._redis}[self.kind]()
        else:
            self._pass_everything()

    @contextmanager
    def _logging_in(self) -> Iterator[None]:
        """A client that lacks a password or TLS hangs up, and its request may end at once."""
        with nullcontext(self.tell) if self.server else self.plan.telling() as self.tell:
            yield
        self.tell = self.plan.tell

    def _postgresql(self) -> None:
        with self._logging_in():
            self._postgresql_login()
        self._pass_everything()

    def _postgresql_login(self) -> None:
        while (start := wire.postgresql_start(self.client))[4:8] in (wire.ASKS_TLS, wire.ASKS_GSS):
            if start[4:8] == wire.ASKS_TLS:
                self._need_plain_text()
            self.client.sendall(b"N")
            self._need_answer()
        if start[4:8] != wire.CANCEL:
            given = wire.postgresql_options(start)
            if not self.server:
                self.login["user"] = given["user"]
                self.client.sendall(_ASKS_PASSWORD)
                with suppress(OSError, EOFError):  # A client with no password hangs up.
                    password = wire.postgresql_message(self.client)[5:-1]
                    self.login["password"] = password.decode(errors="replace")
            self._open(given["database"])
        self._forward(start)

    def _mysql_login(self) -> int:
        """Returns the turn of the client's last packet."""
        greeting = wire.mysql_packet(self.server)[1] if self.server else _GREETING
        if offered := wire.offers_tls(greeting):
            self._need_plain_text()
        self.client.sendall(wire.as_mysql_packet(0, wire.mysql_offering(greeting, tls=False)))
        if offered or not self.server:
            self._need_answer()
        turn, login = wire.mysql_packet(self.client)
        if wire.wants_tls(login):
            self._refuse_encryption()
        user, proof, name = wire.mysql_login(login)
        self.login = {"user": user, "proof": proof.hex()}
        if proof and not self.server:
            self.client.sendall(wire.as_mysql_packet(turn + 1, b"\xfemysql_clear_password\0"))
            with suppress(OSError, EOFError):  # Some clients never send it as it is.
                turn, password = wire.mysql_packet(self.client)
                self.login["password"] = password.removesuffix(b"\0").decode(errors="replace")
        self.turn = turn + 1
        if name:
            self._open(name)
        self._forward(wire.as_mysql_packet(turn, login))
        return turn

    def _mysql(self) -> None:
        with self._logging_in():
            turn = self._mysql_login()
        if self.server:
            self.answers.start()
        while True:
            if not self.server:
                self.client.sendall(wire.as_mysql_packet(turn + 1, b"\0\0\0\2\0\0\0"))
            turn, body = wire.mysql_packet(self.client)
            if turn == 0:
                self.turn = 1
                self._mysql_command(body[:1], body[1:].decode(errors="replace"))
            self._forward(wire.as_mysql_packet(turn, body))

    def _mysql_command(self, command: bytes, text: str) -> None:
        if command == _INIT_DB:
            self._open(text)
        elif command == _CHANGE_USER:
            self._refuse(f"another session on the live service's {MYSQL} server at {self.address}")
        elif command in (_QUERY, _PREPARE):
            code = _STRINGS_AND_COMMENTS.sub(" ", text)
            for name in _USE.findall(code):
                self._open(name)
            for name in () if self.opened else _QUALIFIER.findall(code):
                if name.lower() not in _CATALOGS:
                    self._open(name)
            for _, name in self.access["live"] if self.access else ():
                word = rf'[`"]?(?<![\w$]){re.escape(name)}(?![\w$])[`"]?'
                if re.search(
                    rf"{word}\s*\.|(database|schema)\s+(if\s+exists\s+)?{word}", code, re.I
                ):
                    self._open(name)

    def _redis(self) -> None:
        with self.client.makefile("rb") as reader:
            self._redis_commands(reader)

    def _redis_commands(self, reader: BinaryIO) -> None:
        selected = "0"
        if self.server:
            self.answers.start()
        while True:
            raw = [reader.readline()]
            for _ in range(int(raw[0][1:])):
                raw.append(reader.readline())
                raw.append(reader.read(int(raw[-1][1:]) + 2))
            words = [each[:-2][:40].decode("latin-1").upper() for each in raw[2::2]]
            if words[0] in ("AUTH", "HELLO") and "AUTH" in words:
                given = [each[:-2].decode(errors="replace") for each in raw[2::2]]
                *user, password = given[words.index("AUTH") + 1 :][:2]
                self.login = {"user": "".join(user), "password": password}
            if words[0] == "SELECT":
                self._open(selected := str(int(words[1])))
                if self.server:
                    self.settled.clear()
            elif words[0] == "RESET":
                selected = "0"
            elif words[0] not in _NO_KEYS:
                self._open(selected)
            if not self.server:
                hello = b"%1\r\n+proto\r\n:3\r\n"
                known = {"HELLO": hello, "PING": b"+PONG\r\n", "GET": b"$-1\r\n"}
                self.client.sendall(known.get(words[0], b"+OK\r\n"))
            elif found := _WHOLE_SERVER.match(" ".join(words[:2])):
                self._refuse(f"all of the {REDIS} server at {self.address}, with {found[0]}")
            elif words[0] == "COPY" and "DB" in words[3:]:
                self._open(words[words.index("DB", 3) + 1])
            self._forward(b"".join(raw))
            self.settled.wait(_SILENCE_SECONDS)

    def _open(self, name: str) -> None:
        """Return only if the replica may have this database."""
        what = f"the {self.kind} database `{name}` at {self.address}"
        if not self.access:
            self._tell(name)
            if self.kind != REDIS:
                self._refuse(what)
        elif [self.kind, name] in self.access["live"]:
            self._refuse(f"{what}, which the live service uses")
        # Django's tests make `test_NAME`, and one more of those for each of their workers.
        elif not any(
            re.fullmatch(rf"{re.escape(each)}|test_{re.escape(each)}(_(gw)?\d+)?", name)
            for each in self.access["scratch"]
        ):
            self._refuse(f"{what}, which no variable of the replica's names as scratch")
        self.opened, self.database = True, name

    def _tell(self, database: str) -> None:
        self.tell(self.kind, self.host, self.port, database=database, **self.login)

    def _note_write(self) -> None:
        """Nothing resets this server, so later trials may see what this one wrote."""
        if self.server and not self.wrote and not self.database.startswith("test_"):
            self.wrote = True
            with suppress(OSError), open(self.plan.shared_writes, "a", encoding="utf-8") as file:
                file.write(f"{self.address}\n")

    def _is_separate(self) -> bool:
        """Whether no database of the live service can be here."""
        return bool(self.server) and (not self.access or self.kind in self.access["separate"])

    def _need_plain_text(self) -> None:
        """We turn encryption off only where nothing leaves the machine."""
        if self.access and not self.access["local"]:
            self._refuse_encryption()

    def _need_answer(self) -> None:
        """A driver that insists on encryption hangs up when none is offered."""
        if not self.client.recv(1, socket.MSG_PEEK):
            self._refuse_encryption()

    def _refuse_encryption(self) -> None:
        if not self.server:
            self.login["tls"] = {"sslmode": "require"}
            self._tell("")
        self._refuse(
            f"an encrypted connection to {self.address}, which hides whether it is to the live "
            "service's database"
        )

    def _refuse(self, what: str) -> None:
        """Tell the driver in its own protocol, so that the service's exception says why."""
        self.plan.note("refused", "open", what)
        self.client.sendall(wire.refusal(self.kind, what, self.turn))
        raise EOFError

    def _forward(self, data: bytes) -> None:
        if self.server:
            if self.kind and not self.wrote and _writes(self.kind, data):
                self._note_write()
            self.server.sendall(data)

    def _pass_everything(self) -> None:
        if self.server:
            self.answers.start()
            while data := self.client.recv(2**16):
                self._forward(data)
            self.server.shutdown(socket.SHUT_WR)
            self.answers.join()

    def _pass_answers(self) -> None:
        with suppress(OSError):
            while self.server and (data := self.server.recv(2**16)):
                # After a SELECT that failed, commands would go to database 0.
                if self.kind == REDIS and not self.settled.is_set() and _SELECT_FAILED.search(data):
                    self.server.shutdown(socket.SHUT_RDWR)
                self.settled.set()
                self.client.sendall(data)
        with suppress(OSError):
            self.client.shutdown(socket.SHUT_WR)


def _writes(kind: str, data: bytes) -> bool:
    if kind != REDIS:
        return bool(_SQL_WRITE.search(data))
    names = {name for name, _ in wire.redis_commands(data)} - _NO_KEYS
    return any(
        name.startswith(("SET", "ZREM")) or not _REDIS_READ.fullmatch(name) for name in names
    )
