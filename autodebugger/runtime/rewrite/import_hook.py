"""Watches imports: remembers what the service's own files held, and lets the rewriter step in."""

from __future__ import annotations

import sys
from importlib.machinery import SourceFileLoader

from . import heap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

imported: dict[str, tuple[str, CodeType]] = {}
"""By real path: the file's SHA-256 when it was imported, and the code that the import got."""

rewriter: Callable[[str, CodeType, Any], CodeType] | None = None
"""Given a real path, its code and its loader, returns the code to run."""

observers: dict[str, Callable[[str, CodeType], None]] = {}
"""By owner. Each is told the real path and the code of a module that is about to run."""

_watching = False
_hooked = False


def sha256(data: bytes) -> str:
    try:
        # The built-in module spares the service the megabytes that hashlib's OpenSSL takes.
        module = __import__("_sha2" if sys.version_info >= (3, 12) else "_sha256")
    except ImportError:
        module = __import__("hashlib")
    return str(module.sha256(data).hexdigest())


def watch() -> None:
    global _watching, _hooked
    _watching = True
    if _hooked:
        return
    _hooked = True
    inherited = SourceFileLoader.get_code

    def get_code(loader: Any, fullname: str) -> Any:
        code = inherited(loader, fullname)
        if _watching and code is not None:
            try:
                return _seen(code, loader)
            except Exception:
                return code
        return code

    # Python cuts its import machinery, known by this name, out of a failed import's traceback.
    machinery = "<frozen importlib._bootstrap_external>"
    get_code.__code__ = get_code.__code__.replace(co_filename=machinery)
    get_code.before = vars(SourceFileLoader).get("get_code")  # type: ignore[attr-defined]
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def unwatch() -> None:
    """Take the hook out, or just idle it if another tool has since put its own on top."""
    global _watching, _hooked
    _watching = False
    hook = vars(SourceFileLoader).get("get_code")
    if hook is not None and getattr(hook, "__module__", None) == __name__:
        _hooked = False
        del SourceFileLoader.get_code
        if hook.before is not None:
            SourceFileLoader.get_code = hook.before  # type: ignore[method-assign]


def _seen(code: CodeType, loader: Any) -> CodeType:
    if heap.is_ours_or_pythons(code.co_filename):
        return code
    if rewriter is None and not observers and heap.is_installed(code.co_filename):
        return code
    path = heap.real_path(code.co_filename)
    if not heap.is_library(path):
        with open(path, "rb") as file:
            imported[path] = (sha256(file.read()), code)
    code = rewriter(path, code, loader) if rewriter else code
    announce(path, code)
    return code


def announce(path: str, code: CodeType) -> None:
    for observer in list(observers.values()):
        observer(path, code)
