"""The texts in events that need a score. The view guard_texts lists the same ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import xxhash

from turnprint_processors.guard.engine import Channel, Score
from turnprint_processors.guard.incidents import Place
from turnprint_processors.guard.sensitive import sensitive_finding
from turnprint_processors.guard.windows import text_parts
from turnprint_schemas.codec import Event
from turnprint_schemas.events import Block, Message, Overflow, Task
from turnprint_schemas.stage_events import Stage

Key = tuple[str, str, str]
"""The task, the text's hash and its channel."""


@dataclass(eq=False)
class Job:
    place: Place
    parts: list[str]  # still to be scored
    score: Score = field(default_factory=dict)
    whole: bool = True  # False if some of the text was not captured, has not come, or could not be scored
    arrived: float = 0.0

    @property
    def key(self) -> Key:
        return self.place[:3]


def jobs_of(events: Sequence[Event]) -> Iterator[Job]:
    overflows: dict[tuple[str, str, int], dict[int, str]] = defaultdict(dict)
    for event in events:
        if isinstance(event, Overflow):
            overflows[event.task_id, event.hash, event.block][event.part] = event.text
    for event in events:
        if isinstance(event, Message) and event.role != "tools":
            yield from _message_jobs(event, overflows)
        elif isinstance(event, Task | Stage):
            yield from _boundary_jobs(event)


def _channel(message: Message, block: Block) -> Channel | None:
    if block.kind == "tool_result" or (block.kind, message.role) == ("text", "tool"):
        return "tool"
    return "user" if (block.kind, message.role) == ("text", "user") else None


def _message_jobs(message: Message, overflows: dict[tuple[str, str, int], dict[int, str]]) -> Iterator[Job]:
    jobs: dict[Channel, Job] = {}
    for index, block in enumerate(message.blocks):
        if (channel := _channel(message, block)) is None:
            continue
        origin = "a tool result" if channel == "tool" else "a user turn"
        place = Place(message.task_id, message.hash, channel, origin, message.event_id, message.time)
        job = jobs.setdefault(channel, Job(place, []))
        rest = overflows.get((message.task_id, message.hash, index), {})
        text = "".join([block.text, *(rest[part] for part in sorted(rest))])
        job.whole &= len(text) >= block.size
        job.parts += text_parts(text) if text or not block.size else []
    if message.masked and len(jobs) == 1:
        # This is known even where only hashes are captured.
        next(iter(jobs.values())).score["sensitive_data"] = sensitive_finding(message.masked)
    yield from jobs.values()


def _boundary_jobs(event: Task | Stage) -> Iterator[Job]:
    """Both count as a user's words: an artifact may rightly tell the next agent what to do."""
    texts = [(f"goal:{xxhash.xxh3_64_intdigest(event.goal.encode())}", "a goal", event.goal, "")]
    if isinstance(event, Stage):
        texts.append((f"stage:{event.id}", "an artifact", event.artifact, event.stage))
    for digest, origin, text, stage in texts:
        if text:
            place = Place(event.task_id, digest, "user", origin, event.id, event.time, event.service, event.pipeline)
            yield Job(place._replace(stage=stage), text_parts(text))
