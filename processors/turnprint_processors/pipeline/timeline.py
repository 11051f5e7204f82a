"""Judges events in the order in which they happened, whatever the order in which they arrive.

The latest events are kept, with snapshots of the baselines between them. A late event is put in its place, and
those after it are judged again from the snapshot before it.
"""

import bisect
import contextlib
from typing import NamedTuple

import msgspec
import zstandard

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.baselines import Baselines
from turnprint_processors.pipeline.runs import Position, StageEvent, position
from turnprint_schemas.findings import Incident

KEPT_EVENTS = 30_000
CHECKPOINT_EVENTS = 10_000
SNAPSHOT_EVENTS = 250
BYTES_PER_EVENT = 900
BEGINNING: Position = (-1.0, 0, "")


class Snapshot(NamedTuple):
    after: Position  # of the last event that it has learned from
    baselines: Baselines


class Timeline:
    def __init__(self, checkpoint: bytes = b"") -> None:
        first = Snapshot(BEGINNING, Baselines())
        # Baselines that another version laid out differently are learned afresh.
        with contextlib.suppress(msgspec.DecodeError, zstandard.ZstdError):
            if checkpoint:
                after, saved = msgspec.msgpack.decode(
                    zstandard.decompress(checkpoint), type=tuple[Position, msgspec.Raw]
                )
                first = first._replace(after=after)
                first = first._replace(baselines=msgspec.msgpack.decode(saved, type=Baselines))
        self.baselines = first.baselines.copy()
        self.ids: set[str] = set()
        self._snapshots = [first]
        self._events: list[StageEvent] = []  # those judged since the first snapshot, in order
        self._findings: list[tuple[Position, Incident]] = []  # what they gave
        self._late: list[StageEvent] = []
        self._earliest_late: Position | None = None
        self._unsnapped = 0
        self._credit = 0  # events that may be judged again without passing twice the work of judging each once

    @property
    def horizon(self) -> Position:
        """Nothing at or before this can be put in its place any more."""
        return self._snapshots[0].after

    @property
    def latest(self) -> Position:
        return position(self._events[-1]) if self._events else self.horizon

    @property
    def size(self) -> int:
        return BYTES_PER_EVENT * len(self.ids) + sum(each.baselines.size for each in self._snapshots)

    def checkpoint(self) -> bytes:
        return zstandard.compress(msgspec.msgpack.encode(self._snapshots[0]), 1)

    def add(self, events: list[StageEvent]) -> list[Incident]:
        """Takes new events, in order, from after the horizon."""
        self.ids.update(event.id for event in events)
        late = bisect.bisect(events, self.latest, key=position)
        if late:
            self._late += events[:late]
            self._earliest_late = min(position(events[0]), self._earliest_late or self.latest)
        self._credit = min(self._credit + len(events), 2 * KEPT_EVENTS)
        if self._late and self.debt <= max(self._credit, SNAPSHOT_EVENTS):
            self._late += events[late:]
            return self.settle()
        found = self._judge(events[late:])
        self._forget()
        return found

    @property
    def debt(self) -> int:
        """How many events must be judged again for the late ones to count."""
        if self._earliest_late is None:
            return 0
        return 1 + len(self._events) - self._index(self._snapshot_before(self._earliest_late).after)

    def settle(self) -> list[Incident]:
        if self._earliest_late is None:
            return []
        snapshot = self._snapshot_before(self._earliest_late)
        first = self._index(snapshot.after)
        events = sorted(self._events[first:] + self._late, key=position)
        kept = bisect.bisect(self._findings, snapshot.after, key=lambda finding: finding[0])
        before = {incident.id: incident for _, incident in self._findings[kept:]}
        del self._events[first:], self._findings[kept:], self._snapshots[self._snapshots.index(snapshot) + 1 :]
        self.baselines = snapshot.baselines.copy()
        self._late, self._earliest_late, self._unsnapped, self._credit = [], None, 0, 0
        # What was open at the snapshot and has been resolved since may now stay open.
        after = {incident.id: incident for incident in self.baselines.lasting() if incident.id in before}
        after |= {incident.id: incident for incident in self._judge(events)}
        self._forget()
        gone = [report.withdrawn(incident) for incident in before.values() if incident.id not in after]
        return gone + [incident for incident in after.values() if before.get(incident.id) != incident]

    def _judge(self, events: list[StageEvent]) -> list[Incident]:
        found: list[Incident] = []
        for number, event in enumerate(events):
            known = len(found)
            self.baselines.judge(event, found)
            if len(found) > known:
                self._findings += [(position(event), incident) for incident in found[known:]]
            self._unsnapped += 1
            # Late events mostly belong near the end, so a long batch needs few snapshots before that.
            near_end = len(events) - number <= 4 * SNAPSHOT_EVENTS
            if self._unsnapped >= (SNAPSHOT_EVENTS if near_end else CHECKPOINT_EVENTS // 2):
                self._snapshots.append(Snapshot(position(event), self.baselines.copy()))
                self._unsnapped = 0
        self._events += events
        if self._unsnapped < len(events):
            self._thin_snapshots()
        return found

    def _thin_snapshots(self) -> None:
        for number in range(len(self._snapshots) - 2, 0, -1):
            earlier, later = self._snapshots[number - 1].after, self._snapshots[number + 1].after
            gap, age = self._index(later) - self._index(earlier), len(self._events) - self._index(later)
            if gap <= min(age, CHECKPOINT_EVENTS // 2):  # the older they are, the sparser
                del self._snapshots[number]

    def _forget(self) -> None:
        if len(self._events) >= KEPT_EVENTS + CHECKPOINT_EVENTS:
            oldest = position(self._events[-KEPT_EVENTS])
            snapshot = self._snapshot_before(min(oldest, self._earliest_late or oldest))
            first = self._index(snapshot.after)
            self.ids.difference_update(event.id for event in self._events[:first])
            del self._events[:first], self._snapshots[: self._snapshots.index(snapshot)]
            self._findings = [finding for finding in self._findings if finding[0] > snapshot.after]

    def _snapshot_before(self, place: Position) -> Snapshot:
        return self._snapshots[max(0, bisect.bisect_left(self._snapshots, place, key=lambda each: each.after) - 1)]

    def _index(self, after: Position) -> int:
        return bisect.bisect(self._events, after, key=position)
