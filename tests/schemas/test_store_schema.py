import re
import time
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.store import empty, open_store
from support.stored_traffic import LONG_TEXT, START, events_of, rows, traffic, trimmed
from support.stories import Story, says, user
from turnprint_processors.processor import Processor
from turnprint_schemas import migrations
from turnprint_schemas.connection import StoreError
from turnprint_schemas.events import Block, Call, Decision, LayerChange, Loss, Message, Overflow, Task, Usage
from turnprint_schemas.findings import Change, Incident, Link, Sighting, stable_id
from turnprint_schemas.stage_events import QueueSample, Stage
from turnprint_schemas.stored import task_events

TABLES = {
    Call: "call_rows", Link: "call_rows", Message: "message_rows", Overflow: "overflow_rows", Task: "task_rows",
    Decision: "decision_rows", Loss: "loss_rows", Stage: "stage_rows", QueueSample: "queue_rows",
    Incident: "incident_rows", Sighting: "sighting_rows",
}  # fmt: skip
TUPLES = {Block: ("message_rows", "blocks"), Usage: ("call_rows", "usage"), LayerChange: ("call_rows", "layers"),
          Change: ("incident_rows", "changes")}  # fmt: skip


def columns(client, table):
    return {name: kind for name, kind, *_ in rows(client, f"DESCRIBE {table}")}


def test_every_field_has_a_column(client):
    """ClickHouse skips a field that has none, without a word."""
    for struct, table in TABLES.items():
        elsewhere = {"v", "call_id"} if struct is Link else {"v"}
        assert set(struct.__struct_fields__) - elsewhere <= columns(client, table).keys()
    for struct, (table, column) in TUPLES.items():
        words = columns(client, table)[column].replace("(", " ").replace("`", "").split()
        assert set(struct.__struct_fields__) - {"text"} <= set(words)


def test_the_documented_views_have_a_task_id(client):
    for view in ("calls", "messages", "stages", "guard_scores", "incidents", "tasks"):
        assert "task_id" in columns(client, view)


def test_a_task_is_read_back_as_it_was_sent(processor, client):
    events = [event for event in traffic() if hasattr(event, "task_id") and getattr(event, "finished", True)]
    processor.process(events)
    for task_id in ("trimmed", "origin", "manual", "staged"):
        sent = [event for event in events if event.task_id == task_id]
        assert sorted(map(msgspec.json.encode, task_events(client, task_id))) == sorted(map(msgspec.json.encode, sent))
    assert task_events(client, "unknown") == []


def test_any_text_and_any_time_come_back_exactly(store):
    hostile = st.text(min_size=1) | st.sampled_from(
        ["'; DROP TABLE x; --", "\\", "\0", "{a:String}", "%s", "\n", "\\N"]
    )

    @settings(max_examples=8)
    @given(hostile, hostile, st.floats(0, 4e9), st.none() | st.builds(Usage))
    def check(task_id, text, time, usage):
        empty(store.client)
        blocks = [Block("text", "d", len(text), text, name=text)]
        events = [
            Message(task_id=task_id, hash="a" * 16, meaning="b" * 16, role="user", blocks=blocks, time=time),
            Call(id=text, task_id=task_id, time=time, history="a" * 16, usage=usage, settings={text: text}, status=0),
            Stage(id=text, task_id=task_id, stage=text, time=time, pipeline=text, timed=False, error=text),
        ]
        for _ in range(2):
            Processor(store).process(events)
        assert task_events(store.client, task_id) == events

    check()


def test_messages_joins_a_long_text_and_shows_what_is_missing(processor, client):
    long, cut = (events_of(Story(task_id=name).call([user(LONG_TEXT)])) for name in ("long", "cut"))
    cut.remove(next(event for event in cut if isinstance(event, Overflow)))
    processor.process([*long, *cut, *events_of(Story(task_id="hashed", key=b"k" * 32).call([user("Secret")]))])
    found = rows(client, "SELECT text, complete FROM messages WHERE role = 'user' ORDER BY task_id")
    assert [(text == LONG_TEXT, complete) for text, complete in found] == [(False, 0), (False, 0), (True, 1)]
    assert found[1][0] is None


def test_tasks_and_totals_count_a_repeated_call_once(processor, client):
    story = trimmed()
    unpriced = Story(task_id="unpriced", model="home-made").call([user("Hello")], says("Hi"))
    for _ in range(2):
        processor.process([Task(id="t", task_id="trimmed", time=START, goal="Parts"), *events_of(story, unpriced)])
    query = "SELECT goal, calls, conversations, incidents, severity, input_tokens, cost > 0, unpriced_calls FROM tasks"
    severity = story.incidents[0].severity
    assert rows(client, f"{query} ORDER BY task_id") == [
        ("Parts", 3, 1, 1, severity, 150, 1, 0),
        ("", 1, 1, 0, "", 50, None, 1),
    ]
    assert rows(client, "SELECT count(), sum(input_tokens) FROM call_log") == [(4, 200)]
    [(kind, service, cause, cause_id)] = rows(client, "SELECT kind, service, cause, cause_id FROM incidents")
    assert cause_id == stable_id(kind, service, cause)


def test_migrations_run_once_survive_being_cut_short_and_refuse_a_newer_store(new_store_url):
    client = open_store(url := new_store_url()).client
    assert not migrations.migrate(client)
    client.command("TRUNCATE TABLE schema_migrations")
    assert migrations.migrate(client)
    client.command("INSERT INTO schema_migrations (name) VALUES ('9999_later')")
    with pytest.raises(StoreError, match=r"newer version of Turnprint \(migration 9999_later\)"):
        open_store(url)


def test_the_queries_in_the_docs_give_rows(processor, client):
    processor.process(events_of(trimmed(clock=time.time())))
    queries = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/store.md").read_text(), re.DOTALL)
    assert queries and all(rows(client, query) for query in queries)


def test_migrations_have_distinct_numbers():
    numbers = [path.name[:4] for path in migrations.FOLDER.glob("*.sql")]
    assert len(set(numbers)) == len(numbers) and all(map(str.isdecimal, numbers))
