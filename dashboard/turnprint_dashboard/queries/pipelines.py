"""Stages and queues."""

from dataclasses import replace

from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store

MAX_RUNS = 10_000
_OF_PIPELINE = "pipeline = {pipeline:String}"


def names(store: Store, scope: Scope) -> list[str]:
    """The busiest first."""
    query = f"""SELECT pipeline FROM (
            SELECT pipeline FROM stage_log_rows WHERE {scope.where}
            UNION ALL SELECT pipeline FROM queue_samples WHERE {scope.where}
        ) GROUP BY pipeline ORDER BY count() DESC, pipeline LIMIT 1000"""
    return [row.pipeline for row in store.rows(query, **scope.values)]


def latest_part(store: Store, scope: Scope, pipeline: str) -> Scope:
    """The end of the scope, with at most MAX_RUNS runs: percentiles and paths are too slow for millions."""
    query = f"""SELECT toFloat64(time) AS at FROM stage_log_rows WHERE {scope.during} AND {_OF_PIPELINE}
        ORDER BY time DESC LIMIT 1 OFFSET {MAX_RUNS}"""
    cut = store.row(query, pipeline=pipeline)
    return replace(scope, since=cut.at) if cut else scope


def stages(store: Store, scope: Scope, pipeline: str) -> list[Row]:
    query = f"SELECT * FROM {_between('pipeline_stages', scope)} WHERE {_OF_PIPELINE} ORDER BY position, stage"
    return store.rows(query, pipeline=pipeline)


def reliability(store: Store, scope: Scope, pipeline: str) -> Row | None:
    return store.row(f"SELECT * FROM {_between('pipeline_reliability', scope)} WHERE {_OF_PIPELINE}", pipeline=pipeline)


def over_time(store: Store, scope: Scope, pipeline: str) -> list[Row]:
    query = f"""SELECT
            stage, {scope.bucket} AS bucket, quantile(0.5)(latency) AS latency, quantile(0.5)(artifact_bytes) AS size,
            avg(NOT valid) AS rejected, max(queue_length) AS queue, countIf(finished) AS runs,
            countIf(finished AND NOT failed AND ifNull(valid, true)) AS sound
        FROM stage_log AS s WHERE {scope.during} AND {_OF_PIPELINE} GROUP BY stage, bucket ORDER BY bucket"""
    return store.rows(query, pipeline=pipeline)


def watched_queues(store: Store, scope: Scope, pipeline: str) -> list[Row]:
    query = f"""SELECT stage, {scope.bucket} AS bucket, max(length) AS queue FROM queue_samples
        WHERE {scope.during} AND {_OF_PIPELINE} GROUP BY stage, bucket ORDER BY bucket"""
    return store.rows(query, pipeline=pipeline)


def bottlenecks(store: Store, scope: Scope, pipeline: str) -> list[Row]:
    """Those that last, and then those that began in the scope."""
    query = f"""SELECT stage, summary, state = 'open' AS lasting FROM incidents
        WHERE kind = 'bottleneck' AND {_OF_PIPELINE} AND (state = 'open' OR {scope.during})
        ORDER BY lasting DESC, time DESC LIMIT 1 BY stage, resource LIMIT 20"""
    return store.rows(query, pipeline=pipeline)


def _between(view: str, scope: Scope) -> str:
    return f"{view}_between(since = {scope.since:f}, until = {scope.until:f})"
