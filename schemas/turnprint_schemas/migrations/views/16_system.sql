CREATE OR REPLACE VIEW losses AS
SELECT toDateTime64(l.time, 6, 'UTC') AS time, service, reason, count FROM loss_rows AS l FINAL;

CREATE OR REPLACE VIEW dead_letters AS
SELECT stored AS time, task_id, reason, base64Decode(payload_base64) AS payload FROM dead_letter_rows FINAL;

-- `lag` counts Kafka records, each of which is a batch. A live worker reports at least once a minute.
CREATE OR REPLACE VIEW consumer_lag AS
SELECT stored AS time, consumer_group, topic, partition, worker, lag FROM lag_rows FINAL;
