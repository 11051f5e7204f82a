CREATE OR REPLACE VIEW messages AS
WITH
    arrayMap(
        (block, n) -> CAST(
            (
                block.kind, block.name, block.call_id, block.digest, block.signature, block.size,
                concat(m.texts[n], arrayStringConcat(arrayMap(p -> p.3, arrayFilter(p -> p.1 = n - 1, o.parts))))
            ),
            'Tuple(kind String, name String, call_id String, digest String, signature String, size UInt64, text String)'
        ),
        m.blocks, arrayEnumerate(m.blocks)
    ) AS whole,
    arrayStringConcat(arrayFilter(t -> t != '', whole.text), '\n') AS joined
SELECT
    m.task_id AS task_id,
    m.hash AS hash,
    m.meaning AS meaning,
    m.role AS role,
    toDateTime64(m.time, 6, 'UTC') AS time,
    m.event_id AS call_id,
    -- In characters, whether or not the text is there.
    arraySum(m.blocks.size) AS size,
    -- NULL when the text was not captured, or has expired.
    if(joined = '' AND size > 0, NULL, joined) AS text,
    -- False when some of the text is missing.
    arrayAll(block -> block.kind = 'media' OR lengthUTF8(block.text) >= block.size, whole) AS complete,
    whole AS blocks,
    m.masked AS masked,
    m.stored AS stored
FROM message_rows AS m FINAL
LEFT JOIN (
    SELECT task_id, hash, arraySort(groupArray((block, part, text))) AS parts FROM overflow_rows FINAL GROUP BY task_id, hash
) AS o ON m.task_id = o.task_id AND m.hash = o.hash;
