-- What each guard worker last said of itself, so that a guard that is off or behind is never taken for a quiet one.

CREATE TABLE IF NOT EXISTS guard_status_rows (
    worker String,
    state LowCardinality(String),
    model String,
    error String,
    backlog UInt64,
    oldest_wait Float64,
    scored UInt64,
    stored DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(stored) ORDER BY worker;
