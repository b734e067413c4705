"""The kernel's rules for a replica: Landlock, and a socket filter for what old Landlock misses."""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_CREATE_RULESET, _ADD_RULE = 444, 445
_PATH_RULE, _PORT_RULE = 1, 2

# The first version of Landlock's ABI that controls each thing.
FILES, TCP, SCOPES, UNIX_SOCKETS, UDP = 3, 4, 6, 9, 10

_WRITE_FILE, _REFER, _TRUNCATE, _RESOLVE_UNIX = 1 << 1, 1 << 13, 1 << 14, 1 << 16
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_BIND_TCP, _CONNECT_TCP, _SEND_UDP = 1 << 0, 1 << 1, 1 << 3
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
_DNS = 53

# The audit architecture, and the number of the `socket` call.
_SOCKET_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}


def _syscall(*args: int | bytes | None) -> int:
    words = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def abi() -> int:
    """The version of this kernel's Landlock; 0 where there is none."""
    try:
        return _syscall(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def ruleset(writable: Iterable[Path], own: Iterable[int], lent: Iterable[int], dns: bool) -> int:
    """Return the descriptor of a ruleset, which leaves reading free. The caller closes it."""

    def since(version: int, rights: int) -> int:
        return rights if abi() >= version else 0

    on_files = _WRITE_FILE | since(FILES, _TRUNCATE)
    on_folders = on_files | _REMOVE_AND_MAKE | since(2, _REFER) | since(UNIX_SOCKETS, _RESOLVE_UNIX)
    network = since(TCP, _BIND_TCP | _CONNECT_TCP) | since(UDP, _SEND_UDP)
    handled = struct.pack("QQQ", on_folders, network, since(SCOPES, _ABSTRACT_SOCKETS_AND_SIGNALS))
    rules = _syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path in writable:
        opened = os.open(path, os.O_PATH)
        try:
            rights = on_folders if path.is_dir() else on_files
            _syscall(_ADD_RULE, rules, _PATH_RULE, struct.pack("=Qi", rights, opened), 0)
        finally:
            os.close(opened)
    ports = [
        (0, _BIND_TCP),
        *((port, _BIND_TCP | _CONNECT_TCP) for port in own),
        *((port, _CONNECT_TCP | _SEND_UDP) for port in (*lent, *[_DNS] * dns)),
    ]
    for port, rights in ports:
        if rights & network:
            _syscall(_ADD_RULE, rules, _PORT_RULE, struct.pack("QQ", rights & network, port), 0)
    return rules


def can_filter_sockets() -> bool:
    return abi() > 0 and platform.machine() in _SOCKET_CALLS and sys.maxsize > 2**32


def socket_filter(dns: bool) -> bytes:
    """A seccomp program that refuses to make the kinds of socket that this Landlock ignores."""
    unix, udp = abi() < UNIX_SOCKETS, abi() < UDP and not dns
    if not (unix or udp) or not can_filter_sockets():
        return b""
    architecture, call = _SOCKET_CALLS[platform.machine()]
    load, mask, equals, give = 0x20, 0x54, 0x15, 0x06
    allow, refuse = 0x7FFF0000, 0x00050000 | errno.EACCES
    # Each step is an operation, how far to jump if true and if false, and an operand.
    steps = [
        (load, 0, 0, 4),
        (equals, 0, 8, architecture),
        (load, 0, 0, 0),
        (equals, 0, 6, call),
        (load, 0, 0, 16),
        (equals, 5 if unix else 4, 0, socket.AF_UNIX),
        (equals, 3, 0, socket.AF_NETLINK),
        (load, 0, 0, 24),
        (mask, 0, 0, 0xF),
        (equals, int(udp), 0, socket.SOCK_DGRAM),
        (give, 0, 0, allow),
        (give, 0, 0, refuse),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)
