-- Sorted arrays stand in for window functions, through which ClickHouse does not pass a filter on task_id.
CREATE OR REPLACE VIEW task_paths AS
WITH
    judged AS (
        SELECT
            task_id, time AS began, time + ifNull(latency, 0) AS ended, `order`, timed, pipeline, stage, seq, attempt,
            finished, checkpoint,
            multiIf(
                failed, if(error = '', 'failed', error),
                NOT ifNull(valid, true), if(reason = '', 'rejected', concat('rejected: ', reason)),
                i.kind
            ) AS own_fault,
            -- A run may well succeed on a history that has lost what matters.
            if(own_fault != '', own_fault, arrayFirst(harm -> harm.1 BETWEEN began AND ended, harms).2) AS fault
        FROM stage_rows AS s FINAL
        LEFT JOIN (
            SELECT task_id, event_id AS id, min(toString(r.kind)) AS kind FROM incident_rows AS r FINAL
            WHERE state = 'open'
                AND r.kind IN ('stalled', 'artifact_size', 'goal_drift', 'livelock', 'duplicate_effect', 'out_of_order')
            GROUP BY task_id, event_id
        ) AS i USING (task_id, id)
        LEFT JOIN (
            SELECT task_id, stage, arraySort(groupArray((time, toString(r.kind)))) AS harms FROM incident_rows AS r FINAL
            WHERE state = 'open' AND severity = 'critical' AND source = 'task' AND stage != ''
            GROUP BY task_id, stage
        ) AS h USING (task_id, stage)
    ),
    -- A task's runs, numbered in the order of their starts.
    numbered AS (
        SELECT task_id, step, run, setbacks
        FROM (
            SELECT task_id, arraySort(groupArray(CAST(
                (
                    began, `order`, ended, timed, pipeline, stage, ifNull(toString(seq), ''), ifNull(attempt, 1), fault,
                    fault = '' AND finished, checkpoint, own_fault != ''
                ),
                'Tuple(began Float64, tie UInt64, ended Float64, timed Bool, pipeline String, stage String, part String,
                    attempt UInt64, fault String, good Bool, checkpoint String, setback UInt8)'
            ))) AS runs
            FROM judged GROUP BY task_id
        )
        ARRAY JOIN runs AS run, arrayEnumerate(runs) AS step, arrayCumSum(runs.setback) AS setbacks
    ),
    -- Each beside the run before it of the same stage and part.
    compared AS (
        SELECT
            task_id, step, run,
            run.fault != '' AND step > last_good_step AS broken,
            -- A retry, or a return after a fault here or further on. Parallel runs and an agent's next turn are not.
            step_before > 0 AND (NOT run.timed OR before.ended <= run.began + 0.001)
                AND (before.setback OR before.attempt < run.attempt OR setbacks - run.setback > setbacks_before) AS repeated
        FROM (
            SELECT task_id, arraySort(groupArray((step, run, setbacks))) AS own, maxIf(step, run.good) AS last_good_step
            FROM numbered GROUP BY task_id, run.stage, run.part
        )
        ARRAY JOIN
            own.1 AS step, own.2 AS run, arrayShiftRight(own.1, 1) AS step_before, arrayRotateRight(own.2, 1) AS before,
            own.3 AS setbacks, arrayShiftRight(own.3, 1) AS setbacks_before
    ),
    -- A call belongs to the latest run of its stage that had begun.
    spending AS (
        SELECT task_id, sum(entry.4) AS tokens, sum(entry.5) AS cost
        FROM (
            SELECT task_id, arraySort(e -> (e.1, e.2), groupArray((began, is_call, repeated, tokens, cost))) AS entries
            FROM (
                SELECT task_id, run.stage AS stage, run.began AS began, 0 AS is_call, repeated, 0 AS tokens, NULL AS cost
                FROM compared
                UNION ALL
                SELECT task_id, stage, time, 1, 0, usage.input + usage.output, cost FROM call_rows FINAL WHERE stage != ''
            )
            GROUP BY task_id, stage
        )
        ARRAY JOIN entries AS entry, arrayFill((_, is_call) -> NOT is_call, entries.3, entries.2) AS again
        WHERE again
        GROUP BY task_id
    ),
    paths AS (
        SELECT
            task_id,
            argMin(run.pipeline, step) AS pipeline,
            arraySort(groupArray((step, run.stage))).2 AS path,
            count() AS runs,
            -- By their ends, as a nested run fails before the one around it.
            argMinIf(run.stage, (run.ended, step), run.fault != '') AS first_bad_stage,
            argMinIf(run.fault, (run.ended, step), run.fault != '') AS first_bad_reason,
            arraySort(groupArrayIf(
                (run.ended, step, broken, run.checkpoint, run.stage), broken OR (run.good AND run.checkpoint != '')
            )) AS marks,
            -- The last one before a fault that no later run mended.
            marks[if(has(marks.3, 1), indexOf(marks.3, 1) - 1, length(marks))] AS resume,
            countIf(repeated) AS repeated_runs,
            sumIf(run.ended - run.began, repeated) AS repeated_seconds
        FROM compared
        GROUP BY task_id
    )
SELECT
    task_id, pipeline, path, runs, first_bad_stage, first_bad_reason, resume.4 AS last_checkpoint,
    resume.5 AS checkpoint_stage, repeated_runs, repeated_seconds, tokens AS repeated_tokens, cost AS repeated_cost
FROM paths LEFT JOIN spending USING task_id;
