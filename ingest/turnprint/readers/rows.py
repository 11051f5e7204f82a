"""The rows of a recording, as users write them. Unknown fields are ignored, and null is the same as absent."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from turnprint_schemas.events import MAX_TASK_ID

NULL = Raw(b"null")

Name = str | int | None
Moment = Annotated[
    str | float | None,
    Meta(description="ISO 8601, or seconds, milliseconds, microseconds or nanoseconds since 1970. UTC by default."),
]
Seconds = Annotated[float | None, Meta(description="Seconds.")]


class RowKind(msgspec.Struct, gc=False):
    """Just enough of a row to tell what it is."""

    request: Raw = NULL
    stage: Any = None
    event: Any = None
    start: Any = msgspec.UNSET
    time: Any = None


class CallRow(msgspec.Struct, gc=False):
    """One request to a model, and its reply."""

    task_id: str | int
    request: Raw  # the bytes as they were: the order of keys matters to the provider's cache
    response: Raw = msgspec.field(default_factory=lambda: NULL)
    id: Name = None
    url: str | None = None
    status: Annotated[int, Meta(ge=0, le=999)] | None = None
    time: Moment = None
    end: Moment = None
    error: Any = None
    service: Any = None
    pipeline: Any = None
    stage: Any = None
    site: Any = None
    expected_rewrite: str | None = None


class StageRow(msgspec.Struct, gc=False):
    """One run of a stage."""

    task_id: str | int
    stage: str | int
    id: Name = None
    pipeline: Name = None
    start: Moment = None
    end: Moment = None
    timeout: Seconds = None
    queue_length: int | None = None
    artifact: Any = None
    artifact_bytes: int | None = None
    goal: Any = None
    valid: bool | None = None
    attempt: int | None = None
    error: Any = None
    effect_key: Name = None
    seq: int | None = None
    resource: Name = None
    resource_wait: Seconds = None
    max_rounds: int | None = None
    queue_capacity: int | None = None
    reason: Any = None
    checkpoint: Any = None
    host: Any = None
    service: Any = None
    site: Any = None


def text_of(value: object) -> str:
    if value is None or value is False:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def name_of(value: object, field: str) -> str:
    name = text_of(value)
    if len(name) > MAX_TASK_ID:
        raise ValueError(f"`{field}` is longer than {MAX_TASK_ID} characters")
    if not name and field == "task_id":
        raise ValueError("`task_id` is empty")
    return name


def body_of(field: Raw) -> bytes | None:
    """A body stands in a row as JSON, or as a string that holds it."""
    raw = bytes(field)
    if raw[:1] == b'"':
        return msgspec.json.decode(raw, type=str).encode() or None
    return raw if raw != b"null" else None
