"""Running a hook once its module has been imported."""

import functools
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from turnprint.harmless import harmless, say_once

Hook = Callable[[Any], None]

hooked: set[str] = set()


class Unsupported(Exception):
    """The library's version cannot be hooked."""


def wrap(owner: object, name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that puts a function in the place of `owner.name`, under the same name and signature."""

    def replace(function: Callable[..., Any]) -> Callable[..., Any]:
        setattr(owner, name, functools.wraps(getattr(owner, name))(function))
        return function

    return replace


def when_imported(hooks: dict[str, Hook]) -> None:
    sys.meta_path.insert(0, _Finder(hooks))
    for name, hook in hooks.items():
        if sys.modules.get(name) is not None:
            _run(name, hook, sys.modules[name])


def _run(name: str, hook: Hook, module: ModuleType) -> None:
    with harmless:
        try:
            if not vars(module).get("__turnprint__"):  # a module may go by two names, or be reloaded
                hook(module)
                vars(module)["__turnprint__"] = True
            hooked.add(name)
        except Unsupported as error:
            say_once(name, str(error))


class _Finder:
    def __init__(self, hooks: dict[str, Hook]) -> None:
        self._hooks = hooks
        self._finding: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self._hooks or (search := (threading.get_ident(), name)) in self._finding:
            return None
        self._finding.add(search)
        try:
            spec = importlib.util.find_spec(name) if target is None else None
        finally:
            self._finding.discard(search)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self._hooks[name])  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, hook: Hook) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._hook = hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _run(self._spec.name, self._hook, module)
