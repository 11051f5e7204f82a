"""Lets a guard or a router record on the current task, without depending on the SDK."""

from collections.abc import Callable

from turnprint_schemas.events import Decision

# The SDK's listener fills in the id, task_id, service and stage, which the caller leaves empty.
listeners: list[Callable[[Decision], None]] = []


def announce(decision: Decision) -> None:
    for listener in listeners:
        listener(decision)
