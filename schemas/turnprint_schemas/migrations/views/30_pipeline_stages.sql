-- Each run with how it went. `stalled` is a run that never ended; `running` one that still may.
CREATE OR REPLACE VIEW stage_outcomes_between AS
SELECT
    xxh3(task_id) AS task, run_key, pipeline, stage, timed, `order`, latency, seq, queue_length, artifact_bytes,
    toFloat64(time) AS began,
    began + ifNull(latency, 0) AS ended,
    least(l.waited, ifNull(latency, 0)) AS waited,
    multiIf(
        NOT finished AND run_key IN (
            SELECT xxh3(task_id, event_id) FROM incident_rows FINAL WHERE kind = 'stalled' AND state = 'open'
        ), 'stalled',
        NOT finished, 'running',
        failed, 'failed',
        NOT ifNull(valid, true), 'rejected',
        'ok'
    ) AS outcome
FROM stage_log_rows AS l FINAL
WHERE time >= toDateTime64({since:Float64}, 6, 'UTC') AND time < toDateTime64({until:Float64}, 6, 'UTC');

CREATE OR REPLACE VIEW pipeline_stages_between AS
WITH
    chosen AS (SELECT * FROM stage_outcomes_between(since = {since:Float64}, until = {until:Float64})),
    places AS (
        SELECT pipeline, stage, avg(place) AS position, count() AS tasks
        FROM (
            SELECT pipeline, arrayDistinct(arraySort(groupArray((began, `order`, stage))).3) AS path
            FROM chosen GROUP BY pipeline, task
        )
        ARRAY JOIN path AS stage, arrayEnumerate(path) AS place
        GROUP BY pipeline, stage
    ),
    figures AS (
        SELECT
            pipeline,
            stage,
            count() AS runs,
            countIf(outcome IN ('running', 'stalled')) AS unfinished,
            min(began) AS first_began,
            max(ended) AS last_ended,
            nullIf(maxIf(ended, timed) - minIf(began, timed), 0) AS span,
            countIf(timed AND outcome NOT IN ('running', 'stalled')) / span AS throughput,
            quantilesDeterministic(0.5, 0.95, 0.99)(ifNull(latency, nan), run_key) AS latencies,
            sumIf(latency, timed) / span AS busy_workers,
            -- Ten microseconds short, so that rounding cannot make runs that follow each other overlap.
            maxIntersectionsIf(toInt64(began * 1e6), toInt64(ended * 1e6) - 10, timed AND ended - began > 1e-5) AS peak,
            sum(waited) / nullIf(sum(latency), 0) AS wait_share,
            argMax(c.queue_length, (began, `order`)) AS latest_queue,
            maxIf(began, c.queue_length IS NOT NULL) AS queue_time,
            quantileDeterministic(0.5)(artifact_bytes, run_key) AS artifact_bytes_p50,
            countIf(outcome = 'ok') / nullIf(countIf(outcome != 'running'), 0) AS success_rate
        FROM chosen AS c
        GROUP BY pipeline, stage
    ),
    watched AS (
        SELECT pipeline, stage, argMax(length, time) AS length, max(time) AS sample_time
        FROM queue_rows WHERE time >= {since:Float64} AND time < {until:Float64}
        GROUP BY pipeline, stage
    )
SELECT
    f.pipeline AS pipeline,
    f.stage AS stage,
    p.position AS position,
    runs,
    unfinished,
    p.tasks AS tasks,
    toDateTime64(first_began, 6, 'UTC') AS first_seen,
    toDateTime64(last_ended, 6, 'UTC') AS last_seen,
    throughput,
    ifNotFinite(latencies[1], NULL) AS latency_p50,
    ifNotFinite(latencies[2], NULL) AS latency_p95,
    ifNotFinite(latencies[3], NULL) AS latency_p99,
    busy_workers,
    peak AS peak_workers,
    busy_workers / nullIf(peak, 0) AS utilisation,
    wait_share,
    if(w.sample_time > queue_time, w.length, latest_queue) AS queue_length,
    artifact_bytes_p50,
    success_rate
FROM figures AS f
JOIN places AS p ON f.pipeline = p.pipeline AND f.stage = p.stage
LEFT JOIN watched AS w ON f.pipeline = w.pipeline AND f.stage = w.stage;

CREATE OR REPLACE VIEW pipeline_stages AS SELECT * FROM pipeline_stages_between(since = 0, until = 1e10);

-- `predicted` is what `observed` would be if each task ran each stage once, and stages failed independently.
CREATE OR REPLACE VIEW pipeline_reliability_between AS
WITH
    chosen AS (SELECT * FROM stage_outcomes_between(since = {since:Float64}, until = {until:Float64})),
    by_stage AS (
        SELECT pipeline, count() AS stages, arrayProduct(groupArray(rate)) AS predicted
        FROM (SELECT pipeline, avg(outcome = 'ok') AS rate FROM chosen WHERE outcome != 'running' GROUP BY pipeline, stage)
        GROUP BY pipeline
    ),
    by_task AS (
        SELECT pipeline, count() AS tasks, avg(task_clean) AS observed, avg(task_mended) AS observed_after_retries
        FROM (
            SELECT pipeline, min(clean) AS task_clean, min(mended) AS task_mended
            FROM (
                SELECT
                    pipeline, task, min(outcome = 'ok') AS clean, max(outcome = 'running') AS running,
                    max(outcome = 'stalled') AS stalled,
                    argMax(outcome = 'ok', (began, `order`)) AS mended
                FROM chosen GROUP BY pipeline, task, stage, seq
            )
            GROUP BY pipeline, task HAVING max(stalled) OR NOT max(running)
        )
        GROUP BY pipeline
    )
SELECT pipeline, stages, tasks, predicted, observed, observed_after_retries FROM by_stage JOIN by_task USING pipeline;

CREATE OR REPLACE VIEW pipeline_reliability AS SELECT * FROM pipeline_reliability_between(since = 0, until = 1e10);
