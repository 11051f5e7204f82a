"""What the boundaries of a pipeline report."""

from typing import Annotated

import msgspec

from turnprint_schemas.events import BaseEvent, Count, TaskId, Time

# In characters. With JSON's escapes, an event at every limit still fits a Kafka record.
MAX_ARTIFACT_TEXT = 32_000
MAX_GOAL_TEXT = 8_000
MAX_NOTE = 1_000  # a reason, an error, a key or a checkpoint
MAX_NAME = 200
MAX_LISTED = 32  # resources, and effects, of one run
MAX_DURATION = 366 * 86_400

Duration = Annotated[float, msgspec.Meta(ge=0, le=MAX_DURATION)]


class Stage(BaseEvent, tag="stage"):
    """One run of a stage. A live run is sent twice under one id: at its start, and whole at its end."""

    id: str
    task_id: TaskId
    stage: str
    time: Time  # its start, or when it was read if the start is unknown
    timed: bool = True
    latency: Duration | None = None
    finished: bool = True
    # Set by the SDK on a start, whose end is still to come. A recording is over, so its readers clear this:
    # there, an unfinished run with a timeout never finished.
    live: bool = False
    order: Count = 0  # orders runs with the same end
    service: str = ""
    pipeline: str = ""
    host: str = ""  # whose clock gave the time
    parent: str = ""  # the run that this one is nested in
    site: str = ""
    timeout: Duration | None = None
    max_rounds: Count | None = None
    queue_length: Count | None = None
    queue_capacity: Count | None = None
    artifact: str = ""
    artifact_bytes: Count | None = None  # of the whole artifact, in UTF-8
    goal: str = ""
    valid: bool | None = None
    reason: str = ""
    attempt: Count | None = None
    error: str = ""
    effect_key: str = ""  # a side effect that succeeded if the run did
    effects: list[str] = []  # the keys of those that succeeded, however the run ended
    seq: Count | None = None
    checkpoint: str = ""
    resource: str = ""  # the one that it waited for longest
    resource_wait: Duration | None = None
    other_waits: dict[str, Duration] = {}

    @property
    def end(self) -> float:
        """Runs are judged in the order of this."""
        return self.time + (self.latency or 0.0)


class QueueSample(BaseEvent, tag="queue"):
    """The length of a queue that is watched by itself."""

    id: str
    stage: str  # the stage that it feeds
    time: Time
    length: Count
    capacity: Count | None = None
    service: str = ""
    pipeline: str = ""

    @property
    def end(self) -> float:
        return self.time
