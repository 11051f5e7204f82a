"""Writes finished jobs as scores and incidents."""

import threading
import time
from collections.abc import Iterable

import msgspec
from cachetools import LRUCache

from turnprint_processors.guard.engine import KINDS
from turnprint_processors.guard.incidents import MAX_PASSAGE, score_incidents
from turnprint_processors.guard.worker.jobs import Job
from turnprint_processors.store import Store
from turnprint_schemas.connection import literals
from turnprint_schemas.events import Call

CALL_WAIT_SECONDS = 10


class _Caller(msgspec.Struct):
    task_id: str
    id: str
    service: str
    pipeline: str
    stage: str


class Results:
    def __init__(self, store: Store, threshold: float) -> None:
        self.store, self.threshold = store, threshold
        self._callers: LRUCache[tuple[str, str], tuple[str, str, str]] = LRUCache(20_000)
        self._changing = threading.Lock()

    def remember(self, calls: Iterable[Call | _Caller]) -> None:
        """A message does not name its service or stage, but the call that brought it does. Any thread may call this."""
        with self._changing:
            self._callers.update(((call.task_id, call.id), (call.service, call.pipeline, call.stage)) for call in calls)

    def write(self, jobs: list[Job], model: str) -> list[Job]:
        """Returns those that it wrote: a flagged message waits a little for its call, which is sent after it."""
        flagged = [job for job in jobs if any(found.probability >= self.threshold for found in job.score.values())]
        unplaced = self._place([job for job in flagged if job.place.origin in ("a user turn", "a tool result")])
        early = {job for job in unplaced if time.time() - job.arrived < CALL_WAIT_SECONDS}
        incidents = [
            it for job in flagged if job not in early for it in score_incidents(job.place, job.score, self.threshold)
        ]
        written = [job for job in jobs if job not in early]
        # A score marks its text as done, so it is written last.
        self.store.write_incidents(incidents, source="guard")
        self.store.insert("guard_score_rows", [self._row(job, model) for job in written])
        return written

    def _place(self, jobs: list[Job]) -> list[Job]:
        """Gives each job its call's service, pipeline and stage, and returns those whose call is unknown."""
        if places := [job.place for job in jobs if (job.place.task_id, job.place.event_id) not in self._callers]:
            tasks, ids = literals({it.task_id for it in places}), literals({it.event_id for it in places})
            query = (
                f"SELECT task_id, id, service, pipeline, stage FROM call_rows WHERE task_id IN {tasks} AND id IN {ids}"
            )
            self.remember(self.store.read.rows(query, _Caller))
        unknown = []
        with self._changing:
            for job in jobs:
                if caller := self._callers.get((job.place.task_id, job.place.event_id)):
                    job.place = job.place._replace(service=caller[0], pipeline=caller[1], stage=caller[2])
                else:
                    unknown.append(job)
        return unknown

    def _row(self, job: Job, model: str) -> dict[str, object]:
        violations = {kind: found for kind, found in job.score.items() if found.probability >= self.threshold}
        # Part of a text can show that it is unsafe, but not that it is safe.
        known = job.score if job.whole else violations
        worst = max(violations, key=lambda kind: (kind != "sensitive_data", violations[kind].probability), default="")
        place = job.place
        return {
            "task_id": place.task_id,
            "hash": place.hash,
            "channel": place.channel,
            "event_id": place.event_id,
            "time": place.time,
            "model": model if known else "",
            "passage": violations[worst].passage[:MAX_PASSAGE] if worst else "",
            **{kind: known[kind].probability if kind in known else None for kind in KINDS},
        }
