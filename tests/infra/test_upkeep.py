"""export, backup, retention and forget."""

import gzip
import json
import zipfile
from functools import partial

import pytest

from support.store import empty, open_store, snapshot
from support.stored_traffic import START, command, events_of, rows, stored_incidents, traffic, trimmed
from support.stories import says, user
from turnprint.readers import read_file
from turnprint_processors.processor import Processor
from turnprint_processors.store import deletion
from turnprint_processors.store.catalog import tables
from turnprint_schemas.findings import DeadLetter

VIEWS = ("calls", "messages", "stages", "incidents", "tasks", "call_log", "stage_log", "queue_samples", "decisions")


@pytest.fixture
def turnprint(store_url, processor, monkeypatch, capsys):
    monkeypatch.setenv("TURNPRINT_CLICKHOUSE", store_url)
    processor.process(traffic(), [DeadLetter("cut short", b'{"task_id": "trimmed", "text": "Find brake pads')])
    return partial(command, monkeypatch, capsys)


def holders(store, text):
    """The tables in which any column holds the text."""
    dumps = {table.name: store.client.raw_query(f"SELECT * FROM {table.name}") for table in tables(store.read)}
    return {name for name, dump in dumps.items() if text.encode() in dump}


def age(store, days):
    """Rewrites every row as if it had been stored that long ago."""
    for table in tables(store.read):
        if "stored" in table.columns:
            query = f"SELECT * REPLACE (stored - INTERVAL {days} DAY AS stored) FROM {table.name}"
            if lines := store.client.raw_query(query, fmt="JSONEachRow").splitlines():
                store.client.command(f"TRUNCATE TABLE {table.name}")
                store.insert_rows(table.name, lines)


def test_an_export_imports_to_the_same_rows(turnprint, store, tmp_path):
    wanted = snapshot(store.client, VIEWS)
    path = tmp_path / "all.jsonl.gz"
    assert turnprint("export", "-o", path) == (0, "", "Exported 9 tasks.\n")
    assert path.stat().st_mode & 0o077 == 0
    empty(store.client)
    Processor(store).process([event for _, events in read_file(path) for event in events])
    assert snapshot(store.client, VIEWS) == wanted


def test_export_chooses_tasks(turnprint):
    def exported(*options):
        return {json.loads(line).get("task_id") for line in turnprint("export", *options)[1].splitlines()}

    assert exported("leak", "origin") == {"leak", "origin"}
    assert exported("--pipeline", "letters") == {"staged", None}
    assert exported("--service", "shop") == {"trimmed"}
    assert exported("--since", START + 40) == {"leak"}


@pytest.mark.parametrize("name", ["export -o", "backup"])
def test_no_file_is_replaced_or_left_half_written(turnprint, tmp_path, name):
    (path := tmp_path / "mine").write_text("precious")
    assert turnprint(*name.split(), path)[::2] == (
        2,
        f"turnprint {name.split()[0]}: {path} exists: remove it, or choose another name\n",
    )
    assert "No such file or directory" in turnprint(*name.split(), tmp_path / "no" / "folder")[2]
    assert turnprint("export", "unknown", "-o", tmp_path / "new")[::2] == (
        2,
        "turnprint export: the store holds no task unknown\n",
    )
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("mine", "precious")]


def test_a_backup_restores_every_row_into_another_store_however_often(turnprint, store, new_store_url, tmp_path):
    views = (*VIEWS, "losses", "dead_letters")
    path = tmp_path / "store.zip"
    assert turnprint("backup", path)[0] == 0
    url = new_store_url()
    for _ in range(2):
        assert turnprint("backup", "--restore", path, "--clickhouse", url)[0] == 0
    assert snapshot(open_store(url).client, views) == snapshot(store.client, views)


def test_a_damaged_foreign_or_newer_backup_is_refused_before_any_row_is_written(turnprint, store, tmp_path):
    turnprint("backup", path := tmp_path / "store.zip")
    empty(store.client)
    whole = path.read_bytes()
    spot = zipfile.ZipFile(path).getinfo("message_rows.jsonl.zst").header_offset + 200
    for content in (whole[:-500], whole[:spot] + b"oops" + whole[spot + 4 :], gzip.compress(b"{}"), b""):
        path.write_bytes(content)
        assert "not a whole Turnprint backup" in turnprint("backup", "--restore", path)[2]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("turnprint.json", '{"migrations": ["9999_later"], "tables": []}')
    assert "written by a newer version" in turnprint("backup", "--restore", path)[2]
    assert not any(snapshot(store.client).values())


def test_forget_deletes_one_task_from_every_table_and_every_cache(turnprint, store, processor):
    before = snapshot(store.client)
    assert {"call_rows", "dead_letter_rows", "task_rows"} <= holders(store, "trimmed")
    code, output, _ = turnprint("forget", "trimmed", "staged")
    assert code == 0 and "3 calls" in output and "3 stage runs" in output and "No Kafka" in output
    assert holders(store, "trimmed") == holders(store, "staged") == set()
    others = {
        view: [row for row in found if b'"trimmed"' not in row and b'"staged"' not in row]
        for view, found in before.items()
    }
    assert snapshot(store.client) == others
    processor.process(traffic())
    assert snapshot(store.client) == before


def test_forget_says_when_there_is_no_such_task_and_what_kafka_keeps(turnprint, kafka):
    code, output, errors = turnprint("forget", "unknown", "--kafka", kafka)
    assert (code, errors) == (2, "turnprint forget: the store holds no such task\n")
    assert "turnprint.events: for 7 to 14 days after they were sent" in output


def test_a_mistyped_database_is_not_created(turnprint, new_store_url):
    assert "has no database" in turnprint("retention", "--clickhouse", new_store_url())[2]


@pytest.mark.parametrize("span", ["30", "0d", "-1d", "6m", "soon", "99999w", ""])
def test_a_doubtful_retention_is_refused(monkeypatch, capsys, span):
    code, _, errors = command(monkeypatch, capsys, "retention", f"--all={span}")
    assert code == 2 and "is not a span" in errors


def test_retention_is_off_until_set_and_takes_text_before_the_rest(new_store_url, monkeypatch, capsys):
    store = open_store(url := new_store_url())
    store.client.command("CREATE TABLE mine (stored DateTime, task_id String) ORDER BY () AS SELECT 0, 'trimmed'")
    retention = partial(command, monkeypatch, capsys, "retention", "--clickhouse", url)
    Processor(store).process(traffic())
    age(store, days=10)
    before, incidents = snapshot(store.client), {row[0] for row in stored_incidents(store.client)}
    assert retention()[1] == "Text is kept until you delete it.\nEverything else is kept until you delete it.\n"
    assert (
        retention("--text", "2w", "--all", "30d")[1]
        == "Text is kept for 14 days.\nEverything else is kept for 30 days.\n"
    )
    assert snapshot(store.client) == before

    retention("--text", "7d")
    for text in (
        "Find brake pads",
        "of the manual",
        "spare parts",
        "Dear customer",
        "timed out",
        "Answer with care",
        "It is 2027",
    ):
        assert holders(store, text) == set()
    assert snapshot(store.client)["calls"] == before["calls"]
    assert rows(store.client, "SELECT DISTINCT text FROM messages") == [(None,)]
    assert rows(store.client, "SELECT error FROM stages WHERE run_id = 's3'") == [("[expired]",)]
    story = trimmed().call([user("A new conversation.")], says("Yes."))
    Processor(store).process([*events_of(story), *traffic()])  # judged again, without the texts
    assert {row[0] for row in stored_incidents(store.client)} == incidents

    age(store, days=10)
    retention("--text", "off", "--all", "9d")
    assert not any(snapshot(store.client).values())
    retention("--all", "off")
    assert deletion.retention(store) == deletion.Retention()
    assert b" TTL " not in store.client.raw_query("SHOW CREATE TABLE call_rows", fmt="TSVRaw").replace(b"\n", b" ")
    assert rows(store.client, "SELECT count() FROM mine") == [(1,)]
