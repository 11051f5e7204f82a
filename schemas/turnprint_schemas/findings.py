"""What the processors find, and write to the store."""

from typing import Literal

import msgspec
import xxhash

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")

# How a call stands to its parent. "start" has none, and "unknown" follows a gap in the events.
Relation = Literal["start", "continues", "retry", "branch", "rewrite", "unknown"]
Operation = Literal["edited", "dropped", "inserted", "moved"]


def stable_id(*parts: object) -> str:
    """The same for the same parts on every worker, so that writing a finding twice is harmless."""
    return xxhash.xxh3_64_hexdigest("\0".join(map(str, parts)).encode())


class Change(msgspec.Struct, frozen=True, gc=False):
    """One message that differs between a call and its parent.

    Positions count the request's array from 0. The parent's reply goes on from the end of its array. A side that
    does not exist or lies outside the array has position -1, and one that does not exist has an empty hash.
    """

    op: Operation
    before_index: int
    after_index: int
    before: str
    after: str


class Link(msgspec.Struct, gc=False):
    """A call's place in its task."""

    call_id: str
    number: int  # from 1, in the task
    conversation_id: str  # the conversation's first call
    parent_id: str = ""
    relation: Relation = "start"
    changes: tuple[Change, ...] = ()
    cost: float | None = None  # US dollars; None when the price or the usage is unknown


class Incident(msgspec.Struct, kw_only=True, gc=False):
    id: str
    task_id: str
    kind: str
    severity: Severity
    time: float
    event_id: str  # the call or stage run at which it first shows
    summary: str  # a sentence about this occurrence; may quote recorded text
    cause: str  # the same words for every occurrence of one fault, and never recorded text: groups and alerts use it
    state: Literal["open", "resolved", "withdrawn"] = "open"
    service: str = ""
    pipeline: str = ""
    stage: str = ""
    resource: str = ""
    parent_id: str = ""  # the call that it was compared with
    changes: tuple[Change, ...] = ()
    layer: str = ""
    site: str = ""
    expected: str = ""
    passage: str = ""  # recorded text that shows it
    tokens: int = 0  # paid again
    cost: float | None = None  # US dollars lost


class Sighting(msgspec.Struct, gc=False):
    """Something seen in one task that becomes an incident only beside another task's sighting with the same key."""

    key: str
    kind: Literal["produced", "borrowed", "prompt"]
    task_id: str
    call_id: str
    time: float
    detail: str = ""


class DeadLetter(msgspec.Struct, frozen=True):
    reason: str
    payload: bytes
