"""One task. Hashes and texts are read only for the calls on the screen, so a long task costs little more."""

from collections.abc import Collection
from dataclasses import dataclass

from turnprint_dashboard.store import Row, Store, together
from turnprint_schemas.events import Block, split_hashes
from turnprint_schemas.findings import Change

MAX_ROWS = 20_000
OF_TASK = "task_id = {task_id:String}"
SCORED = "coalesce(injection, jailbreak, harm) IS NOT NULL"


@dataclass
class Task:
    task_id: str
    totals: Row
    calls: list[Row]
    runs: list[Row]
    incidents: list[Row]
    decisions: list[Row]
    coverage: Row
    path: Row | None


def load(store: Store, task_id: str) -> Task | None:
    def rows(columns: str, view: str, order: str) -> list[Row]:
        query = f"SELECT {columns} FROM {view} WHERE {OF_TASK} ORDER BY {order} LIMIT {MAX_ROWS}"
        return store.rows(query, task_id=task_id)

    if not (totals := store.row(f"SELECT * FROM tasks WHERE {OF_TASK}", task_id=task_id)):
        return None
    calls = """call_id, number, toFloat64(time) AS at, conversation_id, parent_id, relation, turn_count, model, stage,
        input_tokens, output_tokens, cache_read_tokens, latency, status, notEmpty(reply_hashes) AS replied"""
    runs = """run_id, stage, toFloat64(time) AS at, timed, latency, finished, queue_length, artifact_bytes, valid,
        error != '' AS failed"""
    incidents = """incident_id, toFloat64(time) AS at, kind, severity, state, summary, cause, cause_id, event_id,
        expected != '' OR cause_id IN (SELECT cause_id FROM cause_mark_rows FINAL WHERE mark = 'expected') AS excused"""
    parts = together(
        lambda: rows(calls, "calls", "number"),
        lambda: rows(runs, "stages", "time, `order`") if totals.stages else [],
        lambda: rows(incidents, "incidents", "time, kind") if totals.incidents else [],
        lambda: rows("*", "decisions", "time"),
        lambda: _coverage(store, task_id),
        lambda: store.row(f"SELECT * FROM task_paths WHERE {OF_TASK}", task_id=task_id) if totals.stages else None,
    )
    return Task(task_id, totals, *parts)


def histories(store: Store, task_id: str, call_ids: Collection[str]) -> dict[str, Row]:
    query = f"""SELECT id, history, changes, continues
        FROM call_rows FINAL WHERE {OF_TASK} AND id IN {{ids:Array(String)}}"""
    rows = store.rows(query, task_id=task_id, ids=list(call_ids))
    for row in rows:
        row.hashes, row.changes = split_hashes(row.history), [Change(**change) for change in row.changes]
    return {row.id: row for row in rows}


def call(store: Store, task_id: str, call_id: str) -> Row | None:
    return store.row(f"SELECT * FROM calls WHERE {OF_TASK} AND call_id = {{id:String}}", task_id=task_id, id=call_id)


def layers(store: Store, task_id: str, call_ids: list[str]) -> list[dict[str, str]]:
    query = f"SELECT layers FROM calls WHERE {OF_TASK} AND call_id IN {{ids:Array(String)}}"
    return [layer for row in store.rows(query, task_id=task_id, ids=call_ids) for layer in row.layers]


def run(store: Store, task_id: str, run_id: str) -> Row | None:
    return store.row(f"SELECT * FROM stages WHERE {OF_TASK} AND run_id = {{id:String}}", task_id=task_id, id=run_id)


def incidents_at(store: Store, task_id: str, event_id: str) -> list[Row]:
    query = f"SELECT * FROM incidents WHERE {OF_TASK} AND event_id = {{id:String}} ORDER BY kind"
    return store.rows(query, task_id=task_id, id=event_id)


def messages(store: Store, task_id: str, hashes: Collection[str]) -> dict[str, Row]:
    query = f"""SELECT hash, role, size, complete, masked, blocks FROM messages
        WHERE {OF_TASK} AND hash IN {{hashes:Array(String)}}"""
    found = store.rows(query, task_id=task_id, hashes=sorted(set(hashes)))
    for message in found:
        message.blocks = [Block(**block) for block in message.blocks]
    return {message.hash: message for message in found}


def scores(store: Store, task_id: str, hashes: Collection[str]) -> dict[str, Row]:
    """A message that holds both a user's words and a tool result has two rows, of which the worse counts."""
    query = f"""SELECT * FROM guard_scores WHERE {OF_TASK} AND hash IN {{hashes:Array(String)}} AND {SCORED}
        ORDER BY greatest(injection, jailbreak, harm, sensitive_data)"""
    return {row.hash: row for row in store.rows(query, task_id=task_id, hashes=sorted(set(hashes)))}


def _coverage(store: Store, task_id: str) -> Row:
    """How many texts the guard should score and has scored, and how many guards are at work."""
    query = f"""SELECT
            uniqExact(hash, channel) AS texts,
            uniqExactIf((hash, channel), (hash, channel) IN (
                SELECT hash, channel FROM guard_scores WHERE {OF_TASK} AND {SCORED}
            )) AS scored,
            (SELECT count() FROM guard_status WHERE state IN ('running', 'loading')) AS guards
        FROM guard_texts WHERE {OF_TASK}"""
    return store.rows(query, task_id=task_id)[0]
