"""The five wire formats, and telling them apart."""

import re

import msgspec

from turnprint.formats import anthropic, bedrock, gemini, openai_chat, openai_responses
from turnprint.formats.model import Json, Reply, WireFormat, listed
from turnprint.formats.request import NotAModelCall, Request, mended
from turnprint.formats.streams import stream_events

_OTHER_ENDPOINTS = re.compile(
    r"(count[_-]?tokens|input_tokens|tokenize|embeddings?|embedContents?|moderations|speech|cachedContents|threads)$",
    re.IGNORECASE,
)
_ANTHROPIC_REPLY = re.compile(rb'"type": ?"message(_start)?"')
_ANTHROPIC_BLOCK = re.compile(rb'"type": ?"(tool_use|tool_result)"')
_RESPONSES_REPLY = re.compile(rb'"(object|type)": ?"response|"output": ?\[')


def recognise(request: Request, path: str, response: bytes) -> WireFormat:
    """By the body where that is enough, since a gateway can have any URL."""
    array = request.array
    first = array[0] if isinstance(array, list) and array else b""
    if _OTHER_ENDPOINTS.search(path):
        raise NotAModelCall(f"the request is not a model call: it goes to {path}")
    if request.messages and b'"role"' in bytes(first):
        return _format_of_messages(request, path, response, bytes(first))
    if request.contents and (b'"parts"' in bytes(first) or "generatecontent" in path.lower()):
        return gemini
    if isinstance(array, dict) and "parts" in array:
        return gemini
    if request.messages is None and request.contents is None:
        has_items = bool(request.model) and any(mark in bytes(first) for mark in (b'"role"', b'"call_id"'))
        is_lone_text = isinstance(array, str) and bool(request.model) and not path and not response
        if has_items or is_lone_text or (array and (request.instructions or request.previous_response_id)):
            return openai_responses
        if (array or request.model) and (path.endswith("/responses") or _RESPONSES_REPLY.search(response)):
            return openai_responses
    raise NotAModelCall("the request is not a model call: it has no messages, input or contents")


def _format_of_messages(request: Request, path: str, response: bytes, first: bytes) -> WireFormat:
    if path.endswith("/chat/completions"):
        return openai_chat
    if path.endswith("/v1/messages") or request.anthropic_version:
        return anthropic
    if "/converse" in path[-16:] or request.inferenceConfig is not None or request.toolConfig or request.modelId:
        return bedrock
    if b'"choices"' in response:
        return openai_chat
    if _ANTHROPIC_REPLY.search(response):
        return anthropic
    if b'"stopReason"' in response or (b'"text"' in first and b'"type"' not in first and not request.model):
        return bedrock
    has_blocks = any(_ANTHROPIC_BLOCK.search(memoryview(message)) for message in request.messages or ())
    return anthropic if request.system or has_blocks or b'"input_schema"' in bytes(request.tools) else openai_chat


def read_response(wire: WireFormat, response: bytes) -> tuple[Reply, str]:
    """The reply, whole or streamed, and the provider's error message."""
    if response.lstrip()[:1] in (b"{", b"["):
        try:
            body = msgspec.json.decode(response)
        except msgspec.DecodeError:
            body = msgspec.json.decode(mended(response))
        if isinstance(body, dict):
            return wire.read_reply(body), _error(body)
        events = listed(body)
    else:
        events = stream_events(response)
    reply = wire.read_reply(wire.join_stream(events))
    reply.finish = reply.finish or "incomplete"
    return reply, _error(events[-1]) if events else ""


def _error(body: Json) -> str:
    error = body.get("error") or body.get("message")
    message = error.get("message") if isinstance(error, dict) else error
    return message if isinstance(message, str) else ""
