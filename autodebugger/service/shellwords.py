"""Splitting a pasted command into words, as bash or Windows' cmd would. Nothing is expanded.

`shlex` knows neither bash's `$'...'` nor cmd's carets, and browsers write both.
"""

import re

from autodebugger.errors import InputError

_BASH_PART = re.compile(
    r"""(?P<joined>\\[ \t]*\n)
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
_CMD_SPELLING = re.compile(r'\A[^\'"]*\^"|\A\s*curl\.exe\s[^\'"]*"|\A[^\']*\s\^\n')
_CMD_PART = re.compile(r'(\\*+)("{1,2})|([ \t])|(\\+|[^ \t"\\]+)')


def split_command(command: str) -> list[str]:
    command = command.replace("\r\n", "\n")
    return _split_cmd(command) if _CMD_SPELLING.search(command) else _split_bash(command)


def _unclosed() -> InputError:
    return InputError("The curl command has a quote that is never closed.", "Paste all of it.")


def _split_bash(command: str) -> list[str]:
    words: list[list[str]] = [[]]
    position = 0
    while position < len(command):
        part = _BASH_PART.match(command, position)
        if not part or not part.lastgroup:
            raise _unclosed()
        position, kind, text = part.end(), part.lastgroup, part[part.lastgroup]
        if kind == "space":
            words.append([])
        elif kind == "ansi":
            # Browsers write a character beyond 16 bits as two escaped surrogates.
            text = _ANSI_ESCAPE.sub(_unescape, text)
            words[-1].append(re.sub("[\ud800-\udbff][\udc00-\udfff]", _join_surrogates, text))
        elif kind == "double":
            words[-1].append(re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text))
        elif kind != "joined":
            words[-1].append(text)
    return ["".join(parts) for parts in words if parts]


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


def _split_cmd(command: str) -> list[str]:
    # First cmd takes its carets out, outside plain quotes; then the program splits what is left.
    line = re.sub(r'("[^"]*")|\^\n?(.?)', lambda m: m[1] or m[2], command, flags=re.DOTALL)
    words: list[list[str]] = [[]]
    quoted = False
    for slashes, quotes, space, text in _CMD_PART.findall(line):
        if quotes:
            words[-1].append("\\" * (len(slashes) // 2) + '"' * (len(slashes) % 2))
            left = len(quotes) - len(slashes) % 2
            if left == 2 and quoted:
                words[-1].append('"')
            elif left == 1:
                quoted = not quoted
        elif space and not quoted:
            words.append([])
        else:
            words[-1].append(space or text)
    if quoted:
        raise _unclosed()
    return ["".join(parts) for parts in words if parts]
