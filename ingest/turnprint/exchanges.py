"""Turns a finished recording into what the call encoder takes. Runs in the background."""

import functools
import importlib
import re
import zlib
from urllib.parse import urlsplit

import zstandard

from turnprint.calls import Exchange
from turnprint.recording import MAX_REPLY_BYTES, Recording
from turnprint.tasks import encodable

_MAX_ERROR = 10_000
# Clients quote the address in their errors, and a header that they refuse to send.
_QUERY_OR_HEADER = re.compile(r"""\?[^\s'"=?]*=[^\s'"]*|(?<=header value).*""", re.IGNORECASE | re.DOTALL)


def to_exchange(recording: Recording) -> Exchange:
    request = recording.request or b""
    if isinstance(request, str):
        request = request.encode(errors="replace")
    return Exchange(
        id=recording.id,
        task_id=recording.task_id,
        time=recording.time,
        request=_decompress(request, recording.request_encoding),
        url=_without_credentials(str(recording.url)),
        response=_reply(recording),
        status=recording.status,
        latency=recording.last_byte - recording.started if recording.started else None,
        error=recording.error and encodable(_QUERY_OR_HEADER.sub("", recording.error[:_MAX_ERROR])),
        seq=int(recording.id.rpartition("-")[2]),
        pipeline=encodable(recording.scope.pipeline),
        stage=encodable(recording.scope.stage),
        site=recording.site,
        notes=recording.notes,
    )


@functools.lru_cache(maxsize=64)
def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _reply(recording: Recording) -> bytes | None:
    if not recording.status or (recording.by_hand and not recording.size):
        return None
    try:
        return _decompress(b"".join(recording.chunks), recording.reply_encoding)
    except Exception:  # each codec has errors of its own, and the request is worth keeping without its reply
        return None


def _decompress(body: bytes, content_encoding: str) -> bytes:
    """With the streaming decoders, as the body may be cut short."""
    for encoding in reversed(content_encoding.lower().replace(",", " ").split()):
        if encoding in ("gzip", "x-gzip", "deflate"):
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, 2 * MAX_REPLY_BYTES)
        elif encoding == "zstd":
            body = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(2 * MAX_REPLY_BYTES)
        elif encoding == "br":  # a client asks for it only where it is installed
            body = importlib.import_module("brotli").Decompressor().process(body)
    return body
