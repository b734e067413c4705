"""Splitting a pasted command into words, as bash or Windows' cmd would. Nothing is expanded.

`shlex` knows neither bash's `$'...'` nor cmd's carets, and browsers write both. PowerShell's
backtick joins two lines as a backslash does.
"""

import re
from collections.abc import Iterator
from itertools import groupby, islice

from autodebugger.support.errors import InputError

MAX_WORDS = 10_000

_BASH_PART = re.compile(
    r"""(?P<joined>[\\`][ \t]*\n)
      | (?P<space>\s+)
      | \$'(?P<ansi>(?:[^'\\]|\\.)*+)'
      | '(?P<single>[^']*)'
      | "(?P<double>(?:[^"\\]|\\.)*+)"
      | \\(?P<escaped>.)
      | (?P<bare>[^\s'"\\$]+|\$(?!')|\\\Z)""",
    re.VERBOSE | re.DOTALL,
)
_ANSI_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|(.))", re.DOTALL
)
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_CMD_SPELLING = re.compile(r'\A[^\'"]*\^"|\A(?!.*`\n)\s*curl\.exe\s[^\'"]*"|\A[^\']*\s\^\n')
# Older Chromes put carets inside plain quotes too, where cmd itself would keep them.
_CARETS_IN_QUOTES = re.compile(r'\^\\\^"|\^%\^')
# Chrome doubles every backslash, though that is undone only before a quote. Firefox does not.
_DOUBLED = re.compile(r'(?<!\^\\)(?:\^\\)++(?!\^?")')
_CMD_PART = re.compile(r'(\\*+)("{1,2})|([ \t])|(\\+|[^ \t"\\]+)')


def split_command(command: str) -> list[str]:
    command = command.replace("\r\n", "\n")
    pieces = _cmd_pieces(command) if _CMD_SPELLING.search(command) else _bash_pieces(command)
    runs = groupby(pieces, key=lambda piece: piece is not None)
    words = ("".join(filter(None, run)) for is_word, run in runs if is_word)
    first = list(islice(words, MAX_WORDS + 1))
    if len(first) > MAX_WORDS:
        raise InputError(f"The command has more than {MAX_WORDS:,} words.", "Paste one request.")
    return first


def _unclosed() -> InputError:
    return InputError("The curl command has a quote that is never closed.", "Paste all of it.")


def _bash_pieces(command: str) -> Iterator[str | None]:
    """The pieces of the words, with `None` between two words."""
    position = 0
    while position < len(command):
        part = _BASH_PART.match(command, position)
        if not part or not part.lastgroup:
            raise _unclosed()
        position, kind, text = part.end(), part.lastgroup, part[part.lastgroup]
        if kind == "space":
            yield None
        elif kind == "ansi":
            # Browsers write a character beyond 16 bits as two escaped surrogates.
            text = _ANSI_ESCAPE.sub(_unescape, text)
            yield re.sub("[\ud800-\udbff][\udc00-\udfff]", _join_surrogates, text)
        elif kind == "double":
            yield re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text)
        elif kind == "bare" and text.startswith(("\u2018", "\u201c")):
            raise InputError(
                "The curl command has curly quotes, as a chat or a word processor makes them.",
                "Replace them with straight ones.",
            )
        elif kind != "joined":
            yield text


def _join_surrogates(pair: re.Match[str]) -> str:
    return pair[0].encode("utf-16", "surrogatepass").decode("utf-16")


def _unescape(escape: re.Match[str]) -> str:
    hexadecimal, octal, short, long, letter = escape.groups()
    if letter:
        return _ANSI_LETTERS.get(letter, escape[0])
    if short or long:
        return chr(min(int(short or long, 16), 0x10FFFF))
    byte = int(hexadecimal, 16) if hexadecimal else int(octal, 8) & 0xFF
    return bytes([byte]).decode(errors="surrogateescape")


def _cmd_pieces(command: str) -> Iterator[str | None]:
    if not command.lstrip().startswith("curl.exe"):
        command = _DOUBLED.sub(lambda run: "^\\" * ((len(run[0]) // 2 + 1) // 2), command)
    # First cmd takes its carets out, outside plain quotes; then the program splits what is left.
    kept = "(?!)" if _CARETS_IN_QUOTES.search(command) else '"[^"]*"'
    line = re.sub(rf"({kept})|\^\n?(.?)", lambda m: m[1] or m[2], command, flags=re.DOTALL)
    quoted = False
    for slashes, quotes, space, text in (part.groups() for part in _CMD_PART.finditer(line)):
        if quotes:
            yield "\\" * (len(slashes) // 2) + '"' * (len(slashes) % 2)
            left = len(quotes) - len(slashes) % 2
            if left == 2 and quoted:
                yield '"'
            elif left == 1:
                quoted = not quoted
        else:
            yield None if space and not quoted else space or text
    if quoted:
        raise _unclosed()
