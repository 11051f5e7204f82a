"""OpenAI's chat completions, and the servers that imitate them."""

from collections import defaultdict
from typing import Any

from turnprint.formats.content import read_content
from turnprint.formats.model import (
    Json,
    Piece,
    Reply,
    Turn,
    count,
    listed,
    media,
    string,
    text,
    tool_call,
    tool_result,
    turn,
    unknown_fields,
)
from turnprint_schemas.events import Usage

NAME = "openai-chat"

_STREAMED_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
_KNOWN = {*_STREAMED_TEXTS, "tool_calls", "function_call", "reasoning_details", "thinking_blocks", "audio"}


def read_message(message: Json) -> Turn:
    content = read_content(message.get("content"))
    if message.get("role") in ("tool", "function"):
        result = tool_result(content, message.get("tool_call_id"), message.get("name"))
        return Turn("tool", result + unknown_fields(message, ("content", "tool_call_id", "name")))
    pieces = _thinking(message) + content + text(message.get("refusal"))
    pieces += [_tool_call(call) for call in listed(message.get("tool_calls") or message.get("function_call"))]
    pieces += [media("audio", audio.get("id") or audio) for audio in listed(message.get("audio"))]
    return turn(message.get("role"), pieces + unknown_fields(message, _KNOWN))


def _thinking(message: Json) -> list[Piece]:
    """Servers name it in four ways, and some send two of them at once."""
    details = listed(message.get("reasoning_details") or message.get("thinking_blocks"))
    words = message.get("reasoning_content") or message.get("reasoning")
    words = words or "".join(string(d.get("text") or d.get("summary") or d.get("thinking")) for d in details)
    signature = "".join(string(detail.get("signature") or detail.get("data")) for detail in details)
    return [Piece("thinking", string(words), signature=signature)] if words or signature else []


def _tool_call(call: Json) -> Piece:
    function = call.get("function") or call.get("custom") or call
    signature = ((call.get("extra_content") or {}).get("google") or {}).get("thought_signature")
    return tool_call(function.get("name"), function.get("arguments", function.get("input")), call.get("id"), signature)


def read_reply(body: Json) -> Reply:
    choices = [choice for choice in listed(body.get("choices")) if choice.get("message")]
    reply = Reply(
        [[choice["message"] | {"role": "assistant"}] for choice in choices],
        id=string(body.get("id")),
        model=string(body.get("model")),
        finish=string(choices[0].get("finish_reason")) if choices else "",
    )
    if usage := body.get("usage"):
        details = usage.get("prompt_tokens_details") or {}
        read = details.get("cached_tokens", usage.get("prompt_cache_hit_tokens", usage.get("cache_read_input_tokens")))
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        tokens = usage.get("prompt_tokens"), usage.get("completion_tokens"), read, written
        reply.usage, reply.caches = Usage(*map(count, tokens)), read is not None
    return reply


def join_stream(events: list[Json]) -> Json:
    body: Json = {}
    deltas: dict[int, list[Json]] = defaultdict(list)
    finishes: dict[int, str] = {}
    for event in events:
        for choice in event.get("choices") or ():
            index = choice.get("index") or 0
            deltas[index].append(choice.get("delta") or {})
            if choice.get("finish_reason"):
                finishes[index] = choice["finish_reason"]
    for field in ("id", "model", "usage"):
        body[field] = next((event[field] for event in reversed(events) if event.get(field)), None)
    body["choices"] = [{"message": _join_deltas(deltas[i]), "finish_reason": finishes.get(i)} for i in sorted(deltas)]
    return body


def _join_deltas(deltas: list[Json]) -> Json:
    fields: dict[str, list[Any]] = defaultdict(list)
    for delta in deltas:
        for field, value in delta.items():
            if value:
                fields[field].append(value)
    message: Json = {"role": "assistant"}
    for field in (*_STREAMED_TEXTS, "reasoning_details", "thinking_blocks"):
        if not (parts := fields[field]):
            continue
        if all(isinstance(part, str) for part in parts):
            message[field] = "".join(parts)
        else:
            message[field] = [block for part in parts for block in listed(part)]
    fragments = [call for calls in fields["tool_calls"] for call in calls]
    return message | {"tool_calls": _join_calls(fragments or [{"function": f} for f in fields["function_call"]])}


def _join_calls(fragments: list[Json]) -> list[Json]:
    calls: list[Json] = []
    open_calls: dict[object, Json] = {}
    for fragment in fragments:
        call = open_calls.get(fragment.get("index"))
        # Some servers give every call the same index, or none: a new id then starts the next one.
        if call is None or (fragment.get("id") and call["id"] not in (None, fragment["id"])):
            call = open_calls[fragment.get("index")] = {"id": None, "name": None, "arguments": []}
            calls.append(call)
        function = fragment.get("function") or fragment.get("custom") or {}
        call["id"] = call["id"] or fragment.get("id") or None
        call["name"] = call["name"] or function.get("name")
        call["extra_content"] = call.get("extra_content") or fragment.get("extra_content")
        call["arguments"].append(string(function.get("arguments", function.get("input"))))
    return [call | {"arguments": "".join(call["arguments"])} for call in calls]
