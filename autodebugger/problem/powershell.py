"""What a browser's "Copy as PowerShell" writes, as curl's options. PowerShell is never run."""

import re
from collections.abc import Iterator

from autodebugger.support.errors import InputError

_CALL = re.compile(r"(?im)^[ \t]*Invoke-(?:WebRequest|RestMethod)\b")
_STRING = r"""(?:"(?:[^"`]|`.|"")*+"|'(?:[^']|'')*+')"""
_COOKIE = re.compile(rf"System\.Net\.Cookie\(({_STRING}), *({_STRING})")
_USER_AGENT = re.compile(rf"\.UserAgent *= *({_STRING})")
_ENTRY = re.compile(rf"""({_STRING}|[\w-]+)\s*=\s*({_STRING}|[^\s;"'$]+)[\s;]*""", re.DOTALL)
_PARAMETER = re.compile(
    rf"""(?:-(?P<name>\w+)(?:[ \t]+|(?=[\s;]|\Z)))?
      (?: @\{{\s*(?P<table>(?:{_STRING}|[^}}"'])*+)\}}
        | \(\[System\.Text\.Encoding\]::UTF8\.GetBytes\((?P<bytes>{_STRING})\)\)
        | (?P<text>{_STRING}|[^\s;`"'(@-][^\s;`]*)
      )?(?:[ \t]|`[ \t]*\n)*""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r'`(.)|"(")|\$\(\[char\](\d{1,5})\)', re.DOTALL)
_LETTERS = dict(zip("0abefnrtv", "\0\a\b\x1b\f\n\r\t\v", strict=True))

_OPTIONS = {"uri": "url", "method": "request", "useragent": "user-agent", "body": "data-raw"}
_IGNORED = frozenset({"usebasicparsing", "websession", "skipcertificatecheck", "outfile"})
# HTTP/2's `:path` and its like, which Chrome writes without their colon.
_NOT_HEADERS = frozenset({"authority", "method", "path", "scheme"})
_USE_CURL = 'In the browser, copy one request with "Copy as cURL".'


def is_powershell(command: str) -> bool:
    return bool(re.match(r"(?i)\s*(\$session\s*=|Invoke-(WebRequest|RestMethod)\b)", command))


def powershell_options(command: str) -> Iterator[tuple[str, str]]:
    session, *calls = _CALL.split(command.replace("\r\n", "\n"))
    if len(calls) != 1:
        raise InputError(f"The PowerShell text has {len(calls) or 'no'} requests.", _USE_CURL)
    for agent in _USER_AGENT.findall(session):
        yield "user-agent", _value(agent)
    for name, value in _COOKIE.findall(session):
        yield "cookie", f"{_value(name)}={_value(value)}"
    for parameter in _each(_PARAMETER, calls[0].strip("; \t\n")):
        name = (parameter["name"] or "Uri").lower()
        text = parameter["text"] or parameter["bytes"]
        if name == "headers" and parameter["table"] is not None:
            yield from _headers(parameter["table"])
        elif name in _IGNORED or not parameter[0].strip("` \t\n"):
            continue
        elif not text or text.startswith("$") or name not in (*_OPTIONS, "contenttype"):
            raise _unreadable(parameter[0])
        elif name == "contenttype":
            yield "header", f"Content-Type: {_value(text)}"
        else:
            yield _OPTIONS[name], _value(text)


def _headers(table: str) -> Iterator[tuple[str, str]]:
    for entry in _each(_ENTRY, table):
        name, value = _value(entry[1]), _value(entry[2])
        if name.lower() not in _NOT_HEADERS:
            yield "header", f"{name}: {value}" if value else f"{name};"


def _each(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Matches that follow one another to the end of `text`."""
    position = 0
    while position < len(text):
        match = pattern.match(text, position)
        if not match or not match[0]:
            raise _unreadable(text[position:])
        yield match
        position = match.end()


def _unreadable(text: str) -> InputError:
    # Only its first word is shown, since the rest may hold a credential.
    word = re.split(r"""[\s"'=]""", text.strip()[:40])[0] or "a quote"
    return InputError(f"The PowerShell command is not supported at {word}.", _USE_CURL)


def _value(word: str) -> str:
    if word.startswith("'"):
        return word[1:-1].replace("''", "'")
    if not word.startswith('"'):
        return word
    text = _ESCAPE.sub(lambda m: _LETTERS.get(m[1], m[1]) or m[2] or chr(int(m[3])), word[1:-1])
    # A character beyond 16 bits is written as two.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
