"""Functions that run around a prediction, with the meaning that Laya gives them."""

import asyncio
import contextvars
import inspect
import threading
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from turnprint_processors.guard.systemone import Json

EVENTS = ("on_predict_start", "on_predict_end", "on_error")


@dataclass(eq=False)
class PredictContext:
    """A start hook may change the states, questions and budgets, or call skip(). An end hook may change the results."""

    states: list[Any]
    questions: Json
    model: str
    max_len: int | None
    head_max_len: int | None
    agent: Any = None  # the engine
    router: None = None
    decision: None = None
    results: list[Json] | None = None
    usage: dict[str, int] | None = None
    error: BaseException | None = None
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started_at: float = field(default_factory=time.perf_counter)
    elapsed_ms: float | None = None

    def skip(self, results: list[Json]) -> None:
        """Uses these results, from a cache for instance, in place of the model's."""
        self.results = results


Hook = Callable[[PredictContext], object]


def _listed(value: object) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


class Hooks:
    def __init__(self, objects: object, start: object, end: object, raises: bool | None, timeout: float | None) -> None:
        if timeout is not None and not 0 < timeout < float("inf"):
            raise ValueError(f"hooks_timeout must be a positive number of seconds, not {timeout!r}")
        self.raises, self.timeout = raises is None or raises, timeout
        self.by_event: dict[str, list[Hook]] = {event: [] for event in EVENTS}
        for hook in _listed(objects):
            events = [event for event in EVENTS if getattr(hook, event, None) is not None]
            if isinstance(hook, type) or not events:
                raise TypeError(f"each of hooks must be an instance with one of {', '.join(EVENTS)}, not {hook!r}")
            for event in events:
                self.by_event[event].append(getattr(hook, event))
        self.by_event["on_predict_start"] += _listed(start)
        self.by_event["on_predict_end"] += _listed(end)
        if not all(callable(hook) for hooks in self.by_event.values() for hook in hooks):
            raise TypeError("a hook must be callable")

    def around(self, context: PredictContext, predict: Callable[[], list[Json]]) -> None:
        """End hooks run after a failure too, and cannot hide it."""
        try:
            self._dispatch("on_predict_start", context)
            context.results = predict()
        except BaseException as error:
            context.error = error
            self._dispatch("on_error", context)
            raise
        finally:
            context.elapsed_ms = (time.perf_counter() - context.started_at) * 1000
            self._dispatch("on_predict_end", context)

    def _dispatch(self, event: str, context: PredictContext) -> None:
        for hook in self.by_event[event]:
            try:
                outcome = hook(context) if self.timeout is None else self._in_thread(hook, context)
                if inspect.isawaitable(outcome):
                    # This thread may be running an event loop already.
                    self._in_thread(asyncio.run, _awaited(outcome))
            except Exception as error:
                if self.raises and context.error is None:
                    raise
                warnings.warn(f"an {event} hook failed: {error!r}", RuntimeWarning, stacklevel=2)

    def _in_thread(self, function: Callable[[Any], object], argument: object) -> object:
        """Not in an executor, whose threads would keep the program from ending while a hook hangs."""
        outcome: Future[object] = Future()

        def run() -> None:
            try:
                outcome.set_result(function(argument))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
        thread.start()
        thread.join(self.timeout)
        if not outcome.done():
            raise TimeoutError(f"a hook took more than {self.timeout} s")
        return outcome.result()


async def _awaited(awaitable: Awaitable[object]) -> None:
    await awaitable
