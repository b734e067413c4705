"""Values whose every hook records that it ran. Standard library only, for any supported Python."""

import collections
import datetime
import decimal
import enum
import fractions
import pathlib
import types
import uuid

sprung = []

_HOOKS = """repr str format bytes len iter next reversed contains getitem missing eq ne lt le gt ge
bool int float index abs neg pos invert round add radd sub rsub mul rmul truediv floordiv mod pow
rpow and or xor lshift rshift call getattr dir sizeof fspath""".split()  # noqa: SIM905
_METHODS = ["keys", "values", "items", "get", "decode", "lower", "startswith", "isoformat"]


def _hook(name, base=None):
    def hook(self, *args, **kwargs):
        sprung.append(name)
        if hasattr(base, name):
            return getattr(base, name)(self, *args, **kwargs)
        raise AttributeError(name)

    return hook


class Meta(type):
    __hash__ = _hook("__hash__", type)
    __eq__ = _hook("__eq__", type)
    __repr__ = _hook("__repr__", type)
    __getattribute__ = _hook("__getattribute__", type)
    __instancecheck__ = _hook("__instancecheck__", type)
    __subclasscheck__ = _hook("__subclasscheck__", type)


def trapped(base, **namespace):
    """A subclass of `base` on which nothing can be done unnoticed."""
    names = [*(f"__{name}__" for name in _HOOKS), *_METHODS, "__getattribute__"]
    hooks = {name: _hook(name, base) for name in names}
    hooks["__hash__"] = _hook("__hash__", base if base.__hash__ else object)
    hooks["__class__"] = property(lambda self: sprung.append("__class__") or type(self))
    hooks["lazy"] = property(_hook("lazy"))
    return Meta(f"Trapped{base.__name__.title()}", (base,), {**hooks, **namespace})


class Zone(datetime.tzinfo):
    utcoffset = dst = tzname = _hook("tzinfo")


class Colour(enum.Enum):
    RED = 1
    __repr__ = __str__ = _hook("enum")


class Twin:
    """A key that a lookup of "a" would compare itself with."""

    __eq__ = _hook("__eq__", object)

    def __hash__(self):
        sprung.append("__hash__")
        return hash("a")


def _numbers():
    sprung.append("generator")
    yield 1


def traps():
    """By name. `sprung` is empty afterwards."""
    thing = trapped(object)()
    object.__setattr__(thing, "a", 1)
    odd_namespace = Twin()
    vars(odd_namespace)[Twin()] = 1
    values = {
        "thing": thing,
        "kind": type(thing),
        "masked": trapped(object, __dict__=property(_hook("__dict__")))(),
        "text": trapped(str)("abc"),
        "data": trapped(bytes)(b"abc"),
        "number": trapped(int)(3),
        "real": trapped(float)(1.5),
        "row": trapped(list)([1, thing]),
        "pair": trapped(tuple)((1, 2)),
        "bag": trapped(set)({1}),
        "queue": trapped(collections.deque)([1]),
        "table": trapped(dict)(a=1),
        "error": trapped(Exception)(thing),
        "day": trapped(datetime.date)(2026, 1, 2),
        "price": trapped(decimal.Decimal)("1.5"),
        "key": trapped(uuid.UUID)(int=5),
        "moment": datetime.datetime(2026, 1, 2, tzinfo=Zone()),
        "path": pathlib.PurePosixPath(trapped(str)("/a"), "b"),
        "part": fractions.Fraction(1, 3),
        "colour": Colour.RED,
        "twins": {Twin(): 1, trapped(str)("b"): 2},
        "ordered": collections.OrderedDict({Twin(): 1}),
        "odd_namespace": odd_namespace,
        "view": types.MappingProxyType(trapped(dict)(a=1)),
        "foreign_view": types.MappingProxyType(thing),
        "keys": {Twin(): 1}.keys(),
        "defaults": collections.defaultdict(_hook("factory").__get__(1)),
        "numbers": _numbers(),
        "method": _hook("method").__get__(thing),
        "nested": [[thing], {"a": thing}, (Twin(), thing)],
    }
    sprung.clear()
    return values
