-- Worked out when it is read, so it is quick for named tasks. task_activity finds the newest ones.
CREATE OR REPLACE VIEW tasks AS
SELECT
    task_id,
    toDateTime64(assumeNotNull(min(began)), 6, 'UTC') AS first_time,
    toDateTime64(assumeNotNull(max(ended)), 6, 'UTC') AS last_time,
    argMinIf(e.service, (assumeNotNull(began), e.service), e.service != '') AS service,
    argMinIf(e.pipeline, (assumeNotNull(began), e.pipeline), e.pipeline != '') AS pipeline,
    argMinIf(e.goal, (assumeNotNull(began), e.goal), e.goal != '') AS goal,
    countIf(what = 'call') AS calls,
    countIf(opens) AS conversations,
    countIf(what = 'stage') AS stages,
    countIf(what = 'incident') AS incidents,
    -- The worst incident's; empty when there is none.
    ['info', 'warning', 'critical'][max(harm)] AS severity,
    sum(tokens.1) AS input_tokens,
    sum(tokens.2) AS output_tokens,
    sum(tokens.3) AS cache_read_tokens,
    -- Of the calls whose price is known; NULL when none is.
    round(sum(e.cost), 10) AS cost,
    countIf(what = 'call' AND e.cost IS NULL) AS unpriced_calls
FROM (
    SELECT
        task_id, 'call' AS what, toNullable(time) AS began, toNullable(time + ifNull(latency, 0)) AS ended, service,
        pipeline, '' AS goal, id = conversation_id AS opens, 0 AS harm,
        (usage.input, usage.output, usage.cache_read) AS tokens, cost
    FROM call_rows FINAL
    UNION ALL
    SELECT task_id, 'stage', time, time + ifNull(latency, 0), service, pipeline, goal, 0, 0, (0, 0, 0), NULL
    FROM stage_rows FINAL
    UNION ALL
    SELECT task_id, 'task', time, time, service, pipeline, goal, 0, 0, (0, 0, 0), NULL FROM task_rows FINAL
    UNION ALL
    SELECT task_id, 'decision', time, time, service, '', '', 0, 0, (0, 0, 0), NULL FROM decision_rows FINAL
    UNION ALL
    SELECT
        task_id, 'incident', NULL, NULL, '', '', '', 0, indexOf(['info', 'warning', 'critical'], toString(severity)),
        (0, 0, 0), NULL
    FROM incident_rows FINAL WHERE state != 'withdrawn'
) AS e
GROUP BY task_id
HAVING count(began) > 0;

-- When tasks were active, for lists such as ORDER BY time DESC LIMIT 1 BY task_id LIMIT 50. Rows may repeat.
CREATE OR REPLACE VIEW task_activity AS
SELECT time, task_id, service, pipeline FROM call_log_rows
UNION ALL
SELECT time, task_id, service, pipeline FROM stage_log_rows;
