"""@layer and expected(): what the user's code can say about a rewrite, noted for the next call."""

import functools
import inspect
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, Self, cast

import msgspec

from turnprint import context, emitter
from turnprint.context import Function
from turnprint.harmless import harmless
from turnprint.sites import definition_site

_MAX_RUNS = 16
_MAX_WAITING_TASKS = 256


class LayerRun(NamedTuple):
    name: str
    site: str
    before: list[Any]
    after: list[Any]


class Notes(msgspec.Struct):
    layer_runs: deque[LayerRun] = msgspec.field(default_factory=lambda: deque(maxlen=_MAX_RUNS))
    expected: str = ""
    after_expected: bool = False


_reason: ContextVar[str] = ContextVar("turnprint.expected", default="")
_waiting: OrderedDict[object, Notes] = OrderedDict()


def layer(function: Function) -> Function:
    """Lets incidents name a function that takes messages and returns them, or changes them in place."""
    name = getattr(function, "__name__", type(function).__name__)
    site = definition_site(function)

    def watch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[Any], None]:
        with harmless:
            given = _find_messages([*args, *kwargs.values()]) if emitter.active() else None
            if given is not None:
                return functools.partial(_note_run, name, site, given, _snapshot(given))
        return lambda result: None

    def plain(*args: Any, **kwargs: Any) -> Any:
        done = watch(args, kwargs)
        done(result := function(*args, **kwargs))
        return result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        done = watch(args, kwargs)
        done(result := await function(*args, **kwargs))
        return result

    return cast(Function, functools.wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain))


class expected:
    """Makes deliberate rewrites `info`: those in the block's calls, or else in the first call after it."""

    def __init__(self, reason: str) -> None:
        self._reason = str(reason).strip() or "no reason given"

    def __enter__(self) -> Self:
        self._outer = _reason.get()
        _reason.set(self._reason)
        return self

    def __exit__(self, *exception: object) -> None:
        _reason.set(self._outer)
        notes = _notes()
        notes.expected, notes.after_expected = self._reason, True

    def __call__(self, function: Function) -> Function:
        return context.around(function, lambda: expected(self._reason))


def take_notes() -> Notes | None:
    """Call it on the calling thread as a request starts."""
    notes = _waiting.pop(_owner(), None) if _waiting else None
    if reason := _reason.get():
        notes = notes or Notes()
        notes.expected, notes.after_expected = reason, False
    return notes


def _owner() -> object:
    """Frameworks run a layer and the call that follows it in different threads and contexts, but in one task."""
    if task_id := context.current_task_id():
        return task_id
    asyncio = sys.modules.get("asyncio")
    return id(asyncio.current_task()) if asyncio and asyncio._get_running_loop() else threading.get_ident()


def _notes() -> Notes:
    if len(_waiting) > _MAX_WAITING_TASKS:
        _waiting.popitem(last=False)
    return _waiting.setdefault(_owner(), Notes())


def _note_run(name: str, site: str, given: Any, before: list[Any], result: Any) -> None:
    with harmless:
        returned = _find_messages([result])
        after = _snapshot(given if returned is None else returned)
        if after != before:
            _notes().layer_runs.append(LayerRun(name, site, before, after))


def _find_messages(values: list[Any]) -> Any:
    """The first list among the values, else the first that one of them holds as its messages or history."""
    for value in values:
        if isinstance(value, list | tuple | deque) and not (value and isinstance(value[0], str | int | float)):
            return value[0] if value and isinstance(value[0], list) else value
    for value in values:
        for name in ("messages", "history"):
            held = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
            if isinstance(held, list | deque):
                return held
    return None


def _snapshot(messages: Any) -> list[Any]:
    """A copy of the containers that shares their strings, so it is cheap however long the texts are."""
    return list(msgspec.to_builtins(list(messages), builtin_types=(bytes,), enc_hook=_fields))


def _fields(value: Any) -> Any:
    return str(value) if isinstance(value, str) else getattr(value, "__dict__", None)
