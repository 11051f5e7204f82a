"""The task and the stage that the running code belongs to."""

import contextlib
import functools
import inspect
import sys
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
    generator: int = 0  # the frame of the generator inside which this scope was entered
    lease: "Lease | None" = None


NOWHERE = Scope()
_scope: ContextVar[Scope] = ContextVar("turnprint.scope", default=NOWHERE)

# A generator has no context of its own: each step runs in that of whoever asks for the next item, which may be
# another thread each time. So a scope entered inside a generator is also kept by frame, and found on the stack.
_in_generators: dict[int, Scope] = {}
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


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
    if _in_generators:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if (held := _in_generators.get(id(frame))) is not None:
                scope = scope if scope.generator == held.generator else held
                break
            frame = frame.f_back
    while scope.lease is not None and scope.lease.ended:
        scope = scope.lease.outer
    return scope


def current_task_id() -> str:
    """The enclosing task's id, else the active OpenTelemetry trace's, else ""."""
    return current().task_id or trace_id()


def trace_id() -> str:
    get_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    number = get_span().get_span_context().trace_id if get_span else 0
    return f"{number:032x}" if number else ""


def enter(scope: Scope, frame: FrameType | None = None) -> Callable[[], None]:
    """Makes a scope current, and returns the function that leaves it, which is safe to call in any context.

    `frame` is the one that holds the `with` statement: sys._getframe(1) in __enter__ or __aenter__.
    """
    key = id(frame) if frame is not None and _is_stepped(frame) else 0
    outer, outer_held = _scope.get(), _in_generators.get(key)
    if key:
        scope = _in_generators[key] = scope._replace(generator=key)
    _scope.set(scope)

    def leave() -> None:
        if outer_held is not None:
            _in_generators[key] = outer_held
        elif key:
            _in_generators.pop(key, None)
        if not key or _scope.get() is scope:
            # `outer` may have been left behind by another generator, which has ended since.
            _scope.set(NOWHERE if key and outer.generator and outer.generator not in _in_generators else outer)

    return leave


def _is_stepped(frame: FrameType) -> bool:
    """A generator, other than the body of a @contextmanager, whose purpose is to lend its scope to the caller."""
    if not frame.f_code.co_flags & _GENERATOR:
        return False
    return frame.f_back is None or frame.f_back.f_globals is not vars(contextlib)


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
