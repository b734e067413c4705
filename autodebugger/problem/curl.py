"""Reading a request from curl's options. curl itself is never run."""

import hashlib
import mimetypes
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote_plus

import httpx

from autodebugger.problem.address import is_absolute, split_url
from autodebugger.problem.exchange import Request
from autodebugger.problem.powershell import is_powershell, powershell_options
from autodebugger.problem.request_builder import (
    FORM_TYPE,
    JSON_TYPE,
    MAX_REQUEST_BYTES,
    as_bytes,
    basic_login,
    compose,
    split_header,
)
from autodebugger.problem.shellwords import split_command
from autodebugger.support.errors import InputError
from autodebugger.support.userfiles import decode

ReadFile = Callable[[str], bytes]
_Field = tuple[str, tuple[str | None, bytes, str | None]]
"""A form's field: its name, then its file's name, its content and its type."""

_SHORT = {
    "X": "request", "H": "header", "d": "data", "F": "form", "b": "cookie", "u": "user",
    "A": "user-agent", "e": "referer", "G": "get", "I": "head", "o": "output", "m": "max-time",
    "w": "write-out", "c": "cookie-jar", "D": "dump-header", "s": "silent", "S": "show-error",
    "v": "verbose", "i": "include", "k": "insecure", "L": "location", "g": "globoff", "f": "fail",
    "N": "no-buffer", "4": "ipv4", "6": "ipv6", "#": "progress-bar", "r": "range", "0": "http1.0",
    "O": "remote-name", "J": "remote-header-name", "q": "disable",
}  # fmt: skip
_DATA = ("data", "data-ascii", "data-raw", "data-binary", "data-urlencode", "json")
_HEADERS = {
    "user-agent": ("User-Agent", "{}"),
    "referer": ("Referer", "{}"),
    "range": ("Range", "bytes={}"),
    "oauth2-bearer": ("Authorization", "Bearer {}"),
}
# Those from `output` on, and from `silent` on, change only what curl prints or how it connects.
_WITH_VALUE = {
    *_DATA, *_HEADERS, "request", "header", "form", "form-string", "cookie", "user", "url",
    "url-query", "output", "max-time", "connect-timeout", "write-out", "cookie-jar", "dump-header",
    "retry", "retry-delay", "retry-max-time", "max-redirs", "noproxy", "cacert", "capath", "trace",
    "trace-ascii", "stderr", "limit-rate",
}  # fmt: skip
_SWITCHES = {
    "get", "head", "globoff",
    "silent", "show-error", "verbose", "include", "show-headers", "insecure", "location",
    "location-trusted", "fail", "fail-with-body", "no-buffer", "compressed", "http1.0", "http1.1",
    "http2", "http2-prior-knowledge", "http3", "path-as-is", "basic", "ipv4", "ipv6", "disable",
    "progress-bar", "no-progress-meter", "remote-name", "remote-header-name", "no-keepalive",
    "retry-all-errors", "retry-connrefused", "trace-time", "tlsv1.2", "tlsv1.3", "ssl-no-revoke",
}  # fmt: skip
_PROGRAM = re.compile(r"(\S*[/\\])?curl(\.exe)?", re.IGNORECASE)
_AFTER_THE_COMMAND = re.compile(r"[|;&#]|\d?>")
# The client frames the request itself, and a browser accepts encodings that we cannot read.
_DROPPED_HEADERS = frozenset({"content-length", "connection", "accept-encoding", "te"})


def read_own_file(name: str) -> bytes:
    """Read `@file` for a user who typed it."""
    try:
        with Path(name).expanduser().open("rb") as file:
            return file.read(MAX_REQUEST_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot read {name!r} for the request: {getattr(error, 'strerror', error)}.",
            "For a body that begins with @, use --curl with --data-raw.",
        ) from error


def _read_no_file(name: str) -> bytes:
    raise InputError(
        f"The request would read the file {name!r}, which only the flags of `debug` may do.",
        "Put the content itself in the request.",
    )


def is_command(text: str) -> bool:
    """Tell a pasted command from a URL or a path."""
    words = text.strip().removeprefix("$ ").lower().split(maxsplit=1)
    return is_powershell(text) or (len(words) == 2 and words[0] in ("curl", "curl.exe"))


def curl_options(command: str) -> list[tuple[str, str]]:
    """The options of a pasted command, as (long name, value). The URL is the option `url`."""
    if is_powershell(command):
        return [*powershell_options(command), ("globoff", "")]
    if re.match(r"\s*(await )?fetch\(", command):
        raise InputError("That is not a curl command.", 'In the browser, choose "Copy as cURL".')
    words = split_command(command.strip().removeprefix("$ ").removesuffix(";"))
    if words and _PROGRAM.fullmatch(words[0]):
        del words[0]
    return list(_options(iter(words)))


def parse_curl(
    command: str, base_url: str | None = None, read: ReadFile = _read_no_file
) -> tuple[str, Request]:
    """The base URL and the request of a curl command."""
    return request_from_options(curl_options(command), base_url, read)


def request_from_options(
    options: Sequence[tuple[str, str]], base_url: str | None = None, read: ReadFile = _read_no_file
) -> tuple[str, Request]:
    """The base URL and the request that curl would send, given these long options."""
    last = dict(options)
    urls = [value for name, value in options if name == "url"]
    if len(urls) != 1:
        raise InputError(
            f"The request has {len(urls) or 'no'} URLs.",
            "Give one curl command with one URL, and quote each value that has spaces.",
        )
    url = urls[0].partition("#")[0]
    if "globoff" not in last:
        url = re.sub(r"\\([\[\]{}])", r"\1", url)
    if not is_absolute(url):
        url = f"{base_url}{url}" if base_url and url.startswith("/") else f"http://{url}"
    headers = _headers(options, read)
    body, content_type = _body(options, read)
    query = [_query(value, read) for name, value in options if name == "url-query"]
    if "get" in last and body is not None:
        query, body, content_type = [body], None, None
    if query:
        url += ("&" if "?" in url else "?") + b"&".join(query).decode(errors="surrogateescape")
    defaults = {"Content-Type": content_type, "Accept": JSON_TYPE if "json" in last else None}
    given = {name.lower() for name, _ in headers}
    headers += [(k, v) for k, v in defaults.items() if v and k.lower() not in given]
    sent = [(k, v) for k, v in headers if v is not None and k.lower() not in _DROPPED_HEADERS]
    method = last.get("request") or ("HEAD" if "head" in last else None)
    request = compose(method, url, sent, body, base_url=base_url)
    return split_url(url)[0], replace(request, body=_as_the_browser_sent(request))


def _as_the_browser_sent(request: Request) -> bytes:
    """The body, without what copying it as a command is known to do to it."""
    kind, body = request.header("content-type") or "", request.body
    if kind.startswith("multipart/") and b"\r" not in body:
        return body.replace(b"\n", b"\r\n")  # cmd has no way to write a carriage return.
    if "json" in kind and "Firefox/" in (request.header("user-agent") or ""):
        # Firefox writes é as the one byte \xe9.
        text = body.decode(errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) & 0xFF), text).encode()
    return body


def _options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        if _AFTER_THE_COMMAND.match(word):
            if any(_PROGRAM.fullmatch(rest.strip(";&\n")) for rest in (word, *words)):
                raise InputError("That is more than one curl command.", "Copy one request only.")
            return
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            yield _option(name, f"--{name}", value if equals else None, words)
        elif word.startswith("-") and word != "-":
            for index, letter in enumerate(word[1:], 2):
                name = _SHORT.get(letter, "")
                yield _option(name, f"-{letter}", word[index:] or None, words)
                if name in _WITH_VALUE:
                    break
        else:
            yield "url", word


def _option(name: str, typed: str, value: str | None, words: Iterator[str]) -> tuple[str, str]:
    if name in _SWITCHES:
        return name, ""
    if name not in _WITH_VALUE:
        raise InputError(f"The curl option {typed} is not supported.", "Take it out.")
    if value is None and (value := next(words, None)) is None:
        raise InputError(f"The curl option {typed} has no value.", "Paste all of the command.")
    return name, value


def _headers(options: Sequence[tuple[str, str]], read: ReadFile) -> list[tuple[str, str | None]]:
    """Those of -H, which win over those that other options make. `None` is one to leave out."""
    given: list[tuple[str, str | None]] = []
    made: dict[str, str | None] = {}
    cookies = []
    for option, text in options:
        if option == "header":
            lines = re.split(r"\r?\n", decode(read(text[1:]))) if text.startswith("@") else [text]
            given += map(_header, filter(str.strip, lines))
        elif option == "cookie" and text:
            if "=" not in text:
                raise InputError("Cookie files are not read.", "Give the cookies as 'name=value'.")
            cookies.append(text)
        elif option == "user":
            made["Authorization"] = basic_login(text if ":" in text else f"{text}:")
        elif option in _HEADERS:
            name, spelling = _HEADERS[option]
            made[name] = spelling.format(text.removesuffix(";auto")) or None
    # A server would join two Cookie headers with a comma, which is no separator of cookies.
    cookies[:0] = [value for name, value in given if name.lower() == "cookie" and value]
    given = [(name, value) for name, value in given if name.lower() != "cookie"]
    made["Cookie"] = "; ".join(cookies) or None
    names = {name.lower() for name, _ in given}
    return given + [(name, value) for name, value in made.items() if name.lower() not in names]


def _header(line: str) -> tuple[str, str | None]:
    """To curl, `Name;` is an empty header, and `Name:` is none."""
    if re.fullmatch(r"[^:]+;", line):
        return line[:-1].strip(), ""
    name, value = split_header(line)
    return name.strip(), value.strip(" \t") or None


def _body(options: Sequence[tuple[str, str]], read: ReadFile) -> tuple[bytes | None, str | None]:
    data = [_data(name, value, read) for name, value in options if name in _DATA]
    form = [_form_field(name, value, read) for name, value in options if name.startswith("form")]
    if data and form:
        raise InputError("The request has both data and form fields.", "Keep one of the two.")
    if form:
        return _multipart(form)
    if any(name == "json" for name, _ in options):
        return b"".join(data), JSON_TYPE
    return (b"&".join(data), FORM_TYPE) if data else (None, None)


def _multipart(fields: Sequence[_Field]) -> tuple[bytes, str]:
    """The body of a form, and its content type."""
    # A boundary that follows from the content makes the same form the same request every time.
    boundary = hashlib.sha256(ascii(fields).encode()).hexdigest()[:32]
    content_type = f"multipart/form-data; boundary={boundary}"
    encoded = httpx.Request("POST", "/", headers={"Content-Type": content_type}, files=fields)
    return encoded.read(), content_type


def _query(value: str, read: ReadFile) -> bytes:
    return as_bytes(value[1:]) if value.startswith("+") else _data("data-urlencode", value, read)


def _data(option: str, value: str, read: ReadFile) -> bytes:
    if option == "data-urlencode":
        name, mark, text = value.partition("=" if "=" in value else "@")
        content = read(text) if mark == "@" else as_bytes(text if mark else value)
        return as_bytes((f"{name}=" if name and mark else "") + quote_plus(content))
    if option == "data-raw" or not value.startswith("@"):
        return as_bytes(value)
    content = read(value[1:])
    return content if option in ("data-binary", "json") else re.sub(rb"[\r\n]", b"", content)


def _form_field(option: str, field: str, read: ReadFile) -> _Field:
    name, equals, value = as_bytes(field).decode(errors="replace").partition("=")
    if not equals:
        raise InputError(f"The form field {name!r} has no value.", "Write it as name=value.")
    if option == "form-string":
        return name, (None, as_bytes(value), None)
    value, *rest = re.split(r";\s*(type|filename)=", value)
    details = {key: _unquoted(text) for key, text in zip(rest[::2], rest[1::2], strict=True)}
    filename, kind = details.get("filename"), details.get("type")
    if not value.startswith(("@", "<")):
        return name, (filename, as_bytes(_unquoted(value)), kind)
    path = _unquoted(value[1:])
    if value[0] == "@":
        filename = filename or Path(path).name
        kind = kind or mimetypes.guess_type(filename)[0]
    return name, (filename, read(path), kind)


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r'"(.*)"', text, re.DOTALL)
    return re.sub(r'\\(["\\])', r"\1", quoted[1]) if quoted else text
