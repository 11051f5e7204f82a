CREATE OR REPLACE VIEW calls AS
SELECT
    task_id,
    id AS call_id,
    number,
    toDateTime64(c.time, 6, 'UTC') AS time,
    conversation_id,
    parent_id,
    relation,
    fingerprint,
    intDiv(length(c.history), 16) AS turn_count,
    extractAll(c.history, '.{16}') AS message_hashes,
    -- How many of the first message_hashes are the system prompt.
    lead AS system_turns,
    extractAll(c.system, '.{16}') AS system_hashes,
    if(c.system = '', '', leftPad(lower(hex(xxh3(c.system))), 16, '0')) AS system_fingerprint,
    -- The hash of the message with the role 'tools'.
    tools AS tools_fingerprint,
    -- A list of message hashes for each candidate.
    arrayMap(reply -> extractAll(reply, '.{16}'), replies) AS reply_hashes,
    changes,
    format,
    provider,
    model,
    -- Includes the cached tokens. NULL when the provider reported no usage.
    if(has_usage, usage.input, NULL) AS input_tokens,
    if(has_usage, usage.output, NULL) AS output_tokens,
    if(has_usage, usage.cache_read, NULL) AS cache_read_tokens,
    if(has_usage, usage.cache_write, NULL) AS cache_write_tokens,
    cost,
    latency,
    status,
    finish,
    error,
    service,
    pipeline,
    stage,
    site,
    layers,
    expected,
    stored
FROM call_rows AS c FINAL;

-- For totals over time: `calls` is quick for a task or a fingerprint, and this for a span of time.
CREATE OR REPLACE VIEW call_log AS
SELECT
    time, task_id, service, pipeline, model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost,
    latency, failed
FROM call_log_rows FINAL;
