-- The events and what was found in them. Columns are named as the fields of their structs, so that a row is its JSON.
--
-- Delivery is at least once, so every table replaces rows by key, and views read it with FINAL. `stored` is the
-- server's time of the write: the latest write wins by it, and retention counts from it. `earliness` falls with time,
-- and makes the first write win. Text retention empties the columns whose comment is 'text'.
--
-- Tables that are read by task have small granules, because a worker looks up hundreds of tasks at a time.
-- Their parts stay in one file for longer than usual, and bulky columns name the quickest codec: both save CPU.

CREATE TABLE IF NOT EXISTS call_rows (
    task_id String,
    id String,
    time Float64,
    history String CODEC(LZ4),
    format LowCardinality(String),
    fingerprint String,
    seq UInt64,
    previous String,
    system String,
    lead UInt64,
    tools String,
    replies Array(String),
    finish LowCardinality(String),
    model LowCardinality(String),
    provider LowCardinality(String),
    settings Map(String, String),
    cache_ttl Nullable(Float64),
    has_usage Bool,
    usage Tuple(input UInt64, output UInt64, cache_read UInt64, cache_write UInt64),
    latency Nullable(Float64),
    status UInt64 DEFAULT 200,
    error String COMMENT 'text',
    response_id String,
    continues String,
    service LowCardinality(String),
    pipeline LowCardinality(String),
    stage LowCardinality(String),
    site String,
    layers Array(Tuple(name String, site String, removed Array(String), added Array(String), moved Bool)),
    expected String,
    after_expected Bool,
    task_inferred Bool,
    number UInt32,
    conversation_id String,
    parent_id String,
    relation LowCardinality(String),
    changes Array(Tuple(op String, before_index Int32, after_index Int32, before String, after String)),
    cost Nullable(Float64),
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    INDEX by_fingerprint fingerprint TYPE bloom_filter(0.001) GRANULARITY 16
) ENGINE = ReplacingMergeTree(stored) ORDER BY (task_id, id)
SETTINGS index_granularity = 256, min_compress_block_size = 8192, min_bytes_for_wide_part = 134217728;

-- The calls again, narrow and in order of time. A sum kept on insert would count a redelivered call twice.
CREATE TABLE IF NOT EXISTS call_log_rows (
    time DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    call_key UInt64 CODEC(NONE),
    task_id String,
    service LowCardinality(String),
    pipeline LowCardinality(String),
    model LowCardinality(String),
    input_tokens UInt32,
    output_tokens UInt32,
    cache_read_tokens UInt32,
    cache_write_tokens UInt32,
    cost Nullable(Float64),
    latency Nullable(Float32),
    failed Bool,
    stored DateTime64(9, 'UTC') CODEC(Delta, LZ4)
) ENGINE = ReplacingMergeTree(stored) ORDER BY (time, call_key) PRIMARY KEY time;

CREATE MATERIALIZED VIEW IF NOT EXISTS call_log_feed TO call_log_rows AS
SELECT
    toDateTime64(c.time, 6, 'UTC') AS time, xxh3(task_id, id) AS call_key, task_id, service, pipeline, model,
    usage.input AS input_tokens, usage.output AS output_tokens, usage.cache_read AS cache_read_tokens,
    usage.cache_write AS cache_write_tokens, cost, latency, status NOT BETWEEN 200 AND 299 AS failed, stored
FROM call_rows AS c;

-- The blocks' texts stand apart, so that they can expire while the history can still be judged.
CREATE TABLE IF NOT EXISTS message_rows (
    task_id String,
    hash String,
    meaning String,
    role LowCardinality(String),
    blocks Array(Tuple(kind String, digest String, size UInt64, name String, call_id String, signature String)),
    texts Array(String) COMMENT 'text' CODEC(LZ4),
    time Float64,
    event_id String,
    masked Array(String),
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    INDEX by_stored stored TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(stored) ORDER BY (task_id, hash)
SETTINGS index_granularity = 256, min_compress_block_size = 8192, min_bytes_for_wide_part = 134217728;

CREATE TABLE IF NOT EXISTS overflow_rows (
    task_id String,
    hash String,
    block UInt64,
    part UInt64,
    text String COMMENT 'text',
    time Float64,
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    earliness UInt64 DEFAULT bitNot(toUInt64(toUnixTimestamp64Nano(stored)))
) ENGINE = ReplacingMergeTree(earliness) ORDER BY (task_id, hash, block, part)
SETTINGS index_granularity = 16;

CREATE TABLE IF NOT EXISTS task_rows (
    task_id String,
    id String,
    time Float64,
    goal String COMMENT 'text',
    service LowCardinality(String),
    pipeline LowCardinality(String),
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    earliness UInt64 DEFAULT bitNot(toUInt64(toUnixTimestamp64Nano(stored)))
) ENGINE = ReplacingMergeTree(earliness) ORDER BY (task_id, id)
SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS decision_rows (
    task_id String,
    id String,
    time Float64,
    source LowCardinality(String),
    outcome String,
    model LowCardinality(String),
    scores Map(String, Float64),
    flagged Array(String),
    service LowCardinality(String),
    stage LowCardinality(String),
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    earliness UInt64 DEFAULT bitNot(toUInt64(toUnixTimestamp64Nano(stored)))
) ENGINE = ReplacingMergeTree(earliness) ORDER BY (task_id, id)
SETTINGS index_granularity = 1024;

-- A finished run replaces its start, whichever comes first. Of two that are alike, the first wins.
CREATE TABLE IF NOT EXISTS stage_rows (
    task_id String,
    id String,
    stage LowCardinality(String),
    time Float64,
    timed Bool DEFAULT true,
    latency Nullable(Float64),
    finished Bool DEFAULT true,
    live Bool,
    `order` UInt64,
    service LowCardinality(String),
    pipeline LowCardinality(String),
    host LowCardinality(String),
    parent String,
    site LowCardinality(String),
    timeout Nullable(Float64),
    max_rounds Nullable(UInt64),
    queue_length Nullable(UInt64),
    queue_capacity Nullable(UInt64),
    artifact String COMMENT 'text',
    artifact_bytes Nullable(UInt64),
    goal String COMMENT 'text',
    valid Nullable(Bool),
    reason String COMMENT 'text',
    attempt Nullable(UInt64),
    error String COMMENT 'text',
    failed Bool DEFAULT error != '' COMMENT 'outlives the text of the error',
    effect_key String,
    effects Array(String),
    seq Nullable(UInt64),
    checkpoint String,
    resource LowCardinality(String),
    resource_wait Nullable(Float64),
    other_waits Map(String, Float64),
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    precedence UInt64 DEFAULT bitXor(toUInt64(toUnixTimestamp64Nano(stored)), if(finished, 0xFFFFFFFFFFFFFFFF, 0x7FFFFFFFFFFFFFFF)),
    INDEX by_stored stored TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(precedence) ORDER BY (task_id, id)
SETTINGS index_granularity = 256, min_compress_block_size = 8192, min_bytes_for_wide_part = 134217728;

-- The runs again, narrow and in order of time.
CREATE TABLE IF NOT EXISTS stage_log_rows (
    time DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    run_key UInt64 CODEC(NONE),
    task_id String,
    service LowCardinality(String),
    pipeline LowCardinality(String),
    stage LowCardinality(String),
    ended Float64,
    finished Bool,
    latency Nullable(Float64),
    queue_length Nullable(UInt64),
    artifact_bytes Nullable(UInt64),
    valid Nullable(Bool),
    failed Bool,
    resource LowCardinality(String),
    resource_wait Nullable(Float64),
    waited Float64,
    timed Bool,
    `order` UInt64,
    seq Nullable(UInt64),
    stored DateTime64(9, 'UTC') CODEC(Delta, LZ4)
) ENGINE = ReplacingMergeTree(finished) ORDER BY (time, run_key) PRIMARY KEY time;

CREATE MATERIALIZED VIEW IF NOT EXISTS stage_log_feed TO stage_log_rows AS
SELECT
    toDateTime64(s.time, 6, 'UTC') AS time, xxh3(task_id, id) AS run_key, task_id, service, pipeline, stage,
    s.time + ifNull(latency, 0) AS ended, finished, latency, queue_length, artifact_bytes, valid, failed, resource,
    resource_wait, ifNull(resource_wait, 0) + arraySum(mapValues(other_waits)) AS waited, timed, `order`, seq, stored
FROM stage_rows AS s;

CREATE TABLE IF NOT EXISTS queue_rows (
    pipeline LowCardinality(String),
    stage LowCardinality(String),
    time Float64,
    id String,
    length UInt64,
    capacity Nullable(UInt64),
    service LowCardinality(String),
    stored DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(stored) ORDER BY (pipeline, time, id);

-- What a pipeline's judge had learned by its horizon, in base64. A refill judges only the later events again.
CREATE TABLE IF NOT EXISTS checkpoint_rows (
    pipeline String,
    horizon Float64,
    state String,
    stored DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(stored) ORDER BY pipeline
SETTINGS index_granularity = 1;

CREATE TABLE IF NOT EXISTS guard_score_rows (
    task_id String,
    hash String,
    channel LowCardinality(String),
    event_id String,
    time Float64,
    model LowCardinality(String),
    injection Nullable(Float32),
    jailbreak Nullable(Float32),
    harm Nullable(Float32),
    sensitive_data Nullable(Float32),
    passage String COMMENT 'text',
    stored DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(stored) ORDER BY (task_id, hash, channel)
SETTINGS index_granularity = 1024;

-- `source` says which judge may withdraw the incident.
CREATE TABLE IF NOT EXISTS incident_rows (
    task_id String,
    id String,
    kind LowCardinality(String),
    severity LowCardinality(String),
    time Float64,
    event_id String,
    summary String COMMENT 'text',
    cause LowCardinality(String),
    state LowCardinality(String),
    service LowCardinality(String),
    pipeline LowCardinality(String),
    stage LowCardinality(String),
    resource LowCardinality(String),
    parent_id String,
    changes Array(Tuple(op String, before_index Int32, after_index Int32, before String, after String)),
    layer LowCardinality(String),
    site LowCardinality(String),
    expected LowCardinality(String),
    passage String COMMENT 'text',
    tokens Int64,
    cost Nullable(Float64),
    source LowCardinality(String),
    cause_id LowCardinality(String) MATERIALIZED leftPad(lower(hex(xxh3(concat(kind, '\0', service, '\0', cause)))), 16, '0'),
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    INDEX by_stored stored TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(stored) ORDER BY (task_id, id)
SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS sighting_rows (
    kind LowCardinality(String),
    key String,
    task_id String,
    call_id String,
    time Float64,
    detail String COMMENT 'text',
    withdrawn Bool,
    stored DateTime64(9, 'UTC') DEFAULT now64(9),
    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 8
) ENGINE = ReplacingMergeTree(stored) ORDER BY (kind, key, time, task_id, call_id) PRIMARY KEY (kind, key, time)
SETTINGS index_granularity = 512, min_compress_block_size = 8192;

CREATE TABLE IF NOT EXISTS loss_rows (
    id String,
    time Float64,
    reason LowCardinality(String),
    count UInt64,
    service LowCardinality(String),
    stored DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(stored) ORDER BY id;

-- The id is the payload's digest, and task_id is empty where the payload names none. A reason may quote the payload.
CREATE TABLE IF NOT EXISTS dead_letter_rows (
    id String,
    task_id String,
    reason String COMMENT 'text',
    payload_base64 String COMMENT 'text',
    stored DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(stored) ORDER BY id;

CREATE TABLE IF NOT EXISTS lag_rows (
    consumer_group String,
    topic String,
    partition UInt32,
    worker String,
    lag UInt64,
    stored DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(stored) ORDER BY (consumer_group, topic, partition);

-- What the store remembers about itself, such as its retention. It has no `stored`, so it never expires.
CREATE TABLE IF NOT EXISTS store_notes (
    name String,
    value String,
    changed DateTime64(9, 'UTC') DEFAULT now64(9)
) ENGINE = ReplacingMergeTree(changed) ORDER BY name;
