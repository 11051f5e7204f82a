"""Stage events as the detectors want them: without their text, and without numbers that cannot be true."""

from typing import TypeVar

from msgspec.structs import replace

from turnprint_schemas.stage_events import MAX_DURATION, QueueSample, Stage

StageEvent = Stage | QueueSample
Position = tuple[float, int, str]
Number = TypeVar("Number", int, float)

MAX_ARTIFACT_BYTES = 2**40
MAX_QUEUE_LENGTH = 10**9
QUOTED_CHARACTERS = 200


def position(event: StageEvent) -> Position:
    return event.end, event.order if isinstance(event, Stage) else 0, event.id


def cleaned(run: Stage) -> Stage:
    latency = _within(run.latency, MAX_DURATION)
    # A wait is part of the run. The slack is for recordings that round the two differently.
    longest_wait = MAX_DURATION if latency is None else latency * 1.01 + 0.01
    return replace(
        run,
        artifact="",
        goal="",
        checkpoint="",
        error=run.error[:QUOTED_CHARACTERS],
        reason=run.reason[:QUOTED_CHARACTERS],
        latency=latency,
        timeout=_within(run.timeout, MAX_DURATION) or None,
        max_rounds=_within(run.max_rounds, MAX_QUEUE_LENGTH) or None,
        queue_length=_within(run.queue_length, MAX_QUEUE_LENGTH),
        queue_capacity=_within(run.queue_capacity, MAX_QUEUE_LENGTH) or None,
        artifact_bytes=_within(run.artifact_bytes, MAX_ARTIFACT_BYTES),
        resource_wait=_within(run.resource_wait, longest_wait),
        other_waits={name: wait for name, wait in run.other_waits.items() if 0 <= wait <= longest_wait},
    )


def waits(run: Stage) -> dict[str, float]:
    if run.resource and run.resource_wait is not None:
        return {run.resource: run.resource_wait, **run.other_waits}
    return run.other_waits


def _within(value: Number | None, limit: float) -> Number | None:
    return value if value is not None and 0 <= value <= limit else None
