"""The judges of recent tasks: a cache of bounded size, refilled from the store."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import msgspec
from cachetools import LRUCache

from turnprint_processors.history.judge import TaskJudge
from turnprint_processors.store import rows
from turnprint_processors.store.culprits import without_culprits
from turnprint_processors.store.known_tasks import KnownTasks
from turnprint_processors.store.sweep import StoredSighting, suspects_query, withdrawals
from turnprint_processors.store.tables import Store
from turnprint_processors.store.writes import Writes
from turnprint_schemas.connection import literals
from turnprint_schemas.events import Call, Message
from turnprint_schemas.findings import Incident, Link, Sighting

SOURCE = "task"
CACHE_BYTES = 192 * 2**20
_BYTES_PER_TASK, _BYTES_PER_CALL = 600, 300
_TASKS_PER_REFILL = 500

TaskEvents = list[Call | Message]


class _Held(msgspec.Struct):
    judge: TaskJudge
    calls: dict[str, tuple[Call, Link]]
    suspects: dict[str, list[Sighting]]  # by call: the sightings that a late event can prove wrong

    def note(self, sightings: list[Sighting]) -> None:
        for sighting in sightings:
            if sighting.kind != "produced":
                self.suspects.setdefault(sighting.call_id, []).append(sighting)


@dataclass
class _Stored:
    messages: dict[str, Message] = field(default_factory=dict)
    calls: dict[str, tuple[Call, Link]] = field(default_factory=dict)
    incidents: dict[str, Incident] = field(default_factory=dict)
    suspects: list[StoredSighting] = field(default_factory=list)


class TaskJudges:
    def __init__(self, store: Store, cache_bytes: int = CACHE_BYTES) -> None:
        def size(held: _Held) -> int:
            # One task that outgrows the cache is still held: judging it afresh for each call would cost far more.
            return min(held.judge.size + _BYTES_PER_TASK + _BYTES_PER_CALL * len(held.calls), cache_bytes // 2)

        self._store = store
        self._known = KnownTasks(store)
        self._held: LRUCache[str, _Held] = LRUCache(cache_bytes, size)

    def judge(self, tasks: Mapping[str, TaskEvents], writes: Writes) -> None:
        unheld = [task_id for task_id, events in tasks.items() if not self._continue(task_id, events, writes)]
        known = self._known.claim(unheld)
        for task_id in unheld:
            if task_id not in known:
                self._begin(task_id, tasks[task_id], writes)
        names = sorted(known)
        for start in range(0, len(names), _TASKS_PER_REFILL):
            some = names[start : start + _TASKS_PER_REFILL]
            stored = self._load(some)
            for task_id in some:
                self._refill(task_id, stored[task_id], tasks[task_id], writes)

    def _continue(self, task_id: str, events: TaskEvents, writes: Writes) -> bool:
        held = self._held.get(task_id)
        return held is not None and self._add(task_id, held, events, writes)

    def _begin(self, task_id: str, events: TaskEvents, writes: Writes) -> None:
        if not self._add(task_id, _Held(TaskJudge(task_id), {}, {}), events, writes):
            self._refill(task_id, _Stored(), events, writes)

    def _add(self, task_id: str, held: _Held, events: TaskEvents, writes: Writes) -> bool:
        """False when a detector raised. Its judge is then in no known state, and a refill finds the cause."""
        try:
            verdict = held.judge.add(events)
        except Exception:
            self._held.pop(task_id, None)
            return False
        # A call that comes again is written again as it first was: its first write may have missed call_log.
        written = {e.id: held.calls[e.id] for e in events if type(e) is Call and e.id in held.calls}
        for placed in verdict.links:
            held.calls[placed[0].id] = written[placed[0].id] = placed
        writes.calls += [rows.call_row(call, link) for call, link in written.values()]
        writes.messages += map(rows.message_row, verdict.messages)
        if held.suspects:
            earlier = [sighting for call, _ in verdict.links for sighting in held.suspects.pop(call.id, ())]
            writes.sightings += withdrawals(earlier, verdict.sightings)
        held.note(verdict.sightings)
        writes.sightings += verdict.sightings
        writes.incidents += [rows.incident_row(incident, SOURCE) for incident in verdict.incidents]
        self._held[task_id] = held
        return True

    def _refill(self, task_id: str, stored: _Stored, events: TaskEvents, writes: Writes) -> None:
        """Judges the whole task, and writes wherever the store differs: that mends a batch that was cut short."""
        new = [
            e for e in events if (e.id not in stored.calls if isinstance(e, Call) else e.hash not in stored.messages)
        ]
        everything = [*stored.messages.values(), *(call for call, _ in stored.calls.values()), *new]
        try:
            verdict = (judge := TaskJudge(task_id)).add(everything)
        except Exception:
            sound = without_culprits(everything, lambda some: TaskJudge(task_id).add(some), writes.dead_letters)
            verdict = (judge := TaskJudge(task_id)).add(sound)
        again = {event.id for event in events if isinstance(event, Call)}
        calls = {call.id: (call, link) for call, link in verdict.links}
        written = {id: now for id, now in calls.items() if id in again or stored.calls.get(id) != now}
        writes.calls += [rows.call_row(call, link) for call, link in written.values()]
        writes.messages += [rows.message_row(it) for it in verdict.messages if it.hash not in stored.messages]
        writes.incidents += rows.incident_repairs(stored.incidents, judge.incidents, SOURCE)
        writes.sightings += withdrawals([it for it in stored.suspects if not it.withdrawn], verdict.sightings)
        writes.sightings += [it for it in verdict.sightings if it.call_id in written]
        writes.refilled_sightings += [*verdict.sightings, *(it for it in stored.suspects if it.withdrawn)]
        self._held[task_id] = held = _Held(judge, calls, {})
        held.note(verdict.sightings)

    def _load(self, task_ids: Collection[str]) -> dict[str, _Stored]:
        read = self._store.read
        stored: dict[str, _Stored] = defaultdict(_Stored)
        for message in read.messages(task_ids):
            stored[message.task_id].messages[message.hash] = message
        for call, link in read.calls(task_ids):
            stored[call.task_id].calls[call.id] = call, link
        for incident in read.incidents(f"task_id IN {literals(task_ids)} AND source = '{SOURCE}'"):
            stored[incident.task_id].incidents[incident.id] = incident
        for sighting in read.rows(suspects_query(f"task_id IN {literals(task_ids)}"), StoredSighting):
            stored[sighting.task_id].suspects.append(sighting)
        return stored
