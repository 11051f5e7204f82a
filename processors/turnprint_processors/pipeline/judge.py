"""Judges one pipeline. Its incidents depend on which events it has, not on how or how often they arrived."""

from collections.abc import Iterable

from turnprint_processors.pipeline import report, stalled
from turnprint_processors.pipeline.runs import StageEvent, cleaned, position
from turnprint_processors.pipeline.timeline import BYTES_PER_EVENT, Timeline
from turnprint_processors.pipeline.unfinished import Unfinished
from turnprint_schemas import kinds
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

KINDS = frozenset(name for name, kind in kinds.KINDS.items() if kind.family == "pipeline") - {"goal_drift"}
REJUDGED_PER_SECOND = 1_000  # by ticks, which bounds what a host with a slow clock can cost


class PipelineJudge:
    """Each method returns the incidents that are new or have changed, to be written over those with their id."""

    def __init__(self, pipeline: str, checkpoint: bytes = b"") -> None:
        self.pipeline = pipeline
        self._timeline = Timeline(checkpoint)
        self._past = Timeline()  # for events from before the horizon, such as an old recording
        self._unfinished = Unfinished()
        self._saved_horizon = self._timeline.horizon
        self._settled_at = 0.0

    @property
    def horizon(self) -> float:
        """The judge cannot tell whether it has had an event that ended by this time, and takes it for new."""
        return self._timeline.horizon[0]

    @property
    def waiting(self) -> bool:
        return any(run.live for run in self._unfinished.running.values())

    @property
    def size(self) -> int:
        runs = len(self._unfinished.running) + len(self._unfinished.overdue)
        return self._timeline.size + self._past.size + BYTES_PER_EVENT * runs

    def add(self, events: Iterable[StageEvent]) -> list[Incident]:
        """Late events may be put off until a later add(), tick() or settle()."""
        found: list[Incident] = []
        new: dict[str, StageEvent] = {}
        recorded = False
        for event in events:
            if event.id in new or event.id in self._timeline.ids or event.id in self._past.ids:
                continue
            if not isinstance(event, Stage):
                new[event.id] = event
            elif event.finished:
                new[event.id] = cleaned(event)
                if start := self._unfinished.finish(event.id):
                    # If it did overrun, the incident comes back below, resolved.
                    found.append(report.withdrawn(stalled.hanging(start)))
            else:
                self._unfinished.start(cleaned(event))
                recorded |= not event.live
        ordered = sorted(new.values(), key=position)
        if ordered and position(ordered[0]) <= self._timeline.horizon:
            old = [event for event in ordered if position(event) <= self._timeline.horizon]
            ordered = ordered[len(old) :]
            if position(old[0]) <= self._past.horizon:
                found += self._past.settle()
                self._past = Timeline()
            found += self._past.add(old)
        found += self._timeline.add(ordered)
        return _latest_of_each(found + (self._overdue(None) if recorded else []))

    def tick(self, now: float) -> list[Incident]:
        found: list[Incident] = []
        if 0 < self._timeline.debt + self._past.debt <= REJUDGED_PER_SECOND * (1 + abs(now - self._settled_at)):
            found, self._settled_at = self.settle(), now
        return found + self._overdue(now)

    def settle(self) -> list[Incident]:
        """Takes every late event into account now."""
        return self._timeline.settle() + self._past.settle() + self._overdue(None)

    def take_checkpoint(self) -> bytes | None:
        """What was learned up to the horizon, if that has moved. Save it after the events and incidents."""
        if self._timeline.horizon == self._saved_horizon:
            return None
        self._saved_horizon = self._timeline.horizon
        return self._timeline.checkpoint()

    def refill(self, events: Iterable[StageEvent], incidents: Iterable[Incident]) -> list[Incident]:
        """Picks up after a restart, and returns what must change in the store.

        Give it the stored events from the horizon on, and all unfinished runs; and the stored incidents of KINDS
        from the horizon on, and all that are `stalled`.
        """
        stored = {incident.id: incident for incident in incidents if incident.state != "withdrawn"}
        horizon = self._timeline.horizon
        events = [e for e in events if position(e) > horizon or (isinstance(e, Stage) and not e.finished)]
        standing = {incident.id: incident for incident in self._timeline.baselines.lasting()}
        standing |= {incident.id: incident for incident in self.add(events)}
        for run in list(self._unfinished.running.values()):
            if (hanging := stalled.hanging(run)).id in stored:
                self._unfinished.mark_overdue(run)
                standing[hanging.id] = hanging
        ids = {event.id for event in events}
        gone = [report.withdrawn(old) for old in stored.values() if old.id not in standing and old.event_id in ids]
        return gone + [new for new in standing.values() if not _same(stored.get(new.id), new)]

    def _overdue(self, now: float | None) -> list[Incident]:
        if not self._unfinished.running:
            return []
        runs = self._unfinished.newly_overdue(self._timeline.baselines.stall_limit, self._timeline.latest[0], now)
        return [stalled.hanging(run) for run in runs]


def _latest_of_each(incidents: list[Incident]) -> list[Incident]:
    return list({incident.id: incident for incident in incidents}.values())


def _same(stored: Incident | None, new: Incident) -> bool:
    return stored is not None and (stored.state, stored.summary) == (new.state, new.summary)
