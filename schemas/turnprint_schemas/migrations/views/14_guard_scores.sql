CREATE OR REPLACE VIEW guard_scores AS
SELECT task_id, toDateTime64(g.time, 6, 'UTC') AS time, * EXCEPT (task_id, time) FROM guard_score_rows AS g FINAL;

CREATE OR REPLACE VIEW decisions AS
SELECT task_id, id AS decision_id, toDateTime64(d.time, 6, 'UTC') AS time, * EXCEPT (task_id, id, time, earliness)
FROM decision_rows AS d FINAL;
