"""Random values: those of `random` are replayed, and those of the system are made anew and noted.

The system's randomness makes keys and tokens, so the live service's is never recorded.
"""

from __future__ import annotations

import binascii
import functools
from collections import deque
from collections.abc import Iterator
from typing import Any, Callable  # noqa: UP035

from . import replay
from .clock import Builtin

SHORTEST = 6
"""A shorter text could be in a call by accident."""
_fresh: deque[bytes | str] = deque(maxlen=1024)
_characters: deque[str] = deque(maxlen=4096)
_draws: dict[int, deque[list[Any]]] = {}


def spellings() -> Iterator[str]:
    """The latest random values, in the ways that they are usually written."""
    for value in list(_fresh):
        if isinstance(value, bytes):
            base64 = binascii.b2a_base64(value).decode().rstrip("=\n")
            yield from (base64, base64.replace("+", "-").replace("/", "_"))
            value = value.hex()
        yield from (value, value.upper())


def characters() -> str:
    """What `secrets.choice` has picked, from which a token is joined."""
    return "".join(list(_characters))


def adapt_os(os: Any) -> None:
    usual = os.urandom

    def urandom(size: int) -> bytes:
        value: bytes = usual(size)
        if SHORTEST <= 2 * size <= 512:
            _fresh.append(value)
        return value

    os.urandom = Builtin(usual, urandom)
    os.urandom.__module__ = "os"


def adapt_uuid(uuid: Any) -> None:
    def noting(usual: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(usual)
        def make(*arguments: Any, **options: Any) -> Any:
            made = usual(*arguments, **options)
            _fresh.extend((str(made), made.hex))
            return made

        return make

    for name in {"uuid1", "uuid4", "uuid6", "uuid7"} & vars(uuid).keys():
        setattr(uuid, name, noting(getattr(uuid, name)))


def adapt_random(random: Any) -> None:
    random._urandom = random._os.urandom

    def choice(self: Any, seq: Any) -> Any:
        chosen = random.Random.choice(self, seq)
        if type(chosen) is str:
            _characters.append(chosen)
        return chosen

    random.SystemRandom.choice = choice
    # Every function of the module draws through these two methods of one hidden generator.
    for name in ("random", "getrandbits"):
        usual = getattr(random._inst, name)
        replayed = Builtin(usual, functools.partial(_draw, usual))
        replayed.__module__ = "random"
        setattr(random._inst, name, replayed)
        setattr(random, name, replayed)


def _draw(usual: Callable[..., Any], *bits: int) -> Any:
    """The captured request's next draw, for as long as it asks for the same kinds."""
    value = usual(*bits)
    position = replay.position()
    if position.captured:
        if position.began not in _draws:
            _draws.clear()
            _draws[position.began] = deque(replay.capture()["draws"])
        left = _draws[position.began]
        if left and left[0][0] == list(bits):
            recorded = left.popleft()[1]  # `None` for one that may have made a secret.
            return value if recorded is None else recorded
    return value
