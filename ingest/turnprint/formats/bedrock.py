"""Bedrock's Converse API."""

from collections import defaultdict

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
    unknown_block,
    unknown_fields,
)
from turnprint_schemas.events import Usage

NAME = "bedrock-converse"


def read_message(message: Json) -> Turn:
    return turn(message.get("role"), _read_content(message.get("content")) + unknown_fields(message, ("content",)))


def _read_content(content: object) -> list[Piece]:
    pieces: list[Piece] = []
    for block in listed(content):
        for kind, value in block.items() if isinstance(block, dict) else [("text", block)]:
            if value is not None and kind != "cachePoint":
                pieces += _read_block(kind, value)
    return pieces


def _read_block(kind: str, value: Json) -> list[Piece]:
    match kind:
        case "text" | "json":
            return text(value)
        case "citationsContent":
            return _read_content(value.get("content"))
        case "toolUse" if value.get("type") != "server_tool_use":
            return [tool_call(value.get("name"), value.get("input"), value.get("toolUseId"))]
        case "toolResult" if value.get("type") in (None, "tool_result"):
            failed = unknown_fields({"is_error": value.get("status") == "error"}, ())
            return tool_result(_read_content(value.get("content")), value.get("toolUseId")) + failed
        case "reasoningContent":
            reasoning = value.get("reasoningText") or value
            signature = string(reasoning.get("signature") or value.get("redactedContent"))
            return [Piece("thinking", string(reasoning.get("text")), signature=signature)]
        case "image" | "document" | "video" | "audio":
            return [media(kind, value)]
    return [unknown_block(kind, {kind: value})]


def read_reply(body: Json) -> Reply:
    message = (body.get("output") or {}).get("message") or {}
    reply = Reply([[message]] if message.get("content") else [], finish=string(body.get("stopReason")))
    if usage := body.get("usage"):
        read, written = count(usage.get("cacheReadInputTokens")), count(usage.get("cacheWriteInputTokens"))
        reply.usage = Usage(
            count(usage.get("inputTokens")) + read + written, count(usage.get("outputTokens")), read, written
        )
    return reply


def join_stream(events: list[Json]) -> Json:
    body: Json = {}
    fragments: dict[int, list[Json]] = defaultdict(list)
    for event in events:
        if step := event.get("contentBlockDelta") or event.get("contentBlockStart"):
            fragments[step.get("contentBlockIndex") or 0].append(step.get("delta") or step.get("start") or {})
        else:
            body |= event.get("messageStop") or event.get("metadata") or {}
    content = [_join_block(parts) for parts in fragments.values()]
    return body | {"output": {"message": {"role": "assistant", "content": content}}}


def _join_block(fragments: list[Json]) -> Json:
    block: Json = {"text": "".join(fragment.get("text", "") for fragment in fragments)}
    for kind in ("toolUse", "reasoningContent"):
        parts = [fragment[kind] for fragment in fragments if kind in fragment]
        if fields := {field for part in parts for field in part}:
            block[kind] = {field: "".join(part.get(field, "") for part in parts) for field in fields}
    return block
