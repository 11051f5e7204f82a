"""The task and the stage that the running code belongs to."""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Scope(NamedTuple):
    task_id: str = ""
    goal: str = ""
    pipeline: str = ""
    stage: str = ""
    stage_id: str = ""  # the id of the stage's run
    generator: "_Generator | None" = None
    lease: "Lease | None" = None


NOWHERE = Scope()
_scope: ContextVar[Scope] = ContextVar("turnprint.scope", default=NOWHERE)

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_MODEL_CLIENTS = ("openai", "anthropic", "genai", "bedrock", "litellm", "mistralai", "groq")
_LENDERS = ("contextlib", "_pytest", "pytest_")  # their generators exist to lend a scope to other code


class _Generator:
    """A generator inside which a scope was entered.

    It has no context of its own: each step runs in that of whoever asks for the next item, which may be another
    thread each time. So its scope is kept by frame and found on the stack, and its consumer does not share it.
    """

    def __init__(self) -> None:
        self.outer = self.scope = current()
        self.consumer = caller()


_generators: dict[int, _Generator] = {}  # by the id of the frame


class Lease:
    """Makes a scope current until end(), for a framework's callbacks, which may end it from another context."""

    def __init__(self, scope: Scope) -> None:
        self.outer = current()
        self.ended = False
        _scope.set(scope._replace(lease=self, generator=self.outer.generator))

    def end(self) -> None:
        self.ended = True


def current() -> Scope:
    scope = _scope.get()
    if _generators or scope.generator:
        scope = _among_generators(scope)
    while scope.lease is not None and scope.lease.ended:
        scope = scope.lease.outer
    return scope


def _among_generators(scope: Scope) -> Scope:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        if running := _generators.get(id(frame)):
            return scope if scope.generator is running else running.scope
        frame = frame.f_back
    while scope.generator and scope.generator.consumer == caller():
        scope = scope.generator.outer
    return scope


def caller() -> int:
    """Tells apart the asyncio tasks and the threads."""
    if asyncio := sys.modules.get("asyncio"):
        with contextlib.suppress(RuntimeError, AttributeError):  # no loop runs, or asyncio is still being imported
            return id(asyncio.current_task())
    return threading.get_ident()


def current_task_id() -> str:
    """The enclosing task's id, else the active OpenTelemetry trace's, else ""."""
    return current().task_id or trace_id()


def trace_id() -> str:
    get_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if get_span is None or not (number := (span := get_span()).get_span_context().trace_id):
        return ""
    return "" if _is_one_call(span) else f"{number:032x}"


def _is_one_call(span: Any) -> bool:
    """Where no trace is active, a client's instrumentation begins one for each call. That is no task."""
    if getattr(span, "parent", True) is not None:
        return False
    library = getattr(getattr(span, "instrumentation_scope", None), "name", "")
    return span.kind.name == "CLIENT" or library.endswith(_MODEL_CLIENTS)


def enter(scope: Scope, frame: FrameType | None = None) -> Callable[[], None]:
    """Makes a scope current, and returns the function that leaves it, which is safe to call in any context.

    `frame` is the one that holds the `with` statement: sys._getframe(1) in __enter__ or __aenter__.
    """
    outer = _scope.get()
    if frame is None or not _is_stepped(frame):
        _scope.set(scope)
        return functools.partial(_restore, outer)

    key = id(frame)
    is_first = key not in _generators
    generator = _generators[key] = _generators.get(key) or _Generator()
    before = generator.scope
    inside = generator.scope = scope._replace(generator=generator)
    _scope.set(inside)

    def leave() -> None:
        generator.scope = before
        if is_first:
            _generators.pop(key, None)
        if _scope.get().generator is generator:
            _scope.set(before)

    return leave


def _restore(scope: Scope) -> None:
    _scope.set(scope)


def _is_stepped(frame: FrameType) -> bool:
    if not frame.f_code.co_flags & _GENERATOR:
        return False
    return frame.f_back is None or not frame.f_back.f_globals.get("__name__", "").startswith(_LENDERS)


def around(function: Function, block: Callable[[], contextlib.AbstractContextManager[Any]]) -> Function:
    """Runs each call of a function, coroutine function or generator function of either kind inside `with block()`."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        with block():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with block():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        outer = _scope.get()
        with block():
            _scope.set(outer)  # the frame holds the scope; the consumer keeps its own
            return (yield from function(*args, **kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        outer = _scope.get()
        with block():
            _scope.set(outer)
            async with contextlib.aclosing(function(*args, **kwargs)) as items:
                step = items.asend(None)
                while True:
                    leave = enter(current())  # for the asyncio tasks that this step starts
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    finally:
                        leave()
                    try:
                        step = items.asend((yield item))
                    except Exception as error:
                        step = items.athrow(error)

    wrapper: Callable[..., Any] = plain
    if inspect.isasyncgenfunction(function):
        wrapper = async_generator
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.iscoroutinefunction(function):
        wrapper = coroutine
    return cast(Function, functools.wraps(function)(wrapper))
