-- What each target was last told of a cause. Retention leaves it alone, or a cause that is still open would alert again.
-- `round` is the time of the cause's mark when the alert was sent, or 'recovered' once its condition has ended.
CREATE TABLE IF NOT EXISTS alert_rows (
    target String,
    cause_id String,
    round String,
    written DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(written) ORDER BY (target, cause_id);

-- Senders take turns, so that two of them do not send the same alert. A turn ends with a claim of 0 seconds.
CREATE TABLE IF NOT EXISTS alert_turn_rows (
    sender String,
    seconds UInt32,
    claimed DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(claimed) ORDER BY sender TTL toDateTime(claimed) + INTERVAL 1 DAY;
