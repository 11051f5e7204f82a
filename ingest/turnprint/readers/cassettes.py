"""Cassettes of VCR.py and of Ruby's VCR, in YAML or JSON."""

import base64
import re
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import zstandard

from turnprint.calls import Exchange
from turnprint.readers import json_text
from turnprint.readers.problems import MAX_ROW, BadLine, reason_for
from turnprint.readers.times import parse_time

YAML_START = re.compile(r"^(http_)?interactions:", re.MULTILINE)
JSON_START = re.compile(r'\s*\{\s*("version"\s*:\s*\d+\s*,\s*)?"(http_)?interactions"\s*:\s*\[')


class _Part(msgspec.Struct):
    """A request or a response. Recorders and their versions differ in where the body and the status stand."""

    uri: str = ""
    body: Any = None
    parsed_body: Any = None
    content: Any = None
    headers: dict[str, Any] | None = None
    status: Any = None
    status_code: Any = None

    def header(self, name: str) -> str:
        value = next((value for key, value in (self.headers or {}).items() if key.lower() == name), "")
        return str(value[0] if isinstance(value, list) and value else value)


class _Interaction(msgspec.Struct):
    request: _Part
    response: _Part | None = None


_ANY = msgspec.json.Decoder()


def exchanges(text: str, task_id: str) -> Iterator[tuple[int, Exchange] | BadLine]:
    """Every request that has a body."""
    if start := JSON_START.match(text):
        items: Iterator[tuple[int, Any] | BadLine] = json_text.values(text, start.end(), in_array=True)
    else:
        from turnprint.readers.yaml_text import list_items

        items = list_items(text, ("interactions", "http_interactions"))
    for item in items:
        if isinstance(item, BadLine):
            yield item
            continue
        line, value = item
        try:
            interaction = msgspec.convert(json_text.decode(value, _ANY) if start else value, _Interaction)
            if exchange := _exchange(interaction, task_id):
                yield line, exchange
        except (ValueError, RecursionError) as error:
            yield BadLine(line, reason_for(error))


def _exchange(interaction: _Interaction, task_id: str) -> Exchange | None:
    request = _body(interaction.request)
    if not request:
        return None
    response = interaction.response or _Part()
    status = response.status.get("code") if isinstance(response.status, dict) else response.status_code
    try:
        time = parse_time(response.header("date"), "date")
    except ValueError:  # people scrub it
        time = None
    return Exchange(
        id="",
        task_id=task_id,
        time=time or 0.0,
        request=request,
        url=interaction.request.uri,
        response=_body(response),
        status=status if type(status) is int and 0 <= status < 1000 else 200,
    )


def _body(part: _Part) -> bytes | None:
    if part.parsed_body is not None:
        return _as_json(part.parsed_body)
    body = part.body if part.body is not None else part.content
    if isinstance(body, dict) and isinstance(body.get("base64_string"), str):
        body = base64.b64decode(body["base64_string"])
    elif isinstance(body, dict) and "string" in body:
        body = body["string"]
    if isinstance(body, bytes):
        return _decompressed(body, part.header("content-encoding"))
    if isinstance(body, str):
        return body.encode()
    return None if body is None else _as_json(body)


def _as_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except TypeError as error:
        raise ValueError(f"the body is not JSON: {error}") from None


def _decompressed(body: bytes, encoding: str) -> bytes | None:
    """By the first bytes, since recorders may drop the header, or keep it after they have decoded the body."""
    try:
        if body.startswith(b"\x1f\x8b") or (encoding == "deflate" and body.startswith(b"x")):
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_ROW + 1)
        elif body.startswith(zstandard.FRAME_HEADER):
            body = zstandard.ZstdDecompressor().stream_reader(body).read(MAX_ROW + 1)
        elif encoding == "br" and not body.lstrip().startswith((b"{", b"data:", b"event:")):
            return None  # the call is still judged, without its reply
    except (zlib.error, zstandard.ZstdError) as error:
        raise ValueError(f"a compressed body is damaged: {error}") from None
    if len(body) > MAX_ROW:
        raise ValueError(f"a body unpacks to more than {MAX_ROW // 2**20} MiB")
    return body
