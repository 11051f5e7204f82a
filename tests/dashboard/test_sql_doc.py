"""docs/sql.md names every column of every view, and its queries give the answers that it promises."""

import re
import time
from pathlib import Path

from msgspec.structs import replace

from support.recordings import ANSWERS, QUESTIONS, conversation, edited, events_of
from turnprint import fingerprint
from turnprint_schemas.events import Call
from turnprint_schemas.findings import Incident

DOC = (Path(__file__).parents[2] / "docs" / "sql.md").read_text("utf-8")
TASK = "ticket-4711"


def test_every_column_of_every_view_is_documented(client):
    documented = {
        view: sorted(name for cell in re.findall(r"(?m)^\| (`.*?) \|", body) for name in re.findall("`(.*?)`", cell))
        for view, body in re.findall(r"(?ms)^### (\w+)$(.*?)(?=^##|\Z)", DOC)
    }
    # A view with parameters has no columns until it is called.
    query = """SELECT table, arraySort(groupArray(name)) FROM system.columns WHERE database = currentDatabase()
        AND table IN (SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View')
        GROUP BY table"""
    assert documented == dict(client.query(query).result_rows)


def test_the_queries_answer_their_questions(store, processor):
    now = time.time()
    calls = edited(TASK)
    for n, call in enumerate(calls):
        call["time"] = now - 60 + n
        call["response"]["usage"] = {"prompt_tokens": 100, "completion_tokens": 10}
    run = {"task_id": TASK, "pipeline": "support", "start": now - 9, "end": now - 8}
    runs = [
        {**run, "stage": "draft", "checkpoint": "v1"},
        {**run, "stage": "send", "start": now - 7, "end": now - 5, "error": "refused"},
    ]
    events = events_of([*calls, *runs, *conversation("cheap")[:1]])
    processor.process(events)
    last = [event for event in events if isinstance(event, Call)][2]
    [edit] = store.read.incidents("kind = 'edited'")
    miss = Incident(
        id="m",
        task_id=TASK,
        kind="cache_miss",
        severity="info",
        time=now,
        event_id="",
        summary="",
        cause="A clock",
        tokens=2000,
        cost=0.25,
    )
    store.write_incidents([replace(edit, layer="shorten"), miss], "test")
    score = {"task_id": TASK, "hash": last.history[-16:], "channel": "user", "event_id": last.id}
    store.insert("guard_score_rows", [{**score, "injection": 0.9, "passage": "book a window seat"}])

    logged = fingerprint(calls[1]["request"]["messages"])
    queries = re.findall(r"(?s)```sql\n(.*?)```", DOC.replace("3f2a9c1b7d04", logged))
    (attention, first, saw, edits, found, layers, misses, spend, costly, stages, resume, answered, unscored) = (
        store.client.query(query).result_rows for query in queries
    )
    new_question = calls[2]["request"]["messages"][1]["content"]
    assert {row[1] for row in attention} == {edit.cause, "A clock"}
    assert first[0][1:] == ("edited", edit.summary)
    assert saw == [(n, it["role"], it["content"]) for n, it in enumerate(calls[2]["request"]["messages"])]
    assert edits == [(3, 1, QUESTIONS[0], new_question)]
    assert [row[:2] for row in found] == [(TASK, 2)]
    assert layers == [("shorten", "edited", 1)]
    assert misses == [("A clock", 2000, 0.25)]
    assert round(sum(row[2] for row in spend), 9) == round(costly[0][2], 9) > 0
    assert [row[:2] for row in costly] == [(TASK, 3), ("cheap", 1)]
    assert [(row[0], round(row[1]), row[2]) for row in stages] == [("draft", 1, 1), ("send", 2, 0)]
    assert resume == [(TASK, "send", "refused", "v1")]
    assert answered == [(TASK, "book a window seat", ANSWERS[2])]
    assert dict(unscored) == {TASK: 3, "cheap": 1}
