"""Remembers what rewritten code was made from, and shows that to whoever reads `__code__`.

Picklers, JIT compilers and ORMs read a function's code to ship, compile or translate it, and keep
what they make of it. The interpreter does not go through the attribute. So while rewritten code
exists, `function.__code__` gives the original, and a call still runs the rewritten one.
"""

from __future__ import annotations

import gc
import sys
import weakref
from types import FunctionType

from .heap import code_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_originals: dict[int, tuple[Any, CodeType | None]] = {}
_attributes: dict[str, Any] = gc.get_referents(vars(FunctionType))[0]
_NATIVE = _attributes["__code__"]


def remember(rewritten: CodeType, original: CodeType | None) -> None:
    """Kept by identity for as long as `rewritten` lives: equal code may have another origin."""
    key, forget = id(rewritten), _originals.pop
    _originals[key] = (weakref.ref(rewritten, lambda _: forget(key, None)), original)
    _install(_MASK)


def original_of(code: CodeType) -> CodeType:
    return _originals.get(id(code), (None, None))[1] or code


def files_left() -> set[str]:
    """The file names of the rewritten code that a function or a frame still holds."""
    alive = (reference() for reference, _ in _originals.copy().values())
    return {code.co_filename for code in alive if code}


def masks_nothing() -> bool:
    return not _originals and _attributes["__code__"] is _MASK


def unmask() -> bool:
    """Put Python's own attribute back if no rewritten code is left, and tell whether none is."""
    if not _originals:
        _install(_NATIVE)
    return not _originals


class _Mask:
    # Held here, since finalizers still read `__code__` after a module's names are cleared at exit.
    _reach = _NATIVE, code_of, _originals.get, sys._getframe

    def __get__(self, function: Any, owner: Any = None) -> Any:
        native, running, look_up, this_frame = self._reach
        if function is None:
            return native
        code = running(function)
        entry = look_up(id(code))
        if entry is None:
            return code
        frame = this_frame().f_back
        # One who also reads a frame's code may be looking for the function on the stack.
        if frame and "f_code" in frame.f_code.co_names:
            while frame:
                if frame.f_code is code:
                    return code
                frame = frame.f_back
        return entry[1] or code

    def __set__(self, function: Any, code: Any) -> None:
        self._reach[0].__set__(function, code)

    def __delete__(self, function: Any) -> None:
        self._reach[0].__delete__(function)


_MASK = _Mask()


def _install(descriptor: Any) -> None:
    """Both descriptors live for good, since Python's cache of attributes does not own them."""
    if _attributes["__code__"] is not descriptor:
        _attributes["__code__"] = descriptor
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
