"""Through LangChain's callbacks, each node of a graph becomes a stage, and a run outside any task becomes a task."""

import importlib
import os
from collections import OrderedDict
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from turnprint import context
from turnprint.emitter import sinks
from turnprint.harmless import harmless
from turnprint.hooks.framework_stage import FrameworkStage
from turnprint.tasks import task_scope

_MAX_ENDINGS = 10_000
_DISTINCTIVE = 80  # characters

_runs: dict[UUID, context.Scope] = {}  # for each open run, the scope that its outermost run began
_stages: dict[UUID, FrameworkStage] = {}
_endings: OrderedDict[int, str] = OrderedDict()  # the task in which a graph ended with this message


def hook(pregel: Any) -> None:
    base = importlib.import_module("langchain_core.callbacks").BaseCallbackHandler
    handler = type("TurnprintStages", (_Callbacks, base), {})()
    register = importlib.import_module("langchain_core.tracers.context").register_configure_hook
    register(ContextVar("turnprint.langgraph", default=handler), inheritable=True)


class _Callbacks:
    run_inline = True  # so that a node's scope is set in the node's own context
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chain_start(self, serialized: object, inputs: object, *, run_id: UUID, **details: Any) -> None:
        if not sinks:
            return
        with harmless:
            name, metadata = details.get("name") or "", details.get("metadata") or {}
            parent: Any = details.get("parent_run_id")
            scope = _runs[run_id] = _runs.get(parent) or _outermost_scope(name, inputs, metadata)
            is_step = any(tag.startswith("graph:step:") for tag in details.get("tags") or ())
            if is_step and name == metadata.get("langgraph_node") and not name.startswith("__"):
                outer = context.current()
                outer = outer._replace(pipeline=outer.pipeline or scope.pipeline) if outer.task_id else scope
                _stages[run_id] = FrameworkStage(name, outer)

    def on_chain_end(self, outputs: object, *, run_id: UUID, **details: Any) -> None:
        with harmless:
            scope = _runs.pop(run_id, None)
            if stage := _stages.pop(run_id, None):
                stage.finish(_artifact(outputs))
            elif scope and details.get("parent_run_id") is None:
                _endings.update((mark, scope.task_id) for last in _messages(outputs)[-1:] for mark in _marks(last))
                while len(_endings) > _MAX_ENDINGS:
                    _endings.popitem(last=False)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        with harmless:
            _runs.pop(run_id, None)
            if stage := _stages.pop(run_id, None):
                # Interrupts and commands to a parent graph travel as exceptions.
                is_signal = any(kind.__name__ in ("GraphBubbleUp", "GeneratorExit") for kind in type(error).__mro__)
                stage.finish(error=None if is_signal else error)


def _outermost_scope(name: str, inputs: object, metadata: dict[str, Any]) -> context.Scope:
    """A conversation keeps its task from run to run, whether a checkpointer or the caller holds its history."""
    outer = context.current()
    task_id = outer.task_id or metadata.get("thread_id") or context.trace_id() or _continued(inputs)
    pipeline = outer.pipeline or (name if name != "LangGraph" else "")  # LangGraph's default
    return task_scope(outer, task_id or f"graph-{os.urandom(8).hex()}", pipeline)


def _continued(inputs: object) -> str:
    marks = (mark for message in reversed(_messages(inputs)[-8:]) for mark in _marks(message))
    return next((task_id for mark in marks if (task_id := _endings.get(mark))), "")


def _marks(message: object) -> list[int]:
    text, identity = _text(message), getattr(message, "id", None)
    return [hash(each) for each in (identity, text if len(text) >= _DISTINCTIVE else "") if each]


def _messages(state: object) -> list[object]:
    messages = state.get("messages", []) if isinstance(state, dict) else []
    return messages if isinstance(messages, list) else [messages]


def _text(message: object) -> str:
    if isinstance(message, dict):
        message = message.get("content")
    elif isinstance(message, tuple):
        message = message[-1]
    return str(message) if isinstance(message, str) else str(getattr(message, "text", ""))


def _artifact(output: object) -> object:
    """What a node wrote to the state. Of messages, that is the last one's text."""
    if isinstance(output, list) and output:
        output = output[0]
    update = output if isinstance(output, dict | str) else getattr(output, "update", output)  # a Command holds one
    if not isinstance(update, dict):
        return update
    if "messages" in update:
        return "".join(map(_text, _messages(update)[-1:]))
    return next(iter(update.values())) if len(update) == 1 else update
