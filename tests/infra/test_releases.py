"""This version opens the store, backup, spool and event file of every release."""

import json

import pytest
import zstandard

from support.processes import EmbeddedStore
from support.releases import FOLDER, facts, unarchive
from support.store import open_store
from support.stored_traffic import events_of, rows, trimmed
from turnprint.delivery.spool import Spool
from turnprint.readers import read_body
from turnprint_processors.processor import Processor
from turnprint_processors.store.backups import restore
from turnprint_schemas.codec import unpack
from turnprint_schemas.settings.sdk import SdkSettings

COLUMNS = "SELECT table, name, type FROM system.columns WHERE database = currentDatabase() ORDER BY ALL"


@pytest.fixture(params=sorted(FOLDER.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def wanted(release):
    return json.loads((release / "facts.json").read_text())


def test_its_store_is_migrated_and_takes_new_events(release, wanted, client, tmp_path):
    unarchive(release / "store.tar.zst", tmp_path)
    with EmbeddedStore(tmp_path) as server:
        store = open_store(server.url)
        assert rows(store.client, COLUMNS) == rows(client, COLUMNS), "change a released table in a new migration"
        assert facts(store.client) == wanted
        Processor(store).process(events_of(trimmed(), trimmed("new")))
        query = "SELECT calls, incidents FROM tasks WHERE task_id IN ('trimmed', 'new')"
        assert rows(store.client, query) == [(3, 1), (3, 1)]


def test_its_backup_is_restored(release, wanted, store):
    with open(release / "backup.zip", "rb") as file:
        restore(store, file)
    assert facts(store.client) == wanted


def test_its_spool_is_found_and_read(release, wanted, processor, client, tmp_path):
    unarchive(release / "spool.tar.zst", tmp_path / "spool")
    spool = Spool(SdkSettings(home=str(tmp_path)))
    for name in spool.waiting():
        with spool.claim(name) as batch:
            processor.process(*unpack(batch))
    assert facts(client) == wanted


def test_its_event_file_is_read(release, wanted, processor, client):
    lines = zstandard.decompress((release / "events.jsonl.zst").read_bytes())
    processor.process([event for _, events in read_body(lines) for event in events])
    assert facts(client) == wanted
