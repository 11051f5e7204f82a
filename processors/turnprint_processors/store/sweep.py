"""Brings new sightings together with those of other tasks, which may have come earlier or to another worker.

Each worker writes its sightings before it looks for their matches, so whichever side comes last finds the other.
A "suspect" is a sighting that can become an incident on its own call: any but a "produced" one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
from cachetools import LRUCache
from msgspec.structs import asdict

from turnprint_processors.history.across_tasks import EARLIEST, judge_sightings
from turnprint_processors.store import rows
from turnprint_processors.store.culprits import without_culprits
from turnprint_processors.store.tables import Store
from turnprint_schemas.connection import literals
from turnprint_schemas.findings import DeadLetter, Incident, Sighting

SOURCE = "across tasks"
_CALLS_PER_ROUND = 2_000
_MAX_ROUNDS = 4

CallName = tuple[str, str]  # task_id and call id


class StoredSighting(Sighting):
    withdrawn: bool = False


class _Key(msgspec.Struct):
    key: str


def suspects_query(condition: str, columns: str = "*") -> str:
    return f"SELECT {columns} FROM sighting_rows FINAL WHERE kind IN ('borrowed', 'prompt') AND {condition}"


def withdrawals(earlier: Iterable[Sighting], standing: Iterable[Sighting]) -> list[StoredSighting]:
    kept = set(map(_identity, standing))
    gone = (sighting for sighting in earlier if sighting.detail and _identity(sighting) not in kept)  # nor expired
    return [StoredSighting(**{**asdict(sighting), "withdrawn": True}) for sighting in gone]


class Sweep:
    def __init__(self, store: Store) -> None:
        self._store = store
        # When a popular key's earliest sightings end, so that the millions after them need not be read.
        self._bounds: LRUCache[str, float] = LRUCache(500)

    def run(self, written: Sequence[Sighting], refilled: Sequence[Sighting]) -> None:
        """Takes sightings that are in the store, and repairs the incidents of every call that they bear on."""
        fresh = [*written, *refilled]
        suspects = [sighting for sighting in fresh if sighting.kind != "produced"]
        keys = {suspect.key for suspect in suspects} | self._borrowed(fresh)
        if not keys:
            return
        earliest = self._earliest(keys)
        withdrawn = [suspect for suspect in suspects if isinstance(suspect, StoredSighting)]
        # When a key's earliest sightings change, so may the verdict on all its others.
        names = {_identity(sighting) for sighting in fresh if sighting.key in keys}
        moved = {sighting.key for sighting in earliest if _identity(sighting) in names}
        moved |= {suspect.key for suspect in withdrawn if suspect.kind == "prompt"}
        calls = self._calls_with(moved) | set(map(_call, withdrawn))
        calls |= {_call(sighting) for sighting in refilled if sighting.kind != "produced"}
        calls |= {(it.task_id, it.event_id) for it in self._incidents(suspects, earliest)}
        ordered = sorted(calls)
        for start in range(0, len(ordered), _CALLS_PER_ROUND):
            # Another worker may have written on newer facts meanwhile, so whoever writes looks again.
            for _ in range(_MAX_ROUNDS):
                if not self._repair(set(ordered[start : start + _CALLS_PER_ROUND])):
                    break

    def _repair(self, calls: set[CallName]) -> bool:
        read = self._store.read
        tasks, ids = (literals(set(column)) for column in zip(*calls, strict=True))
        found = read.rows(suspects_query(f"task_id IN {tasks} AND call_id IN {ids} AND NOT withdrawn"), Sighting)
        calls = calls - {_call(suspect) for suspect in found if not suspect.detail}  # its text has expired
        suspects = [suspect for suspect in found if _call(suspect) in calls]
        standing = self._incidents(suspects, self._earliest({suspect.key for suspect in suspects}))
        stored = read.incidents(f"task_id IN {tasks} AND event_id IN {ids} AND source = '{SOURCE}'")
        before = {it.id: it for it in stored if (it.task_id, it.event_id) in calls}
        repairs = rows.incident_repairs(before, {incident.id: incident for incident in standing}, SOURCE)
        self._store.insert_rows("incident_rows", repairs)
        return bool(repairs)

    def _incidents(self, suspects: list[Sighting], earliest: list[Sighting]) -> list[Incident]:
        calls = set(map(_call, suspects))
        standing = (suspect for suspect in suspects if not isinstance(suspect, StoredSighting))
        sightings = list({_identity(sighting): sighting for sighting in (*earliest, *standing)}.values())
        try:
            incidents = judge_sightings(sightings)
        except Exception:
            dead_letters: list[DeadLetter] = []
            incidents = judge_sightings(without_culprits(sightings, judge_sightings, dead_letters))
            self._store.write_dead_letters(dead_letters)
        return [incident for incident in incidents if (incident.task_id, incident.event_id) in calls]

    def _borrowed(self, sightings: Iterable[Sighting]) -> set[str]:
        """The keys produced here that some task has borrowed."""
        if not (keys := {sighting.key for sighting in sightings if sighting.kind == "produced"}):
            return set()
        query = f"SELECT DISTINCT key FROM sighting_rows WHERE kind = 'borrowed' AND key IN {literals(keys)}"
        return {row.key for row in self._store.read.rows(query, _Key)}

    def _calls_with(self, keys: Collection[str]) -> set[CallName]:
        if not keys:
            return set()
        query = suspects_query(f"key IN {literals(keys)} AND NOT withdrawn", "* EXCEPT detail")
        return set(map(_call, self._store.read.rows(query, Sighting)))

    def _earliest(self, keys: set[str]) -> list[Sighting]:
        """The sightings that the others with their key are held against."""
        if not keys:
            return []
        bounds = {key: self._bounds[key] for key in keys if key in self._bounds}
        wanted = [f"key IN {literals([key])} AND time <= {bound!r}" for key, bound in bounds.items()]
        wanted += [f"key IN {literals(unbounded)}"] if (unbounded := keys - bounds.keys()) else []
        query = f"""
            SELECT * FROM sighting_rows FINAL
            WHERE kind IN ('produced', 'prompt') AND ({" OR ".join(wanted)})
                AND NOT withdrawn AND (kind = 'produced' OR detail != '')
            ORDER BY time, task_id, call_id LIMIT {EARLIEST} BY key
        """
        by_key: dict[str, list[Sighting]] = defaultdict(list)
        for sighting in self._store.read.rows(query, Sighting):
            by_key[sighting.key].append(sighting)
        outdated = {key for key in bounds if len(by_key[key]) < EARLIEST}
        for key in outdated:
            del self._bounds[key], by_key[key]
        self._bounds.update({key: group[-1].time for key, group in by_key.items() if len(group) == EARLIEST})
        return [sighting for group in by_key.values() for sighting in group] + self._earliest(outdated)


def _identity(sighting: Sighting) -> tuple[str, str, float, str, str]:
    return sighting.kind, sighting.key, sighting.time, sighting.task_id, sighting.call_id


def _call(sighting: Sighting) -> CallName:
    return sighting.task_id, sighting.call_id
