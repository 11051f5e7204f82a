"""task(), and carrying a task to another process."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, overload
from urllib.parse import parse_qsl, urlencode

from turnprint import context, emitter
from turnprint.harmless import harmless
from turnprint_schemas import events

if TYPE_CHECKING:
    from turnprint.privacy import Privacy

HEADER = "turnprint-task"
_CARRIED = ("task_id", "pipeline", "stage", "stage_id")


class Task:
    """A context manager, sync or async, and a decorator. `id` is set once it is entered."""

    def __init__(self, choose: Callable[[context.Scope], context.Scope], goal: object = None) -> None:
        self.id = ""
        self._choose = choose
        self._goal = goal
        self._leave: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        return self._enter()

    def __exit__(self, *error: object) -> None:
        if self._leave:
            self._leave.pop()()

    async def __aenter__(self) -> Self:
        return self._enter()

    async def __aexit__(self, *error: object) -> None:
        self.__exit__()

    def __call__(self, function: context.Function) -> context.Function:
        return context.around(function, lambda: Task(self._choose, self._goal))

    def _enter(self) -> Self:
        with harmless:
            scope = self._choose(context.current())
            if self._goal is not None:
                scope = scope._replace(goal=str(self._goal))
            self.id = scope.task_id
            self._leave.append(context.enter(scope, sys._getframe(2)))
            if self._goal is not None and emitter.active():
                announce_goal(scope)
        return self


@overload
def task(task_id: context.Function) -> context.Function: ...  # type: ignore[overload-overlap]
@overload
def task(task_id: object = None, *, goal: object = None, pipeline: str = "") -> Task: ...
def task(task_id: object = None, *, goal: object = None, pipeline: str = "") -> Any:
    """What happens inside belongs to this task. Without an id, a new one is made each time that it is entered."""
    if callable(task_id):  # @task, without brackets
        return task()(task_id)
    return Task(lambda outer: task_scope(outer, task_id, pipeline), goal)


def task_scope(outer: context.Scope, task_id: object, pipeline: str = "") -> context.Scope:
    name = f"task-{os.urandom(8).hex()}" if task_id is None or task_id == "" else _fit(str(task_id))
    scope = outer if name == outer.task_id else context.Scope(name, generator=outer.generator)
    return scope._replace(pipeline=str(pipeline or outer.pipeline))


def announce_goal(scope: context.Scope) -> None:
    event_id, now = emitter.new_id(), time.time()

    def build(privacy: "Privacy") -> events.Task:
        goal = privacy.text(encodable(scope.goal))[: events.MAX_INLINE_TEXT]
        return events.Task(id=event_id, task_id=scope.task_id, time=now, goal=goal, pipeline=scope.pipeline)

    emitter.emit(build, len(scope.goal))


def carry() -> dict[str, str]:
    """The current task, as headers for an HTTP request or as a field of a queue's message. Its goal stays behind."""
    with harmless:
        scope = context.current()._replace(task_id=context.current_task_id())
        if scope.task_id:
            return {HEADER: urlencode({name: value for name in _CARRIED if (value := encodable(getattr(scope, name)))})}
    return {}


def resume(carried: Mapping[Any, Any] | None) -> Task:
    """Goes on with the task that carry() put into these headers. Changes nothing if they hold none."""

    def choose(outer: context.Scope) -> context.Scope:
        for name, value in carried.items() if carried else ():
            if _text(name).lower() == HEADER:
                fields = dict(parse_qsl(_text(value)))
                if "task_id" in fields:
                    task_id, pipeline, stage, stage_id = (_fit(fields.get(name, "")) for name in _CARRIED)
                    return context.Scope(task_id, "", pipeline, stage, stage_id, outer.generator)
        return outer

    return Task(choose)


def encodable(text: str) -> str:
    """Without the lone surrogates that UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _fit(name: str) -> str:
    name = encodable(name)
    if len(name) <= events.MAX_TASK_ID:
        return name
    return f"{name[: events.MAX_TASK_ID - 17]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
