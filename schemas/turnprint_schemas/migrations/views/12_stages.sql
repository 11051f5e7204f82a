CREATE OR REPLACE VIEW stages AS
SELECT
    task_id,
    id AS run_id,
    toDateTime64(s.time, 6, 'UTC') AS time,
    if(failed AND s.error = '', '[expired]', s.error) AS error,
    * EXCEPT (task_id, id, time, error, failed, precedence)
FROM stage_rows AS s FINAL;

-- `stages` is quick for a task, and this for a span of time.
CREATE OR REPLACE VIEW stage_log AS SELECT * EXCEPT (run_key, ended, stored) FROM stage_log_rows FINAL;

CREATE OR REPLACE VIEW queue_samples AS
SELECT toDateTime64(q.time, 6, 'UTC') AS time, service, pipeline, stage, length, capacity FROM queue_rows AS q FINAL;
