"""Rows as JSON Lines, which ClickHouse parses. Most structs are their own row; these are the ones that are not."""

import base64
import re
from collections.abc import Mapping

import msgspec
import xxhash
from msgspec.structs import replace

from turnprint_schemas.events import Call, Message
from turnprint_schemas.findings import DeadLetter, Incident, Link

MAX_REASON = 2_000

encode = msgspec.json.Encoder().encode
_TASK_ID = re.compile(rb'"task_id"\s*:\s*("(?:[^"\\]|\\.){1,6000}")')


def call_row(call: Call, link: Link) -> bytes:
    has_usage = b"false" if call.usage is None else b"true"
    return b'%b,"has_usage":%b,%b' % (encode(call)[:-1], has_usage, encode(link)[1:])


def message_row(message: Message) -> bytes:
    outline = replace(message, blocks=[replace(block, text="") for block in message.blocks])
    return b'%b,"texts":%b}' % (encode(outline)[:-1], encode([block.text for block in message.blocks]))


def incident_row(incident: Incident, source: str) -> bytes:
    return b'%b,"source":%b}' % (encode(incident)[:-1], encode(source))


def incident_repairs(stored: Mapping[str, Incident], standing: Mapping[str, Incident], source: str) -> list[bytes]:
    """The rows that turn the stored incidents, by id, into the standing ones."""
    gone = [replace(old, state="withdrawn") for id, old in stored.items() if id not in standing]
    changed = [new for id, new in standing.items() if stored.get(id) != new]
    # What was found in text that has expired since cannot be found as well again.
    expired = {(old.task_id, old.event_id) for old in stored.values() if not old.summary}
    return [incident_row(it, source) for it in gone + changed if (it.task_id, it.event_id) not in expired]


def dead_letter_row(letter: DeadLetter) -> bytes:
    return encode(
        {
            "id": xxhash.xxh3_128_hexdigest(letter.payload),
            "task_id": _named_task(letter.payload),
            "reason": letter.reason[:MAX_REASON].encode(errors="replace").decode(),
            "payload_base64": base64.b64encode(letter.payload).decode(),
        }
    )


def _named_task(payload: bytes) -> str:
    """So that forgetting a task also forgets its dead letters."""
    found = _TASK_ID.search(payload)
    try:
        return msgspec.json.decode(found[1], type=str) if found else ""
    except ValueError:
        return ""
