"""The two ways in which data leaves the store: it expires, or a task is forgotten. Neither happens unasked."""

import time
import uuid
from collections.abc import Collection
from typing import TYPE_CHECKING

import msgspec

from turnprint_processors.store.catalog import tables
from turnprint_schemas.connection import literals

if TYPE_CHECKING:
    from turnprint_processors.store.tables import Store

# This note changes when rows are deleted or restored. Processors look at it this often, and drop their caches.
GENERATION = "generation"
GENERATION_SECONDS = 1.0

_WAITING = {"mutations_sync": 2, "alter_sync": 2}  # on every replica


class Retention(msgspec.Struct):
    """Seconds from when a row was stored; None keeps it."""

    text: int | None = None
    everything: int | None = None


def retention(store: "Store") -> Retention:
    return msgspec.json.decode(store.note("retention") or "{}", type=Retention)


def set_retention(store: "Store", wanted: Retention) -> None:
    """ClickHouse deletes what is older now, and from then on as it merges."""
    for table in tables(store.read):
        if "stored" not in table.columns:
            continue
        definition = store.client.raw_query(f"SHOW CREATE TABLE {table.name}", fmt="TSVRaw").decode()
        columns, _, engine = definition.partition("\nENGINE")
        changes = []
        for column in table.texts:
            if wanted.text:
                changes.append(f"MODIFY COLUMN {column} TTL toDateTime(stored) + {wanted.text}")
            elif " TTL " in columns.partition(f"`{column}`")[2].partition("\n")[0]:
                changes.append(f"MODIFY COLUMN {column} REMOVE TTL")
        if wanted.everything:
            changes.append(f"MODIFY TTL toDateTime(stored) + {wanted.everything}")
        elif "\nTTL " in engine:
            changes.append("REMOVE TTL")
        if changes:
            # In one step, or a span that is being lengthened would still be applied while the other one changes.
            store.client.command(f"ALTER TABLE {table.name} {', '.join(changes)}", settings=_WAITING)
    store.write_note("retention", msgspec.json.encode(wanted).decode())


def forget(store: "Store", task_ids: Collection[str]) -> dict[str, int]:
    """Rewrites the tables without these tasks, and says how many rows each table lost."""
    condition = f"task_id IN {literals(task_ids)}"
    lost = {}
    for table in tables(store.read):
        query = f"SELECT count() FROM {table.name} FINAL WHERE {condition}"
        if "task_id" in table.columns and (count := int(store.client.raw_query(query))):
            # DELETE FROM would only hide the rows.
            store.client.command(f"ALTER TABLE {table.name} DELETE WHERE {condition}", settings=_WAITING)
            lost[table.name] = count
    outdate_caches(store)
    return lost


def outdate_caches(store: "Store") -> None:
    """Once this returns, no processor trusts what it held before."""
    store.write_note(GENERATION, uuid.uuid4().hex)
    time.sleep(GENERATION_SECONDS)
