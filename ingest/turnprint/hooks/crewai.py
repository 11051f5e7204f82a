"""Through CrewAI's own hooks, each of its tasks becomes a stage, and a kickoff outside any task becomes a task."""

import importlib
from typing import Any

from turnprint import context
from turnprint.emitter import sinks
from turnprint.harmless import harmless
from turnprint.hooks.framework_stage import FrameworkStage
from turnprint.hooks.patching import Unsupported
from turnprint.tasks import task_scope

# Both by the id of CrewAI's object.
_kickoffs: dict[int, context.Lease] = {}
_stages: dict[int, FrameworkStage] = {}


def hook(crewai: Any) -> None:
    try:
        dispatch, events = importlib.import_module("crewai.hooks.dispatch"), importlib.import_module("crewai.events")
    except ImportError:
        raise Unsupported("this CrewAI has no hooks around its tasks, so they do not become stages") from None
    points = dispatch.InterceptionPoint
    dispatch.register(points.EXECUTION_START, _kickoff_started)
    dispatch.register(points.EXECUTION_END, _kickoff_ended)
    dispatch.register(points.PRE_STEP, _step_started)
    dispatch.register(points.POST_STEP, _step_ended)
    # A failure is told only on the event bus, from another thread.
    events.crewai_event_bus.on(events.TaskFailedEvent)(lambda source, event: _finish(source, error=event.error))


def _kickoff_started(kickoff: Any) -> None:
    if sinks:
        with harmless:
            outer, name = context.current(), getattr(kickoff.crew, "name", None)
            pipeline = outer.pipeline or (name if name and name != "crew" else "")  # "crew" is CrewAI's default
            scope = task_scope(outer, context.current_task_id(), pipeline)
            _kickoffs[id(kickoff.crew or kickoff.flow)] = context.Lease(scope)


def _kickoff_ended(kickoff: Any) -> None:
    with harmless:
        if kickoff.error is not None:
            for task in getattr(kickoff.crew, "tasks", ()):
                _finish(task, error=kickoff.error)
        if lease := _kickoffs.pop(id(kickoff.crew or kickoff.flow), None):
            lease.end()


def _step_started(step: Any) -> None:
    if sinks and step.kind == "task":
        with harmless:
            # A description, and a role once it is filled in, hold the user's input: neither will do as a name.
            name = step.task.name or getattr(step.agent, "_original_role", None) or step.agent_role or "task"
            _stages[id(step.task)] = FrameworkStage(name.strip(), context.current())


def _step_ended(step: Any) -> None:
    if step.kind == "task":
        _finish(step.task, getattr(step.output, "raw", None))


def _finish(task: object, artifact: object = None, error: BaseException | str | None = None) -> None:
    with harmless:
        if stage := _stages.pop(id(task), None):
            stage.finish(artifact, error)
