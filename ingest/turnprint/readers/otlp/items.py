"""Both conventions are read into the items of OpenAI's Responses API, one for each text, tool call and result.

Instrumentations group these into messages in one way for a reply and in another for its echo, and they keep
reasoning on one side only. Items look the same on both sides, once reasoning is left out.
"""

import re
from typing import Any, NamedTuple

import msgspec

from turnprint.formats.model import Json, string

# What OpenInference, Logfire, Sentry and the OpenTelemetry Collector put in place of a value.
_REDACTED = re.compile(r"__REDACTED__|\[Scrubbed due to |\"(\[REDACTED\]|<redacted>|\[Filtered\]|\*{4})\\?\"")


class NotWhole(ValueError):
    """Something was cut, dropped or redacted, so the messages are not those that the model got."""


class Bodies(NamedTuple):
    request: bytes
    response: bytes | None


def decoded(value: Any) -> Any:
    """A structured attribute, which is a JSON string where the SDK has no nested values."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        raise NotWhole from None


def unredacted(body: str) -> bytes:
    if _REDACTED.search(body):
        raise NotWhole
    return body.encode()


def message(role: Any, content: list[Json]) -> list[Json]:
    return [{"role": role, "content": content}] if content else []


def text(words: Any) -> list[Json]:
    return [{"type": "input_text", "text": string(words)}] if words else []


def media(source: Any) -> list[Json]:
    return [{"type": "input_image", "image_url": string(source)}]


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    """Some providers have no ids, and pair a call and its result by their order."""
    return {"type": "function_call", "call_id": call_id or "unnamed", "name": name, "arguments": string(arguments)}


def tool_result(call_id: Any, output: Any) -> Json:
    return {"type": "function_call_output", "call_id": call_id or "unnamed", "output": string(output)}


def request_body(items: list[Json], **fields: Any) -> bytes:
    if not items:
        raise NotWhole
    fields = {name: value for name, value in fields.items() if value}
    return unredacted(msgspec.json.encode({"model": "unknown", **fields, "input": items}).decode())


def response_body(items: list[Json]) -> bytes:
    return unredacted(msgspec.json.encode({"object": "response", "output": items}).decode())
