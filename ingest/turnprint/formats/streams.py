"""The framings of a streamed reply. A stream may break off anywhere, and what came before still counts."""

import base64
import re
import struct
from collections.abc import Iterator

import msgspec

from turnprint.formats.model import Json

_SSE_DATA = re.compile(rb"\ndata: ?(\{[^\r\n]*)")
_AWS_PRELUDE = struct.Struct(">III")  # total length, length of the headers, checksum
_AWS_EVENT_TYPE = re.compile(rb":event-type\x07\x00(.)", re.DOTALL)
_decode = msgspec.json.Decoder(dict).decode


def stream_events(body: bytes) -> list[Json]:
    events: list[Json] = []
    try:
        if body.startswith(b"\x00"):
            events.extend(_aws_events(body))
        else:
            for data in _SSE_DATA.findall(b"\n" + body):
                events.append(_decode(data))
    except ValueError:
        pass  # cut off in mid-event
    return events


def _aws_events(body: bytes) -> Iterator[Json]:
    start = 0
    while start + _AWS_PRELUDE.size <= len(body):
        length, headers_length, _ = _AWS_PRELUDE.unpack_from(body, start)
        if length < _AWS_PRELUDE.size + headers_length + 4:
            return
        payload_start = start + _AWS_PRELUDE.size + headers_length
        payload = _decode(body[payload_start : start + length - 4])
        if "bytes" in payload:  # InvokeModel wraps the model's own events
            yield _decode(base64.b64decode(payload["bytes"]))
        elif header := _AWS_EVENT_TYPE.search(body, start, payload_start):
            yield {body[header.end() : header.end() + header[1][0]].decode(): payload}
        start += length
