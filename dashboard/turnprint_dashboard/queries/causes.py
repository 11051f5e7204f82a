"""Incidents, grouped by their cause."""

import time
from collections.abc import Collection
from typing import Literal

from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store
from turnprint_schemas.findings import SEVERITIES

Mark = Literal["resolved", "expected", "open"]
ACTIVE = ("open", "reopened")
MAX_CAUSES = 5000
# Each is one incident that stays open while the condition lasts, so it may have begun before the span that is shown.
_LASTING = ["queue_growth", "bottleneck", "artifact_drift", "latency_drift", "validator_rejects", "guard_behind"]


def ranked(store: Store, scope: Scope, kinds: Collection[str] = (), cause_id: str = "") -> list[Row]:
    """The causes with incidents in the scope, those that most need attention first.

    Counts are the scope's. The status is the cause's own, whatever the scope.
    """
    chosen = " AND ".join(
        ["kind IN {kinds:Array(String)}" if kinds else "1", "cause_id = {cause_id:String}" if cause_id else "1"]
    )
    lasting = f"state = 'open' AND kind IN {_LASTING} AND {scope.belongs}" if scope.until > time.time() - 60 else "0"
    values = {"kinds": list(kinds), "cause_id": cause_id, **scope.values}
    query = f"""SELECT
            cause_id, any(i.kind) AS kind, any(cause) AS cause, any(i.service) AS service,
            minIf((task_id, event_id), i.tokens > 0) AS example,
            max(indexOf({list(SEVERITIES)}, toString(severity))) AS harm,
            count() AS incidents, uniqIf(task_id, task_id != '') AS tasks, sum(i.tokens) AS tokens, sum(i.cost) AS cost,
            countIf(i.tokens > 0 AND i.cost IS NULL) AS unpriced, min(time) AS first_seen, max(time) AS last_seen,
            sumMap([{scope.bucket}], [1]) AS trend
        FROM (SELECT * FROM incidents WHERE ({scope.where} OR {lasting}) AND {chosen}) AS i
        GROUP BY cause_id ORDER BY harm DESC, tasks DESC LIMIT {MAX_CAUSES}"""
    causes = store.rows(query, **values)
    query = "SELECT cause_id, status FROM causes WHERE cause_id IN {ids:Array(String)}"
    statuses = {row.cause_id: row.status for row in store.rows(query, ids=[cause.cause_id for cause in causes])}
    for cause in causes:
        cause.severity = SEVERITIES[cause.harm - 1]
        cause.status = statuses.get(cause.cause_id, "open")
        counts = dict(zip(*cause.trend, strict=True))
        cause.trend = [counts.get(bucket, 0) for bucket in scope.buckets]
    return sorted(causes, key=_urgency)


def _urgency(cause: Row) -> tuple[object, ...]:
    return (
        cause.status not in ACTIVE,
        -cause.harm,
        cause.status != "reopened",
        -cause.tasks,
        -(cause.cost or 0),
        -cause.incidents,
        cause.cause_id,
    )


def whole(store: Store, cause_id: str) -> Row | None:
    return store.row("SELECT * FROM causes WHERE cause_id = {cause_id:String}", cause_id=cause_id)


def examples(store: Store, scope: Scope, condition: str, limit: int, offset: int = 0, **values: object) -> list[Row]:
    """The latest incidents. Their texts are read in a second step, for these few alone."""
    keys = f"""SELECT task_id, incident_id FROM incidents WHERE {scope.where} AND {condition}
        ORDER BY time DESC, task_id, incident_id LIMIT {limit} OFFSET {offset}"""
    query = f"SELECT * FROM incidents WHERE (task_id, incident_id) IN ({keys}) ORDER BY time DESC, task_id, incident_id"
    return store.rows(query, **values, **scope.values)


def prompts(store: Store, causes: list[Row]) -> dict[str, str]:
    """For each cause, how the system prompt of one of its calls begins."""
    query = """SELECT c.task_id AS task_id, call_id, m.start AS start
        FROM (
            SELECT task_id, call_id, system_hashes[1] AS hash FROM calls
            WHERE task_id IN {tasks:Array(String)} AND call_id IN {calls:Array(String)}
        ) AS c JOIN (
            SELECT task_id, hash, leftUTF8(ifNull(text, ''), 300) AS start FROM messages
            WHERE task_id IN {tasks:Array(String)} AND role = 'system'
        ) AS m USING (task_id, hash)"""
    rows = store.rows(query, tasks=[it.example[0] for it in causes], calls=[it.example[1] for it in causes])
    starts = {(row.task_id, row.call_id): row.start for row in rows}
    return {cause.cause_id: starts.get(tuple(cause.example), "") for cause in causes}


def mark(store: Store, cause_id: str, mark: Mark) -> None:
    """The mark covers every incident so far, even one that a fast clock dated in the future."""
    store.command(
        """INSERT INTO cause_mark_rows (cause_id, mark, covers)
        SELECT {cause_id:String}, {mark:String}, greatest(now64(6), max(time))
        FROM incidents WHERE cause_id = {cause_id:String}""",
        cause_id=cause_id,
        mark=mark,
    )
