"""The store as its writers see it."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any, Self

import msgspec
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import format_str

from turnprint_processors.store import rows
from turnprint_processors.store.deletion import Retention, retention, set_retention
from turnprint_schemas.connection import StoreError, connect, store_errors
from turnprint_schemas.findings import DeadLetter, Incident
from turnprint_schemas.migrations import database_engine, migrate
from turnprint_schemas.settings.store import StoreSettings
from turnprint_schemas.stored import Reader

log = logging.getLogger(__name__)

# ClickHouse's codes for a value that it cannot parse or hold. Any other failure is the store's, and is tried again.
_BAD_ROW_CODES = frozenset({6, 25, 26, 27, 38, 41, 53, 69, 70, 72, 117, 128, 130, 131, 190, 321, 349, 407, 469})
_TIMEOUT = 40  # seconds; a rebalance waits 60 for the batch in flight


class _Note(msgspec.Struct):
    value: str


class _ReplicaReader(Reader):
    """Lets its replica catch up first: a refill must see what other workers wrote to other replicas."""

    def _json(self, query: str) -> bytes:
        with store_errors():
            for table in sorted(set(re.findall(r"FROM (\w+_rows|store_notes)\b", query))):
                self.client.command(f"SYSTEM SYNC REPLICA {table} LIGHTWEIGHT")
        return super()._json(query)


class Store:
    """Every method blocks and raises StoreError. A write that has returned is visible to every Store."""

    def __init__(self, client: Client) -> None:
        self.client = client
        with store_errors():
            replicated = database_engine(client) == "Replicated"
        # A batch is small, and threads would cost more than they save.
        self._writing: dict[str, Any] = {"async_insert": 0, "input_format_parallel_parsing": 0, "max_threads": 1}
        if replicated:
            self._writing |= {"insert_quorum": "auto", "insert_deduplicate": 0}
            if "deduplicate_insert" in client.server_settings:
                self._writing["deduplicate_insert"] = "disable"  # an incident that reopens repeats an earlier block
        self.read = (_ReplicaReader if replicated else Reader)(client, {"max_threads": 1})

    @classmethod
    def open(cls, settings: StoreSettings, timeout: float = _TIMEOUT) -> Self:
        """Connects, and brings the tables and views up to date."""
        client = connect(settings, send_receive_timeout=timeout)
        migrated = migrate(client, settings.clickhouse_cluster)
        store = cls(client)
        if migrated and (kept := retention(store)) != Retention():
            with store_errors():
                set_retention(store, kept)  # for the new tables
        return store

    def insert(self, table: str, values: Iterable[object]) -> None:
        """Structs or dicts, whose fields are named as the table's columns."""
        self.insert_rows(table, [rows.encode(value) for value in values])

    def write_incidents(self, incidents: Iterable[Incident], source: str) -> None:
        self.insert_rows("incident_rows", [rows.incident_row(incident, source) for incident in incidents])

    def write_dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        if letters:
            log.warning("%d dead letter(s): see the view dead_letters", len(letters))
            self._send("dead_letter_rows", [rows.dead_letter_row(letter) for letter in letters])

    def insert_rows(self, table: str, lines: Sequence[bytes]) -> None:
        """A row that ClickHouse refuses becomes a dead letter, and the others are stored."""
        self.write_dead_letters(self._refused(table, lines))

    def note(self, name: str) -> str:
        notes = self.read.rows(f"SELECT value FROM store_notes FINAL WHERE name = {format_str(name)}", _Note)
        return notes[0].value if notes else ""

    def write_note(self, name: str, value: str) -> None:
        self.insert("store_notes", [{"name": name, "value": value}])

    def _refused(self, table: str, lines: Sequence[bytes]) -> list[DeadLetter]:
        try:
            if lines:
                self._send(table, lines)
        except StoreError as error:
            if error.code not in _BAD_ROW_CODES:
                raise
            if len(lines) == 1:
                return [DeadLetter(f"{table} refused the row: {error}", lines[0])]
            half = len(lines) // 2
            return self._refused(table, lines[:half]) + self._refused(table, lines[half:])
        return []

    def _send(self, table: str, lines: Sequence[bytes]) -> None:
        with store_errors():
            self.client.raw_insert(
                table=table, insert_block=b"\n".join(lines), fmt="JSONEachRow", settings=self._writing
            )
