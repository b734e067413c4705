"""The proxy between a replica and an allowed endpoint. It reads which database is asked for.

In a dry run there is no server. The proxy then plays one, just until it can note that database.
"""

import re
import select
import socket
import struct
import threading
from contextlib import suppress

from ..inside.plan import Plan, spelled

POSTGRESQL, MYSQL, REDIS = "PostgreSQL", "MySQL", "Redis"
_SILENCE_SECONDS = 1.0
"""In a dry run, a client that says nothing for this long is taken to await MySQL's greeting."""
_USUAL_PORTS = {5432: POSTGRESQL, 6379: REDIS, 6380: REDIS}

_CANCEL, _ASKS_TLS, _ASKS_GSS = 80877102, 80877103, 80877104

_WITH_DATABASE, _COMPRESS, _TLS, _LONG_AUTH, _ZSTD = 1 << 3, 1 << 5, 1 << 11, 1 << 21, 1 << 26
_INIT_DB, _QUERY, _CHANGE_USER, _PREPARE = b"\x02", b"\x03", b"\x11", b"\x16"
_GREETING = (
    b"\x0a8.0.36\0\x01\0\0\0abcdefgh\0"
    + struct.pack("<HBHHB10x", 0xF7DF, 45, 2, 0x003F, 21)
    + b"ijklmnopqrst\0mysql_native_password\0"
)
_STRINGS_AND_COMMENTS = re.compile(r"'(?:[^'\\]|\\.)*+'|/\*(?!!).*?\*/", re.DOTALL)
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
        link.reader.close()


class _Link:
    def __init__(
        self, plan: Plan, client: socket.socket, server: socket.socket | None, host: str, port: int
    ) -> None:
        self.plan, self.client, self.server, self.host, self.port = plan, client, server, host, port
        self.address = spelled(host, port)
        self.access = plan.access.get(self.address)
        self.reader = client.makefile("rb")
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
        if self.kind and not self._is_separate():
            {POSTGRESQL: self._postgresql, MYSQL: self._mysql, REDIS: self._redis}[self.kind]()
        else:
            self._pass_everything()

    def _postgresql(self) -> None:
        while True:
            head = self._take(8)
            size, code = struct.unpack("!II", head)
            if code not in (_ASKS_TLS, _ASKS_GSS):
                break
            if code == _ASKS_TLS:
                self._need_plain_text()
            self.client.sendall(b"N")
            self._need_answer()
        body = self._take(size - 8)
        if code != _CANCEL:
            words = body.decode(errors="replace").split("\0")
            given = dict(zip(words[::2], words[1::2], strict=False))
            self._open(given.get("database") or given.get("user", ""))
        self._forward(head + body)
        self._pass_everything()

    def _mysql(self) -> None:
        greeting = bytearray(_GREETING)
        if self.server:
            size = int.from_bytes(self.server.recv(4, socket.MSG_WAITALL), "little")
            greeting = bytearray(self.server.recv(size, socket.MSG_WAITALL))
        # Offer nothing that would hide the statements from us.
        at = greeting.index(0) + 14
        low, middle, high = struct.unpack_from("<H3sH", greeting, at)
        if offered := low & _TLS:
            self._need_plain_text()
        low, high = low & ~(_TLS | _COMPRESS), high & ~(_ZSTD >> 16)
        struct.pack_into("<H3sH", greeting, at, low, middle, high)
        self.client.sendall(struct.pack("<I", len(greeting)) + greeting)
        if offered:
            self._need_answer()
        head, login = self._packet()
        flags = int.from_bytes(login[:4], "little")
        if flags & _TLS:
            self._refuse_encryption()
        if flags & _WITH_DATABASE:
            at = login.index(0, 32) + 1
            size, at = login[at], at + 1
            if size == 0xFC and flags & _LONG_AUTH:
                size, at = int.from_bytes(login[at : at + 2], "little"), at + 2
            if name := login[at + size :].partition(b"\0")[0]:
                self._open(name.decode(errors="replace"))
        self._forward(head + login)
        if self.server:
            self.answers.start()
        while True:
            if not self.server:
                self.client.sendall(bytes((7, 0, 0, head[3] + 1, 0, 0, 0, 2, 0, 0, 0)))
            head, body = self._packet()
            if head[3] == 0:
                self._mysql_command(body[:1], body[1:].decode(errors="replace"))
            self._forward(head + body)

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
        selected = "0"
        if self.server:
            self.answers.start()
        while True:
            raw, words = [self.reader.readline()], []
            for _ in range(int(raw[0][1:])):
                raw.append(self.reader.readline())
                raw.append(self._take(int(raw[-1][1:]) + 2))
                words.append(raw[-1][:-2][:40].decode("latin-1").upper())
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
            self.plan.note("database", self.kind, self.host, self.port, name)
            if self.kind != REDIS:
                self._refuse(what)
        elif [self.kind, name] in self.access["live"]:
            self._refuse(f"{what}, which the live service uses")
        # Django's tests make `test_NAME`, and one more of those for each of their workers.
        elif not any(
            re.fullmatch(rf"{re.escape(each)}|test_{re.escape(each)}(_(gw)?\d+)?", name)
            for each in self.access["scratch"]
        ):
            self._refuse(f"{what}, which --replica-env does not name as scratch")
        self.opened = True

    def _is_separate(self) -> bool:
        """Whether no database of the live service can be here."""
        return bool(self.server) and (not self.access or self.kind in self.access["separate"])

    def _need_plain_text(self) -> None:
        """We turn encryption off only where nothing leaves the machine."""
        if self.access and not self.access["local"]:
            self._refuse_encryption()

    def _need_answer(self) -> None:
        """A driver that insists on encryption hangs up when none is offered."""
        if not self.reader.peek(1):
            self._refuse_encryption()

    def _refuse_encryption(self) -> None:
        if not self.server:
            self.plan.note("database", self.kind, self.host, self.port, "")
        self._refuse(
            f"an encrypted connection to {self.address}, which hides whether it is to the live "
            "service's database"
        )

    def _refuse(self, what: str) -> None:
        """Tell the driver in its own protocol, so that the service's exception says why."""
        self.plan.note("refused", "open", what)
        text = f"A replica may not open {what}".encode()
        if self.kind == POSTGRESQL:
            fields = b"SFATAL\0VFATAL\0C42501\0M" + text + b"\0\0"
            error = b"E" + struct.pack("!I", len(fields) + 4) + fields
        elif self.kind == MYSQL:
            fields, turn = b"\xff\x14\x04#42000" + text, 1 if self.answers.ident else 2
            error = struct.pack("<I", len(fields) | turn << 24) + fields
        else:
            error = b"-ERR " + b" ".join(text.split()) + b"\r\n"
        self.client.sendall(error)
        raise EOFError

    def _take(self, size: int) -> bytes:
        data = self.reader.read(max(size, 0))
        if len(data) != size:
            raise EOFError
        return data

    def _packet(self) -> tuple[bytes, bytes]:
        head = self._take(4)
        return head, self._take(int.from_bytes(head[:3], "little"))

    def _forward(self, data: bytes) -> None:
        if self.server:
            self.server.sendall(data)

    def _pass_everything(self) -> None:
        if self.server:
            self.answers.start()
            while data := self.reader.read1(2**16):
                self.server.sendall(data)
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
