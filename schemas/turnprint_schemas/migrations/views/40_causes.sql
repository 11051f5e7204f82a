CREATE OR REPLACE VIEW causes AS
SELECT
    toString(c.cause_id) AS cause_id,
    c.any_kind AS kind,
    c.any_cause AS cause,
    c.any_service AS service,
    ['info', 'warning', 'critical'][c.harm] AS severity,
    multiIf(
        m.mark = 'expected', 'expected',
        m.mark = 'resolved' AND c.last_seen <= m.covers, 'resolved',
        c.lasting = 0, 'recovered',
        m.mark = 'resolved', 'reopened',
        'open'
    ) AS status,
    c.incidents AS incidents,
    c.tasks AS tasks,
    c.all_tokens AS tokens,
    c.all_cost AS cost,
    c.first_seen AS first_seen,
    c.last_seen AS last_seen,
    if(m.mark = '', NULL, m.marked_at) AS marked_at,
    c.example_task_id AS example_task_id
FROM (
    SELECT
        cause_id,
        any(kind) AS any_kind,
        any(cause) AS any_cause,
        any(service) AS any_service,
        max(indexOf(['info', 'warning', 'critical'], toString(severity))) AS harm,
        countIf(state = 'open') AS lasting,
        count() AS incidents,
        uniqExactIf(task_id, task_id != '') AS tasks,
        sum(tokens) AS all_tokens,
        sum(cost) AS all_cost,
        min(time) AS first_seen,
        max(time) AS last_seen,
        argMax(task_id, time) AS example_task_id
    FROM incidents
    GROUP BY cause_id
) AS c
LEFT JOIN (SELECT * FROM cause_mark_rows FINAL) AS m ON toString(c.cause_id) = m.cause_id;
