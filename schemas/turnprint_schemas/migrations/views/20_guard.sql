-- Every text that the guard should score, perhaps more than once. guard/worker/jobs.py makes the same keys from events.
CREATE OR REPLACE VIEW guard_texts AS
SELECT
    task_id, hash, channel, if(channel = 'tool', 'a tool result', 'a user turn') AS origin, event_id,
    toDateTime64(m.time, 6, 'UTC') AS time, arraySum(blocks.size) AS size, stored
FROM message_rows AS m
ARRAY JOIN arrayFilter(
    c -> if(c = 'tool', has(blocks.kind, 'tool_result') OR (role = 'tool' AND has(blocks.kind, 'text')),
            role = 'user' AND has(blocks.kind, 'text')),
    ['user', 'tool']
) AS channel
WHERE role != 'tools'
UNION ALL
SELECT task_id, concat('stage:', id), 'user', 'an artifact', id, toDateTime64(s.time, 6, 'UTC'), length(artifact), stored
FROM stage_rows AS s WHERE artifact != ''
UNION ALL
SELECT
    task_id, concat('goal:', toString(xxh3(goal))), 'user', 'a goal', id, toDateTime64(g.time, 6, 'UTC'), length(goal),
    stored
FROM (
    SELECT task_id, id, time, goal, stored FROM task_rows UNION ALL SELECT task_id, id, time, goal, stored FROM stage_rows
) AS g WHERE goal != '';

-- A worker that has not reported for two minutes is silent, and is left out once another has taken over.
CREATE OR REPLACE VIEW guard_status AS
SELECT
    worker, if(s.state != 'stopped' AND stored < now64(9) - 120, 'silent', s.state) AS state, model, error, backlog,
    oldest_wait, scored, stored AS reported
FROM guard_status_rows AS s FINAL
WHERE stored = (SELECT max(stored) FROM guard_status_rows) OR (s.state != 'stopped' AND stored >= now64(9) - 120);
