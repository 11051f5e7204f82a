"""OpenAI's Responses API. Each item counts as a message, so one reply can be several."""

from turnprint.formats.content import read_content, words
from turnprint.formats.model import (
    Json,
    Piece,
    Reply,
    Turn,
    canonical,
    count,
    listed,
    media,
    string,
    tool_call,
    tool_result,
    turn,
    unknown_block,
    unknown_fields,
)
from turnprint_schemas.events import Usage

NAME = "openai-responses"

_ENVELOPE = ("type", "id", "call_id", "status", "execution", "created_by")


def read_message(message: Json) -> Turn:
    kind = string(message.get("type")) or ("message" if "role" in message else "item_reference")
    call_id = message.get("call_id") if message.get("execution") != "server" else None
    payload = {key: value for key, value in message.items() if key not in _ENVELOPE}
    signature = string(message.get("encrypted_content"))
    if kind == "message":
        pieces = read_content(message.get("content")) + unknown_fields(payload, ("content",))
        return turn(message.get("role"), pieces)
    if kind == "reasoning":
        thoughts = words(message.get("summary")) + words(message.get("content"))
        return Turn("assistant", [Piece("thinking", thoughts, call_id=string(message.get("id")), signature=signature)])
    if kind == "compaction":
        return Turn("assistant", [Piece("compaction", signature=signature)])
    if kind == "image_generation_call":
        return Turn("assistant", [media("image", message.get("id") or payload)])
    if kind == "item_reference":
        return Turn("assistant", [unknown_block(kind, message)])
    if call_id and kind.endswith("_call"):
        arguments = payload.get("arguments", payload.get("input", payload))
        return Turn("assistant", [tool_call(message.get("name") or kind, arguments, call_id)])
    if call_id and kind.endswith("_output"):
        return Turn("tool", tool_result(read_content(payload.get("output", canonical(payload))), call_id))
    # What is left is the work of the provider's own tools, or the user's answer to it.
    role = message.get("role") or ("user" if kind.endswith("_response") else "assistant")
    return turn(role, [unknown_block(kind, payload)])


def read_reply(body: Json) -> Reply:
    output = listed(body.get("output"))
    reason = (body.get("incomplete_details") or {}).get("reason")
    reply = Reply(
        [output] if output else [],
        id=string(body.get("id")),
        model=string(body.get("model")),
        finish=string(reason or body.get("status")),
    )
    if usage := body.get("usage"):
        details = usage.get("input_tokens_details") or {}
        read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
        tokens = usage.get("input_tokens"), usage.get("output_tokens"), read, written
        reply.usage, reply.caches = Usage(*map(count, tokens)), read is not None
    return reply


def join_stream(events: list[Json]) -> Json:
    body: Json = {}
    items: list[Json] = []
    unfinished_text: list[str] = []
    for event in events:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            unfinished_text.append(event["delta"])
        elif kind == "response.output_item.done":
            items.append(event["item"])
            unfinished_text = []
        elif "response" in event:
            body = event["response"]
    if unfinished_text:
        items.append({"role": "assistant", "content": "".join(unfinished_text)})
    status = None if body.get("status") in ("in_progress", "queued") else body.get("status")
    return body | {"output": body.get("output") or items, "status": status}
