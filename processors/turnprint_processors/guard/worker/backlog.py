"""The stored texts that have no score yet. The store is the guard's only durable queue."""

import time

import msgspec

from turnprint_processors.guard.worker.jobs import Job, Key, jobs_of
from turnprint_processors.guard.worker.queue import MAX_CHARACTERS, MAX_JOBS, weight
from turnprint_processors.store import Store
from turnprint_schemas.codec import Event
from turnprint_schemas.connection import literals
from turnprint_schemas.events import Overflow, Task
from turnprint_schemas.stage_events import Stage

NOTE = "guard_scored_before"
# A row's `stored` is taken when its insert starts, and the insert may take this long.
INSERT_SECONDS = 60


class Waiting(msgspec.Struct):
    task_id: str
    hash: str
    channel: str
    event: str
    characters: int
    waited: float

    @property
    def key(self) -> Key:
        return self.task_id, self.hash, self.channel


class Size(msgspec.Struct):
    texts: int
    oldest_wait: float
    now: float


def stored_since(seconds: float) -> str:
    return f"stored >= toDateTime64({max(seconds, 0):.3f}, 9, 'UTC')"


class Backlog:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.scored_before = self._noted = float(store.note(NOTE) or 0)

    def _unscored(self) -> str:
        recent = f"guard_texts WHERE {stored_since(self.scored_before)}"
        return f"""
            SELECT task_id, hash, channel, argMin(event_id, time) AS event, max(size) AS characters,
                greatest(0, toFloat64(now64(3)) - toFloat64(min(stored))) AS waited
            FROM {recent} AND (task_id, hash, channel) NOT IN (
                SELECT task_id, hash, channel FROM guard_score_rows WHERE task_id IN (SELECT task_id FROM {recent})
            ) GROUP BY task_id, hash, channel"""

    def measure(self) -> Size:
        """Also moves the mark before which all is scored, so that later queries read only what is newer."""
        query = "SELECT count() AS texts, max(waited) AS oldest_wait, toFloat64(now64(3)) AS now"
        [size] = self.store.read.rows(f"{query} FROM ({self._unscored()})", Size)
        self.scored_before = max(self.scored_before, size.now - size.oldest_wait - INSERT_SECONDS)
        if self.scored_before > self._noted + 300:
            self.store.write_note(NOTE, str(self.scored_before))
            self._noted = self.scored_before
        return size

    def most_urgent(self, held: set[Key], share: tuple[int, int], least_wait: float) -> list[Job]:
        """A queue's worth of jobs, less those that are held. `share` is this worker's rank, out of how many."""
        waiting = self.store.read.rows(
            f"""SELECT * FROM ({self._unscored()}) WHERE waited >= {least_wait}
            AND xxh3(task_id) % {share[1]} = {share[0]}
            ORDER BY channel = 'tool' DESC, waited LIMIT {MAX_JOBS}""",
            Waiting,
        )
        wanted, room = {}, MAX_CHARACTERS
        for text in waiting:
            if (room := room - weight(text.characters)) < 0:
                break
            if text.key not in held:
                wanted[text.key] = text
        jobs = []
        for job in jobs_of(self._events(list(wanted.values()))):
            found = wanted.get(job.key)
            if found is None or found.event != job.place.event_id:
                continue
            # The rest of a long text may still be on its way.
            if job.whole or not job.parts or found.waited > INSERT_SECONDS:
                job.arrived = time.time() - found.waited
                jobs.append(job)
        return jobs

    def _events(self, texts: list[Waiting]) -> list[Event]:
        read, events = self.store.read, list[Event]()
        if messages := [text for text in texts if not text.hash.startswith(("goal:", "stage:"))]:
            tasks, hashes = {text.task_id for text in messages}, {text.hash for text in messages}
            where = f"task_id IN {literals(tasks)} AND hash IN {literals(hashes)}"
            events += read.messages_where(where)
            events += read.rows(f"SELECT * FROM overflow_rows FINAL WHERE {where}", Overflow)
        if others := [text for text in texts if text.hash.startswith(("goal:", "stage:"))]:
            tasks, ids = {text.task_id for text in others}, {text.event for text in others}
            where = f"task_id IN {literals(tasks)} AND id IN {literals(ids)}"
            events += read.rows(f"SELECT * FROM task_rows WHERE {where}", Task)
            events += read.rows(f"SELECT * FROM stage_rows WHERE {where}", Stage)
        return events
