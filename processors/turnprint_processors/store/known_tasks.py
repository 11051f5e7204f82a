"""Tells new tasks from those that the store holds."""

import math
import time
from collections.abc import Collection

import msgspec
import numpy as np
import xxhash

from turnprint_processors.store.tables import Store
from turnprint_schemas.connection import literals

_BITS = 2**28  # 32 MB; with ten million tasks, one new task in 27 is still looked up
_SECONDS_PER_ROW = 5e-8
_MAX_ROWS = 2e8  # reading more would hold up a batch for too long


class _Task(msgspec.Struct):
    task_id: str


class _Count(msgspec.Struct):
    rows: int


class KnownTasks:
    """Looking up random ids reads a little of every part, which in a large store costs more than all else.

    So once the lookups have taken as long as reading every id would, the ids are read into a Bloom filter, and only
    those that it may hold are looked up. That is sound while this process is the only one to write its tasks.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._filter: bytearray | None = None
        self._lookup_seconds_left: float | None = None

    def claim(self, task_ids: Collection[str]) -> set[str]:
        """Those that are stored. The caller is about to store the others."""
        if self._filter is None and task_ids:
            if self._lookup_seconds_left is None:
                self._lookup_seconds_left = self._seconds_to_read_all()
            began = time.monotonic()
            stored = self._look_up(task_ids)
            self._lookup_seconds_left -= time.monotonic() - began
            if self._lookup_seconds_left <= 0:
                self._filter = self._read_all()
                self._add(task_ids)
            return stored
        return self._look_up(self._add(task_ids))

    def _add(self, task_ids: Collection[str]) -> list[str]:
        """Returns those that the filter may have held before."""
        held = []
        for task_id in task_ids:
            assert self._filter
            byte, bit = divmod(xxhash.xxh3_64_intdigest(task_id.encode()) % _BITS, 8)
            if self._filter[byte] >> bit & 1:
                held.append(task_id)
            self._filter[byte] |= 1 << bit
        return held

    def _look_up(self, task_ids: Collection[str]) -> set[str]:
        if not task_ids:
            return set()
        query = _of_both(f"SELECT DISTINCT task_id FROM TABLE WHERE task_id IN {literals(task_ids)}")
        return {row.task_id for row in self._store.read.rows(query, _Task)}

    def _seconds_to_read_all(self) -> float:
        rows = sum(row.rows for row in self._store.read.rows(_of_both("SELECT count() AS rows FROM TABLE"), _Count))
        return rows * _SECONDS_PER_ROW if rows <= _MAX_ROWS else math.inf

    def _read_all(self) -> bytearray:
        bits = bytearray(_BITS // 8)
        query = _of_both(f"SELECT toUInt32(xxh3(task_id) % {_BITS}) FROM TABLE")
        for piece in self._store.read.pieces(query, "RowBinary"):
            places = np.frombuffer(piece, "<u4")
            np.bitwise_or.at(np.frombuffer(bits, np.uint8), places >> 3, (1 << (places & 7)).astype(np.uint8))
        return bits


def _of_both(query: str) -> str:
    """A task's messages can be stored before any of its calls, and its calls without a message."""
    return " UNION ALL ".join(query.replace("TABLE", table) for table in ("message_rows", "call_rows"))
