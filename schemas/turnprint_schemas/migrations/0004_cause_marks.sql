-- What users said about a cause. The latest mark counts, and 'open' takes an earlier one back.
-- `covers` is the time of the last incident that the mark speaks of: a later one reopens a resolved cause.
-- There is no `stored`, so that a mark outlives the incidents under any retention.
CREATE TABLE IF NOT EXISTS cause_mark_rows (
    cause_id String,
    mark LowCardinality(String),
    covers DateTime64(6, 'UTC'),
    marked_at DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ReplacingMergeTree(marked_at) ORDER BY cause_id;
