"""The line of the user's own code from which something was asked."""

import inspect
import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType

# Where the user's code started the work that a framework now runs in an asyncio task or a thread of its own.
origin: ContextVar[str] = ContextVar("turnprint.origin", default="")
on_thread = threading.local()  # its `origin` also holds where the work runs in a copy of another context

_LIBRARY_FOLDERS = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<frozen")
_EVENT_LOOPS = tuple(
    os.path.join(*parts) for parts in [("asyncio", "events.py"), ("asyncio", "runners.py"), ("uvloop", "__init__.py")]
)
_LIBRARY, _EVENT_LOOP = "library", "event loop"
_MAX_FILES = 10_000
_own_folders: list[str] = []
_files: dict[str, str] = {}  # a file's name for display with its colon, or one of the two marks


def call_site() -> str:
    """Such as "agent.py:41", or "" when all the code on the stack is installed packages'."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        path = frame.f_code.co_filename
        name = _files.get(path) or _classify(path)
        if name is _EVENT_LOOP:
            if site := origin.get():
                return site
        elif name is not _LIBRARY:
            return f"{name}{frame.f_lineno}"
        frame = frame.f_back
    return getattr(on_thread, "origin", "") or origin.get()


def adopt_package(frame: FrameType) -> None:
    """The package that starts the SDK is the user's own code, even where it is installed."""
    name = str(frame.f_globals.get("__package__")).partition(".")[0]
    if name != "turnprint":
        _own_folders.extend(folder + os.sep for folder in getattr(sys.modules.get(name), "__path__", ()))
        _files.clear()


def definition_site(function: Callable[..., object]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{_shorten(code.co_filename)}:{code.co_firstlineno}" if code else ""


def _classify(path: str) -> str:
    is_installed = path.startswith(_LIBRARY_FOLDERS) or "site-packages" in path or "dist-packages" in path
    if path.endswith(_EVENT_LOOPS):
        name = _EVENT_LOOP
    elif is_installed and not path.startswith(tuple(_own_folders)):
        name = _LIBRARY
    else:
        name = f"{_shorten(path)}:"
    if len(_files) >= _MAX_FILES:
        _files.clear()
    _files[path] = name
    return name


def _shorten(path: str) -> str:
    """Relative to the import path, so that a site is the same on every machine and names nobody's home folder."""
    roots = [root for root in sys.path if isinstance(root, str) and root and path.startswith(root + os.sep)]
    short = path[len(max(roots, key=len)) + 1 :] if roots else os.path.basename(path)
    return short.encode(errors="replace").decode()
