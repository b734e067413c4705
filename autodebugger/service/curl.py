"""Reading a request from curl's options. curl itself is never run."""

import hashlib
import mimetypes
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote_plus

import httpx

from autodebugger.errors import InputError
from autodebugger.service.address import is_absolute, split_url
from autodebugger.service.compose import (
    FORM_TYPE,
    JSON_TYPE,
    MAX_REQUEST_BYTES,
    as_bytes,
    basic_login,
    compose,
    split_header,
)
from autodebugger.service.exchange import Request
from autodebugger.service.shellwords import split_command

ReadFile = Callable[[str], bytes]

_SHORT = {
    "X": "request", "H": "header", "d": "data", "F": "form", "b": "cookie", "u": "user",
    "A": "user-agent", "e": "referer", "G": "get", "I": "head", "o": "output", "m": "max-time",
    "w": "write-out", "c": "cookie-jar", "D": "dump-header", "s": "silent", "S": "show-error",
    "v": "verbose", "i": "include", "k": "insecure", "L": "location", "g": "globoff", "f": "fail",
    "N": "no-buffer", "4": "ipv4", "6": "ipv6", "#": "progress-bar",
}  # fmt: skip
_DATA = ("data", "data-ascii", "data-raw", "data-binary", "data-urlencode", "json")
_HEADERS = {"user-agent": "User-Agent", "referer": "Referer"}
# The second line of each set changes only what curl prints or how it connects.
_WITH_VALUE = {
    *_DATA, *_HEADERS, "request", "header", "form", "form-string", "cookie", "user", "url",
    "oauth2-bearer",
    "output", "max-time", "connect-timeout", "write-out", "cookie-jar", "dump-header", "retry",
}  # fmt: skip
_SWITCHES = {
    "get", "head",
    "silent", "show-error", "verbose", "include", "insecure", "location", "globoff", "fail",
    "fail-with-body", "no-buffer", "compressed", "http1.1", "http2", "path-as-is", "basic", "ipv4",
    "ipv6", "progress-bar", "no-progress-meter",
}  # fmt: skip
# The client frames the request itself, and a browser accepts encodings that we cannot read.
_DROPPED_HEADERS = frozenset({"content-length", "connection", "accept-encoding", "te"})


def read_own_file(name: str) -> bytes:
    """Read `@file` for a user who typed it."""
    try:
        with Path(name).expanduser().open("rb") as file:
            return file.read(MAX_REQUEST_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot read {name!r} for the request's body: {getattr(error, 'strerror', error)}.",
            "For a body that begins with @, use --curl with --data-raw.",
        ) from error


def read_no_file(name: str) -> bytes:
    raise InputError(
        f"The request would read the file {name!r}, which only the flags of `debug` may do.",
        "Put the content itself in the request.",
    )


def curl_options(command: str) -> list[tuple[str, str]]:
    """The options of a pasted command, as (long name, value). The URL is the option `url`."""
    words = split_command(command.strip().removeprefix("$ "))
    if words and words[0].lower().startswith(("invoke-", "$session", "fetch(")):
        raise InputError("That is not a curl command.", 'In the browser, choose "Copy as cURL".')
    if words and re.fullmatch(r"(.*[/\\])?curl(\.exe)?", words[0], re.IGNORECASE):
        del words[0]
    return list(_options(iter(words)))


def parse_curl(
    command: str, base_url: str | None = None, read: ReadFile = read_no_file
) -> tuple[str, Request]:
    """The base URL and the request of a curl command."""
    return request_from_options(curl_options(command), base_url, read)


def request_from_options(
    options: Sequence[tuple[str, str]], base_url: str | None = None, read: ReadFile = read_no_file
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
    headers = list(_headers(options))
    body, content_type = _body(options, read)
    if "json" in last and not any(name.lower() == "accept" for name, _ in headers):
        headers.append(("Accept", JSON_TYPE))
    if "get" in last and body is not None:
        url += ("&" if "?" in url else "?") + body.decode(errors="surrogateescape")
        body, content_type = None, None
    method = last.get("request") or ("HEAD" if "head" in last else None)
    request = compose(method, url, headers, body, content_type=content_type, base_url=base_url)
    return split_url(url)[0], request


def multipart(fields: Iterable[tuple[str, str | None, bytes, str | None]]) -> tuple[bytes, str]:
    """The body and content type of a form with these (name, file name, content, type)."""
    files = [(name, (filename, content, kind)) for name, filename, content, kind in fields]
    # A boundary that follows from the content makes the same form the same request every time.
    content_type = "multipart/form-data; boundary=" + hashlib.md5(
        ascii(files).encode(), usedforsecurity=False
    ).hexdigest()  # fmt: skip
    encoded = httpx.Request("POST", "/", headers={"Content-Type": content_type}, files=files)
    return encoded.read(), content_type


def _options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        if word in ("|", ";", "&&", ">"):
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


def _headers(options: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    cookies = []
    for option, text in options:
        if option == "header" and re.fullmatch(r"[^:]+;", text):
            yield text[:-1], ""
        elif option == "header":
            name, value = split_header(text)
            # To curl, a header with nothing after its colon is one to leave out.
            if value.strip() and name.strip().lower() not in _DROPPED_HEADERS:
                yield name, value
        elif option == "cookie" and text:
            if "=" not in text:
                raise InputError("Cookie files are not read.", "Give the cookies as 'name=value'.")
            cookies.append(text)
        elif option == "user":
            yield "Authorization", basic_login(text if ":" in text else f"{text}:")
        elif option == "oauth2-bearer":
            yield "Authorization", f"Bearer {text}"
        elif option in _HEADERS:
            yield _HEADERS[option], text
    if cookies:
        yield "Cookie", "; ".join(cookies)


def _body(options: Sequence[tuple[str, str]], read: ReadFile) -> tuple[bytes | None, str | None]:
    data = [_data(name, value, read) for name, value in options if name in _DATA]
    form = [_form_field(name, value, read) for name, value in options if name.startswith("form")]
    if data and form:
        raise InputError("The request has both data and form fields.", "Keep one of the two.")
    if form:
        return multipart(form)
    if any(name == "json" for name, _ in options):
        return b"".join(data), JSON_TYPE
    return (b"&".join(data), FORM_TYPE) if data else (None, None)


def _data(option: str, value: str, read: ReadFile) -> bytes:
    if option == "data-urlencode":
        name, mark, text = value.partition("=" if "=" in value else "@")
        content = read(text) if mark == "@" else as_bytes(text if mark else value)
        return as_bytes((f"{name}=" if name and mark else "") + quote_plus(content))
    if option == "data-raw" or not value.startswith("@"):
        return as_bytes(value)
    content = read(value[1:])
    return content if option in ("data-binary", "json") else re.sub(rb"[\r\n]", b"", content)


def _form_field(
    option: str, field: str, read: ReadFile
) -> tuple[str, str | None, bytes, str | None]:
    name, equals, value = as_bytes(field).decode(errors="replace").partition("=")
    if not equals:
        raise InputError(f"The form field {name!r} has no value.", "Write it as name=value.")
    if option == "form-string":
        return name, None, as_bytes(value), None
    value, *rest = re.split(r";\s*(type|filename)=", value)
    details = {key: text.strip('"') for key, text in zip(rest[::2], rest[1::2], strict=True)}
    filename, kind = details.get("filename"), details.get("type")
    if not value.startswith(("@", "<")):
        return name, filename, as_bytes(re.sub(r'\A"(.*)"\Z', r"\1", value)), kind
    path = value[1:].strip('"')
    if value[0] == "@":
        filename = filename or Path(path).name
        kind = kind or mimetypes.guess_type(filename)[0]
    return name, filename, read(path), kind
