"""The judges of pipelines: a cache of bounded size, refilled from a checkpoint and the events stored since."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from turnprint_processors.pipeline.judge import KINDS, PipelineJudge
from turnprint_processors.pipeline.runs import StageEvent
from turnprint_processors.store import rows
from turnprint_processors.store.culprits import without_culprits
from turnprint_processors.store.tables import Store
from turnprint_processors.store.writes import Writes
from turnprint_schemas.connection import literals
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import QueueSample, Stage

log = logging.getLogger(__name__)

SOURCE = "pipeline"
CACHE_BYTES = 256 * 2**20
_PIPELINES_PER_REFILL = 20


class _Checkpoint(msgspec.Struct):
    pipeline: str
    horizon: float = -1.0
    state: bytes = b""


@dataclass
class _Stored:
    checkpoint: _Checkpoint
    events: list[StageEvent] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)

    def judged(self, events: list[StageEvent]) -> tuple[PipelineJudge, list[Incident]]:
        judge = PipelineJudge(self.checkpoint.pipeline, self.checkpoint.state)
        return judge, judge.refill(events, self.incidents)


class PipelineJudges:
    def __init__(self, store: Store, owns: Callable[[str], bool], cache_bytes: int = CACHE_BYTES) -> None:
        self._store = store
        self._owns = owns
        self._cache_bytes = cache_bytes
        self._held: dict[str, PipelineJudge] = {}  # the least recently used first
        self._to_resume: list[str] | None = None

    def judge(self, pipelines: Mapping[str, list[StageEvent]], writes: Writes) -> None:
        self._refill([name for name in pipelines if name not in self._held], writes)
        stored = self._stored_copies(pipelines)
        for name, events in pipelines.items():
            self._add(name, events, stored, writes)
        self._evict(writes)

    def tick(self, now: float, writes: Writes) -> None:
        """Also picks up the pipelines that were active before a restart, whose runs may hang with no further event."""
        if self._to_resume is None:
            self._to_resume = self._active()
        some, self._to_resume = self._to_resume[:_PIPELINES_PER_REFILL], self._to_resume[_PIPELINES_PER_REFILL:]
        self._refill([name for name in some if name not in self._held], writes)
        self._ask(list(self._held), lambda judge: judge.tick(now), writes)
        if some:
            self._evict(writes)

    def settle(self, writes: Writes) -> None:
        self._ask(list(self._held), PipelineJudge.settle, writes)

    def _add(self, name: str, events: list[StageEvent], stored: Mapping[object, StageEvent], writes: Writes) -> None:
        judge = self._held[name] = self._held.pop(name)
        horizon = judge.horizon
        first: dict[object, StageEvent] = {}
        for event in events:
            key = _key(event)
            first.setdefault(key, stored.get(key, event))
        events = list(first.values())
        # Before its horizon the judge cannot tell a copy from a new event.
        unjudged = [event for key, event in first.items() if event.end > horizon or key not in stored]
        try:
            found = judge.add(unjudged)
        except Exception:
            past = self._load([name])[name]
            sound = without_culprits(past.events + unjudged, past.judged, writes.dead_letters)
            judge, found = past.judged(sound)
            self._held[name] = judge
            culprits = set(map(id, unjudged)) - set(map(id, sound))
            events = [event for event in events if id(event) not in culprits]
        for event in events:
            if isinstance(event, Stage):
                (writes.stages if event.end > horizon else writes.old_stages).append(rows.encode(event))
            else:
                (writes.queue_samples if event.time > horizon else writes.old_queue_samples).append(rows.encode(event))
        _report(judge, found, writes)

    def _ask(self, names: Iterable[str], question: Callable[[PipelineJudge], list[Incident]], writes: Writes) -> None:
        for name in names:
            try:
                _report(self._held[name], question(self._held[name]), writes)
            except Exception:
                log.exception("a detector failed; the pipeline is judged afresh at its next event")
                del self._held[name]

    def _evict(self, writes: Writes) -> None:
        excess = sum(judge.size for judge in self._held.values()) - self._cache_bytes
        if excess <= 0:
            return
        for name in sorted(self._held, key=lambda name: self._held[name].waiting)[:-1]:
            excess -= self._held[name].size
            self._ask([name], PipelineJudge.settle, writes)
            self._held.pop(name, None)
            if excess <= 0:
                return

    def _refill(self, names: list[str], writes: Writes) -> None:
        for start in range(0, len(names), _PIPELINES_PER_REFILL):
            for name, past in self._load(names[start : start + _PIPELINES_PER_REFILL]).items():
                try:
                    judge, found = past.judged(past.events)
                except Exception:
                    judge, found = past.judged(without_culprits(past.events, past.judged, writes.dead_letters))
                self._held[name] = judge
                _report(judge, found, writes)

    def _load(self, names: Collection[str]) -> dict[str, _Stored]:
        read = self._store.read
        ours = f"pipeline IN {literals(names)}"
        stored = {name: _Stored(_Checkpoint(name)) for name in names}
        for checkpoint in read.rows(f"SELECT * FROM checkpoint_rows FINAL WHERE {ours}", _Checkpoint):
            stored[checkpoint.pipeline].checkpoint = checkpoint

        def since(column: str) -> str:
            each = (
                f"pipeline IN {literals([n])} AND {column} >= {it.checkpoint.horizon!r}" for n, it in stored.items()
            )
            return " OR ".join(each)

        tasks = f"SELECT task_id FROM stage_log_rows FINAL WHERE {ours} AND (NOT finished OR {since('ended')})"
        runs = f"task_id IN ({tasks}) AND {ours} AND (NOT finished OR {since('time + ifNull(latency, 0)')})"
        samples = read.rows(f"SELECT * FROM queue_rows FINAL WHERE {since('time')}", QueueSample)
        events: list[StageEvent] = [*read.stages(runs, texts=False), *samples]
        for event in events:
            stored[event.pipeline].events.append(event)
        recent = f"kind IN {literals(KINDS)} AND {ours} AND (kind = 'stalled' OR {since('time')})"
        for incident in read.incidents(f"task_id IN (SELECT task_id FROM incident_rows WHERE {recent}) AND {recent}"):
            stored[incident.pipeline].incidents.append(incident)
        return stored

    def _stored_copies(self, pipelines: Mapping[str, list[StageEvent]]) -> dict[object, StageEvent]:
        """Of the events that a judge cannot recognise, and of those whose copies differ: rows without a time."""
        task_ids: set[str] = set()
        sample_times: dict[str, list[float]] = defaultdict(list)
        for name, events in pipelines.items():
            horizon = self._held[name].horizon
            for event in events:
                if isinstance(event, Stage):
                    if not event.timed or event.end <= horizon:
                        task_ids.add(event.task_id)
                elif event.time <= horizon:
                    sample_times[name].append(event.time)
        copies: dict[object, StageEvent] = {}
        for run in self._store.read.stages(f"task_id IN {literals(task_ids)}") if task_ids else ():
            copies[run.task_id, run.id, False] = copies[_key(run)] = run  # a finished run stands for its start too
        for name, times in sample_times.items():
            query = f"SELECT * FROM queue_rows WHERE pipeline IN {literals([name])} AND time IN {times!r}"
            copies |= {_key(sample): sample for sample in self._store.read.rows(query, QueueSample)}
        return copies

    def _active(self) -> list[str]:
        query = """
            SELECT pipeline FROM stage_log_rows FINAL WHERE NOT finished OR stored > now() - INTERVAL 1 DAY
            UNION DISTINCT SELECT pipeline FROM queue_rows WHERE stored > now() - INTERVAL 1 DAY
        """
        return [row.pipeline for row in self._store.read.rows(query, _Checkpoint) if self._owns(row.pipeline)]


def _key(event: StageEvent) -> object:
    return (event.task_id, event.id, event.finished) if isinstance(event, Stage) else (event.pipeline, event.id)


def _report(judge: PipelineJudge, found: Iterable[Incident], writes: Writes) -> None:
    writes.incidents += [rows.incident_row(incident, SOURCE) for incident in found]
    if state := judge.take_checkpoint():
        writes.checkpoints.append(rows.encode(_Checkpoint(judge.pipeline, judge.horizon, state)))
