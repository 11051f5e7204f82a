"""HTTP Archives, as browsers, mitmproxy, Charles and Playwright save them."""

import base64
import re
from collections.abc import Iterator

import msgspec

from turnprint.calls import Exchange
from turnprint.readers import json_text
from turnprint.readers.problems import BadLine, UnreadableError, reason_for
from turnprint.readers.times import parse_time

START = re.compile(r'\s*\{\s*"log"\s*:\s*\{\s*"(version|creator|browser|pages|entries|comment)"')
_ENTRIES = re.compile(r'"entries"\s*:\s*\[')


class _Content(msgspec.Struct):
    text: str | None = None
    encoding: str | None = None

    def body(self) -> bytes | None:
        if not self.text:
            return None
        return base64.b64decode(self.text) if self.encoding == "base64" else self.text.encode()


class _Request(msgspec.Struct, rename="camel"):
    url: str = ""
    post_data: _Content | None = None


class _Response(msgspec.Struct):
    status: int | None = None
    content: _Content | None = None


class _Entry(msgspec.Struct, rename="camel"):
    request: _Request
    response: _Response | None = None
    started_date_time: str | None = None
    time: float | None = None  # milliseconds


_ENTRY = msgspec.json.Decoder(_Entry, strict=False)


def exchanges(text: str, task_id: str) -> Iterator[tuple[int, Exchange] | BadLine]:
    """Every request that has a body, in the order in which they started."""
    entries = _ENTRIES.search(text)
    if not entries:
        raise UnreadableError(1, "a HAR file needs `log.entries`")
    found = []
    for item in json_text.values(text, entries.end(), in_array=True):
        if isinstance(item, BadLine):
            yield item
            continue
        line, entry = item
        try:
            if exchange := _exchange(json_text.decode(entry, _ENTRY), task_id):
                found.append((line, exchange))
        except (ValueError, RecursionError) as error:
            yield BadLine(line, reason_for(error))
    yield from sorted(found, key=lambda pair: pair[1].time)


def _exchange(entry: _Entry, task_id: str) -> Exchange | None:
    request = entry.request.post_data.body() if entry.request.post_data else None
    if not request:
        return None
    response = entry.response or _Response()
    return Exchange(
        id="",
        task_id=task_id,
        time=parse_time(entry.started_date_time, "startedDateTime") or 0.0,
        request=request,
        url=entry.request.url,
        response=response.content.body() if response.content else None,
        status=response.status if response.status and 0 < response.status < 1000 else 0,
        latency=entry.time / 1000 if entry.time and 0 < entry.time < 1e9 else None,
    )
