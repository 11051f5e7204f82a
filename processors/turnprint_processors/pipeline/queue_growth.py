"""queue_growth: the queue before a stage keeps rising."""

from collections.abc import Iterable

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.rise import Climb, Rise
from turnprint_processors.pipeline.runs import StageEvent
from turnprint_schemas.findings import Incident

MIN_RISE = 10
FULL_BLOCKS = 12
BURST_BLOCKS = 18


class QueueGrowth(msgspec.Struct, array_like=True):
    rise: Rise = msgspec.field(default_factory=Rise)
    full_blocks: int = 0
    opened: Incident | None = None

    @property
    def stays_full(self) -> bool:
        return self.full_blocks >= FULL_BLOCKS

    def judge(
        self,
        event: StageEvent,
        length: int,
        capacity: int | None,
        block_seconds: float,
        queues: Iterable[Rise],
        found: list[Incident],
    ) -> None:
        least = min(MIN_RISE, capacity / 2) if capacity else MIN_RISE
        if not self.rise.add(length, event.end, block_seconds, least):
            return
        if self.rise.climb and not self.opened and _is_passing_burst(self.rise.climb, event.end, queues):
            self.rise.climb = None
        level, climb = self.rise.levels[-1], self.rise.climb
        # A worker measures the queue after it took an item, so a full one may look one short.
        if capacity and level >= max(1, 0.9 * capacity - 1):
            self.full_blocks += 1
        elif not (capacity and self.stays_full and level > capacity / 2):
            self.full_blocks = 0
        if self.opened and not climb:
            found.append(report.resolved(self.opened))
            self.opened = None
        elif climb and not self.opened:
            cause = f"The queue before {event.stage} keeps growing"
            timed = getattr(event, "timed", True) and climb.seconds > 0
            summary = f"{cause}: from {climb.start:.0f} to {climb.level:.0f}{_pace(climb, capacity) if timed else ''}."
            self.opened = report.incident("queue_growth", event, summary, cause)
            found.append(self.opened)


def _is_passing_burst(climb: Climb, now: float, queues: Iterable[Rise]) -> bool:
    """A burst that drains from one queue fills the next for a while."""
    drained = sum(queue.fall_since(now - climb.seconds) for queue in queues)
    return climb.blocks <= BURST_BLOCKS and drained >= (climb.level - climb.start) / 2


def _pace(climb: Climb, capacity: int | None) -> str:
    pace = f" in {report.duration(climb.seconds)}"
    if not capacity:
        return pace
    if climb.level >= capacity:
        return f"{pace}. It has reached its capacity of {capacity}"
    left = report.duration((capacity - climb.level) / climb.per_second)
    return f"{pace}. At this rate it overflows its capacity of {capacity} in {left}"
