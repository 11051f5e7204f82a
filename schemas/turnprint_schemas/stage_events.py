"""What the boundaries of a pipeline report."""

from turnprint_schemas.events import BaseEvent, Count, TaskId, Time


class Stage(BaseEvent, tag="stage"):
    """One run of a stage. A live run is sent twice under one id: at its start, and whole at its end."""

    id: str
    task_id: TaskId
    stage: str
    time: Time  # its start, or when it was read if the start is unknown
    timed: bool = True
    latency: float | None = None
    finished: bool = True
    order: Count = 0  # orders runs with the same time
    service: str = ""
    pipeline: str = ""
    parent: str = ""  # the run that this one is nested in
    site: str = ""
    timeout: float | None = None
    max_rounds: int | None = None
    queue_length: int | None = None
    queue_capacity: int | None = None
    artifact: str = ""
    artifact_bytes: int | None = None
    goal: str = ""
    valid: bool | None = None
    reason: str = ""
    attempt: int | None = None
    error: str = ""
    effect_key: str = ""
    seq: int | None = None
    checkpoint: str = ""
    resource: str = ""
    resource_wait: float | None = None


class QueueSample(BaseEvent, tag="queue"):
    """The length of a queue that is watched by itself."""

    id: str
    stage: str  # the stage that it feeds
    time: Time
    length: Count
    capacity: int | None = None
    service: str = ""
    pipeline: str = ""
