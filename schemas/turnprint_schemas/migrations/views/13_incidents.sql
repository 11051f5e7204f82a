CREATE OR REPLACE VIEW incidents AS
SELECT
    task_id,
    id AS incident_id,
    toDateTime64(i.time, 6, 'UTC') AS time,
    kind,
    severity,
    -- 'open', or 'resolved' once a lasting condition has ended.
    state,
    -- A summary may quote recorded text, and expires with it.
    if(i.summary = '', toString(cause), i.summary) AS summary,
    cause,
    -- The same for every incident of one kind, service and cause.
    cause_id,
    event_id,
    parent_id,
    changes,
    service,
    pipeline,
    stage,
    resource,
    layer,
    site,
    expected,
    passage,
    tokens,
    cost,
    stored
FROM incident_rows AS i FINAL
WHERE state != 'withdrawn';
