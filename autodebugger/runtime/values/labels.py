"""The text of values that people read whole: dates, decimals, UUIDs, paths, enums, functions.

Their modules are never imported: a class is recognised by its name among a value's ancestors.
"""

from __future__ import annotations

import os
import sys
import types
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

Stored = Callable[[Any, str], Any]
"""Reads an attribute that an instance stores, and gives None where it has none."""

_qualified_name = type.__dict__["__qualname__"].__get__
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def labeller(origins: Mapping[str, type], stored: Stored) -> Callable[[Any], str] | None:
    """How to write a value with these ancestors, if it is of a known kind."""
    if "enum.Enum" in origins:
        return partial(_member, stored)
    for name, ancestor in origins.items():
        if name in _OF_NATIVE_CLASSES and is_native(ancestor):
            return partial(_OF_NATIVE_CLASSES[name], ancestor)
        if name in _OF_STORED_FIELDS:
            return partial(_OF_STORED_FIELDS[name], stored)
    return None


def is_native(cls: type) -> bool:
    """Tell a class written in C from one in Python that has the same name."""
    flags = type.__dict__["__flags__"].__get__(cls)
    if flags & _IMMUTABLE_TYPE or not flags & _HEAP_TYPE:
        return True
    # Before 3.10, a class that C code makes at run time has no flag that says so.
    methods = type.__dict__["__dict__"].__get__(cls).values()
    return any(type(m) is types.MethodDescriptorType and m.__objclass__ is cls for m in methods)


def has_plain_zone(base: Any, moment: Any) -> bool:
    """Whether a time's offset can be had without calling a time zone written in Python."""
    zone = base.tzinfo.__get__(moment)
    return zone is None or is_native(type(zone))


def _moment(base: Any, moment: Any) -> str:
    if has_plain_zone(base, moment):
        return str(base.isoformat(moment))
    parts = ["hour", "minute", "second", "microsecond"]
    if base.__name__ == "datetime":
        parts = ["year", "month", "day", *parts]
    naive = base(*(getattr(base, part).__get__(moment) for part in parts))
    return f"{naive.isoformat()} ({_exact(_qualified_name(type(base.tzinfo.__get__(moment))))})"


def _decimal(base: Any, number: Any) -> str:
    return "<a huge decimal>" if base.__sizeof__(number) > 4096 else str(base.__str__(number))


def _match(_: Any, match: Any) -> str:
    return f"span {match.span()}"


def _method(_: Any, method: Any) -> str:
    function = method.__func__
    return _exact(function.__qualname__) if type(function) is types.FunctionType else "?"


def _module(base: Any, module: Any) -> str:
    return _exact(base.__dict__["__dict__"].__get__(module).get("__name__"))


def _range(_: Any, numbers: range) -> str:
    ends = (numbers.start, numbers.stop, numbers.step)
    return ", ".join(map(_exact, ends[:2] if numbers.step == 1 else ends))


def _member(stored: Stored, member: Any) -> str:
    name = stored(member, "_name_")
    return _exact(stored(member, "_value_") if name is None else name)


def _uuid(stored: Stored, uuid: Any) -> str:
    digits = int.to_bytes(stored(uuid, "int"), 16, "big").hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def _path(stored: Stored, path: Any) -> str:
    parts = stored(path, "_raw_paths" if sys.version_info >= (3, 12) else "_parts")
    return os.path.join("", *map(_exact, list.copy(parts))) or "."


def _fraction(stored: Stored, fraction: Any) -> str:
    return f"{_exact(stored(fraction, '_numerator'))}/{_exact(stored(fraction, '_denominator'))}"


def _address(stored: Stored, address: Any) -> str:
    return ".".join(map(str, int.to_bytes(stored(address, "_ip"), 4, "big")))


def _exact(value: Any) -> str:
    if issubclass(type(value), str):
        return str.__str__(value)
    if type(value) is bytes:
        return value.decode("latin-1")
    return str(value) if type(value) is int and value.bit_length() <= 800 else "?"


def _own_name(_: Any, obj: Any) -> str:
    return _exact(obj.__qualname__)


_OF_NATIVE_CLASSES: dict[str, Callable[[Any, Any], str]] = {
    "datetime.datetime": _moment,
    "datetime.time": _moment,
    "datetime.date": lambda base, day: str(base.isoformat(day)),
    "datetime.timedelta": lambda base, span: str(base.__str__(span)),
    "datetime.timezone": lambda base, zone: _exact(base.tzname(zone, None)),
    "zoneinfo.ZoneInfo": lambda base, zone: _exact(base.key.__get__(zone)),
    "decimal.Decimal": _decimal,
    "re.Pattern": lambda _, pattern: _exact(pattern.pattern),
    "re.Match": _match,
    "builtins.range": _range,
    "builtins.type": lambda _, cls: _exact(_qualified_name(cls)),
    "builtins.module": _module,
    "builtins.function": _own_name,
    "builtins.generator": _own_name,
    "builtins.coroutine": _own_name,
    "builtins.async_generator": _own_name,
    "builtins.method": _method,
    "builtins.builtin_function_or_method": lambda _, function: _exact(function.__name__),
    "builtins.code": lambda _, code: _exact(code.co_name),
    "builtins.frame": lambda _, frame: _exact(frame.f_code.co_name),
}
_OF_STORED_FIELDS: dict[str, Callable[[Stored, Any], str]] = {
    "uuid.UUID": _uuid,
    "logging.Logger": lambda stored, logger: _exact(stored(logger, "name")),
    "pathlib.PurePath": _path,
    "pathlib._local.PurePath": _path,
    "fractions.Fraction": _fraction,
    "ipaddress.IPv4Address": _address,
}
