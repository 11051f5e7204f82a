"""Anthropic's Messages API, also as Bedrock and Vertex serve it."""

from collections import defaultdict

from turnprint.formats.content import read_content
from turnprint.formats.model import Json, Reply, Turn, count, string, turn, unknown_fields
from turnprint_schemas.events import Usage

NAME = "anthropic"


def read_message(message: Json) -> Turn:
    return turn(message.get("role"), read_content(message.get("content")) + unknown_fields(message, ("content",)))


def read_reply(body: Json) -> Reply:
    reply = Reply(
        [[{"role": "assistant", "content": body["content"]}]] if body.get("content") else [],
        id=string(body.get("id")),
        model=string(body.get("model")),
        finish=string(body.get("stop_reason")),
    )
    if usage := body.get("usage"):
        read, written = count(usage.get("cache_read_input_tokens")), count(usage.get("cache_creation_input_tokens"))
        reply.usage = Usage(
            count(usage.get("input_tokens")) + read + written, count(usage.get("output_tokens")), read, written
        )
    return reply


def join_stream(events: list[Json]) -> Json:
    body: Json = {}
    blocks: dict[int, Json] = {}
    fragments: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        match event.get("type"):
            case "content_block_delta":
                for field, fragment in event["delta"].items():
                    if field != "type" and fragment and isinstance(fragment, str):
                        fragments[event["index"], field].append(fragment)
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "message_start":
                body = event["message"]
            case "message_delta":
                counted = {name: tokens for name, tokens in (event.get("usage") or {}).items() if tokens is not None}
                body |= event["delta"] | {"usage": (body.get("usage") or {}) | counted}
    for (index, field), parts in fragments.items():
        block = blocks.setdefault(index, {"type": "text"})
        if field == "partial_json":
            block["input"] = "".join(parts)
        else:
            block[field] = (block.get(field) or "") + "".join(parts)
    return body | {"content": [*(body.get("content") or ()), *blocks.values()]}
