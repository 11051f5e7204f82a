"""chDB cannot run replicas. These tests see what would be sent to them, and that ClickHouse can parse it."""

import pytest

from support.store import open_store
from support.stored_traffic import traffic
from turnprint_processors.processor import Processor
from turnprint_processors.store import Store, tables
from turnprint_schemas import migrations
from turnprint_schemas.connection import StoreError, literals
from turnprint_schemas.settings.store import StoreSettings


def parsed(client, statement):
    return client.raw_query(f"SELECT formatQuerySingleLine{literals([statement])}", fmt="TSVRaw").decode()


def test_the_database_and_every_table_are_replicated(client):
    assert "ON CLUSTER main ENGINE = Replicated(" in parsed(client, migrations.create_database_sql("agents", "main"))
    scripts = "".join(path.read_text() for path in migrations.FOLDER.glob("*.sql"))
    created = [each for each in migrations.statements(scripts, replicated=True) if each.startswith("CREATE TABLE")]
    assert len(created) == len(migrations.table_names())
    for statement in created:
        assert "ENGINE = ReplicatedReplacingMergeTree" in parsed(client, statement)


def test_writes_wait_for_a_quorum_and_reads_for_their_replica(store_url, monkeypatch):
    client = open_store(store_url).client
    monkeypatch.setattr(tables, "database_engine", lambda client: "Replicated")
    commands, quorums, insert = [], set(), client.raw_insert
    monkeypatch.setattr(client, "command", commands.append)
    monkeypatch.setattr(client, "raw_insert", lambda **it: quorums.add(it["settings"]["insert_quorum"]) or insert(**it))
    Processor(Store(client)).process(traffic())
    assert quorums == {"auto"}
    for table in ("call_rows", "message_rows", "sighting_rows", "stage_rows"):
        assert f"SYSTEM SYNC REPLICA {table} LIGHTWEIGHT" in commands
    assert "LIGHTWEIGHT" in parsed(client, commands[0])


def test_a_database_without_replicas_is_not_passed_off_as_replicated(store_url):
    with pytest.raises(StoreError, match="is not replicated"):
        Store.open(StoreSettings(clickhouse=store_url, clickhouse_cluster="main"))
