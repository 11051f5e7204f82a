"""The Turnprint SDK: call init() once, and every call to a model is recorded."""

import importlib
from typing import TYPE_CHECKING, Any

from turnprint.by_hand import record, record_decision
from turnprint.layers import expected, layer
from turnprint.lifecycle import flush, init, shutdown
from turnprint.tasks import carry, resume, task
from turnprint_schemas import decisions

if TYPE_CHECKING:
    from turnprint.fingerprints import fingerprint
    from turnprint.stages import current_stage, resource, stage, watch_queue
    from turnprint_processors.guard.router import Router
    from turnprint_processors.guard.task_guard import TaskGuard

__all__ = [
    "Router",
    "TaskGuard",
    "carry",
    "current_stage",
    "expected",
    "fingerprint",
    "flush",
    "init",
    "layer",
    "record",
    "resource",
    "resume",
    "shutdown",
    "stage",
    "task",
    "watch_queue",
]

_LOADED_ON_USE = {
    "Router": "turnprint_processors.guard.router",
    "TaskGuard": "turnprint_processors.guard.task_guard",
    "fingerprint": "turnprint.fingerprints",
    **dict.fromkeys(["current_stage", "resource", "stage", "watch_queue"], "turnprint.stages"),
}

decisions.listeners.append(record_decision)


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'turnprint' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(_LOADED_ON_USE[name]), name)
    return value
