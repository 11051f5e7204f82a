"""The boundaries of a pipeline: stage(), resource() and watch_queue()."""

import platform
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import timedelta
from types import FrameType
from typing import Generic, TypeVar

from turnprint import context, emitter, stage_values
from turnprint.harmless import harmless
from turnprint.queue_watch import watch_queue
from turnprint.sites import call_site
from turnprint.stage_runs import StageRun, current_stage
from turnprint_schemas.events import MAX_TASK_ID
from turnprint_schemas.stage_events import Stage

__all__ = ["StageRun", "current_stage", "resource", "stage", "watch_queue"]

Entered = TypeVar("Entered")
Close = Callable[[BaseException | None], None]


class _Block(ABC, Generic[Entered]):
    """A `with` block, an `async with` block or a decorator, which several threads or tasks may use at once."""

    def __init__(self) -> None:
        self._open: dict[int, list[Close]] = {}  # by the frame that holds the `with`

    @abstractmethod
    def _begin(self, frame: FrameType) -> tuple[Entered, Close]: ...

    def __enter__(self) -> Entered:
        return self._enter(sys._getframe(1))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._exit(sys._getframe(1), error)

    async def __aenter__(self) -> Entered:
        return self._enter(sys._getframe(1))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._exit(sys._getframe(1), error)

    def __call__(self, function: context.Function) -> context.Function:
        return context.around(function, lambda: self)

    def _enter(self, frame: FrameType) -> Entered:
        entered, close = self._begin(frame)
        self._open.setdefault(id(frame), []).append(close)
        return entered

    def _exit(self, frame: FrameType, error: BaseException | None) -> None:
        with harmless:
            # An ExitStack leaves from another frame than it entered from.
            key = id(frame) if id(frame) in self._open else list(self._open)[-1]
            close = self._open[key].pop()
            if not self._open[key]:
                del self._open[key]
            close(None if isinstance(error, GeneratorExit) else error)


class stage(_Block[StageRun]):
    """One stage of a pipeline. Model calls inside it are recorded under its name.

    `queue` is the queue before it: anything with qsize() or a length, a number, or a function that returns one.
    `timeout` and `max_rounds` are reported when passed, never enforced. `seq` numbers the parts of a task that must
    stay in order. `effect_key` names a side effect that has succeeded if the block ends without an exception.
    """

    def __init__(
        self,
        name: str,
        *,
        queue: object = None,
        capacity: int | None = None,
        timeout: float | timedelta | None = None,
        max_rounds: int | None = None,
        attempt: int | None = None,
        seq: int | None = None,
        effect_key: object = None,
        pipeline: str = "",
    ) -> None:
        if callable(name):
            raise TypeError('a stage needs a name: write @turnprint.stage("research")')
        super().__init__()
        self._name, self._pipeline = stage_values.name_of(name), stage_values.name_of(pipeline or "")
        self._queue, self._capacity = queue, capacity
        self._timeout = stage_values.seconds_of("timeout", timeout)
        self._max_rounds = stage_values.count_of("max_rounds", max_rounds, least=1)
        self._attempt = stage_values.count_of("attempt", attempt)
        self._seq = stage_values.count_of("seq", seq)
        self._effect_key = "" if effect_key is None else str(effect_key)

    def start(self, task_id: str = "") -> StageRun:
        """Begins a run that ends with its finish(), for callbacks. It does not become the current stage."""
        with harmless:
            if emitter.active():
                return self._start(context.current(), str(task_id)[:MAX_TASK_ID])
        return StageRun()

    def _start(self, scope: context.Scope, task_id: str) -> StageRun:
        run_id = emitter.new_id()
        same_task = task_id in ("", scope.task_id)
        event = Stage(
            id=run_id,
            task_id=task_id or context.current_task_id() or current_stage().task_id or f"task-{run_id}",
            stage=self._name,
            time=time.time(),
            finished=False,
            live=True,
            pipeline=self._pipeline or scope.pipeline,
            host=platform.node(),
            parent=scope.stage_id if same_task else "",
            site=call_site(),
            timeout=self._timeout,
            max_rounds=self._max_rounds,
            queue_length=stage_values.queue_length(self._queue),
            queue_capacity=stage_values.queue_capacity(self._queue, self._capacity),
            attempt=self._attempt,
            seq=self._seq,
        )
        return StageRun(event, scope.goal if same_task else "", self._effect_key)

    def _begin(self, frame: FrameType) -> tuple[StageRun, Close]:
        run, scope = self.start(), context.current()
        # A task made up for this run is not handed on: it would cut a chat into a task for each turn.
        inside = scope._replace(
            pipeline=self._pipeline or scope.pipeline,
            stage=self._name,
            stage_id=run.id,
        )
        leave = context.enter(inside, frame)

        def close(error: BaseException | None) -> None:
            run.finish(error)
            leave()

        return run, close


class resource(_Block[None]):
    """Times a wait for something shared, such as a rate limiter, a lock or a person, within the current stage.

    Put only the waiting inside. Outside any stage, the wait is recorded as a stage of that name.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def _begin(self, frame: FrameType) -> tuple[None, Close]:
        enclosing = current_stage()
        run = enclosing if enclosing.id else stage(self._name).start()
        began = time.perf_counter()

        def close(error: BaseException | None) -> None:
            run.waited(self._name, time.perf_counter() - began)
            if run is not enclosing:
                run.finish(error)

        return None, close
