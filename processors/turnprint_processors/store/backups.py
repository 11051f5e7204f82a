"""A backup is a zip file of each table's rows, as compressed JSON Lines. It fits the embedded store and any server."""

import io
import zipfile
from typing import IO

import msgspec
import zstandard

from turnprint_processors.store.catalog import tables
from turnprint_processors.store.deletion import outdate_caches
from turnprint_processors.store.tables import Store
from turnprint_schemas.connection import StoreError
from turnprint_schemas.migrations import applied_migrations, refuse_newer

_MANIFEST = "turnprint.json"
_INSERT_BYTES = 32 * 2**20
# Settings and the state of running workers belong to the store that they were made for.
_LEFT_OUT = {"store_notes", "lag_rows", "guard_status_rows", "alert_turn_rows"}
# Read before the others, so that what a checkpoint or a call rests on is there, although writing goes on.
_FIRST = ("checkpoint_rows", "call_log_rows", "stage_log_rows", "call_rows")


class _Manifest(msgspec.Struct):
    migrations: set[str]
    tables: list[str]


def back_up(store: Store, file: IO[bytes]) -> None:
    names = [table.name for table in tables(store.read) if table.name not in _LEFT_OUT]
    manifest = _Manifest(applied_migrations(store.client), list(dict.fromkeys([*_FIRST, *names])))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
        for name in manifest.tables:
            member = archive.open(f"{name}.jsonl.zst", "w", force_zip64=True)
            with zstandard.ZstdCompressor().stream_writer(member) as rows:
                for piece in store.read.pieces(f"SELECT * FROM {name}", "JSONEachRow"):
                    rows.write(piece)


def restore(store: Store, file: IO[bytes]) -> int:
    """Adds the backup's rows to the store, and returns their number. Doing it twice changes nothing."""
    try:
        archive = zipfile.ZipFile(file)
        manifest = msgspec.json.decode(archive.read(_MANIFEST), type=_Manifest)
        members = {name: archive.getinfo(f"{name}.jsonl.zst") for name in reversed(manifest.tables)}
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} is damaged")
    except (zipfile.BadZipFile, KeyError, EOFError, msgspec.DecodeError) as error:
        raise StoreError(f"this is not a whole Turnprint backup: {error}") from None
    refuse_newer(manifest.migrations, "this backup")
    if unknown := members.keys() - {table.name for table in tables(store.read)}:
        raise StoreError(f"the backup holds a table that is not Turnprint's: {min(unknown)}")
    count = 0
    for name, member in members.items():
        with io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(archive.open(member))) as rows:
            while lines := rows.readlines(_INSERT_BYTES):
                store.insert_rows(name, lines)
                count += len(lines)
    outdate_caches(store)
    return count
