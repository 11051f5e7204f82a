"""Gemini's generateContent."""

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
    turn,
    unknown_block,
    unknown_fields,
)
from turnprint_schemas.events import Usage

NAME = "gemini"


def camel_case(value: Json) -> Json:
    """The API takes each field in camelCase or snake_case."""
    return {key[:1] + key.title().replace("_", "")[1:] if "_" in key else key: item for key, item in value.items()}


def read_message(message: Json) -> Turn:
    parts = [camel_case(part) if isinstance(part, dict) else {"text": part} for part in listed(message.get("parts"))]
    pieces = [piece for part in parts for piece in _read_part(part)]
    return turn(message.get("role"), pieces + unknown_fields(message, ("parts",)))


def _read_part(part: Json) -> list[Piece]:
    # Clients send the signature back as base64url.
    signature = string(part.pop("thoughtSignature", None)).replace("-", "+").replace("_", "/").rstrip("=")
    if call := part.get("functionCall"):
        # The API parses arguments, so their key order reaches neither the model nor the cache.
        return [tool_call(call.get("name"), canonical(call.get("args") or {}), call.get("id"), signature)]
    if result := part.get("functionResponse"):
        piece = Piece(
            "tool_result", string(result.get("response")), string(result.get("name")), string(result.get("id"))
        )
        return [piece, *(media("file", attached) for attached in listed(result.get("parts")))]
    if source := part.get("inlineData") or part.get("fileData"):
        source = camel_case(source)
        return [media(string(source.get("mimeType")), source)]
    if part.get("text"):
        return [Piece("thinking" if part.get("thought") else "text", string(part["text"]), signature=signature)]
    for name, value in part.items():
        if isinstance(value, dict):
            return [unknown_block(name, camel_case(value))]
    return [Piece("thinking", signature=signature)] if signature else unknown_fields(part, ("thought",))


def read_reply(body: Json) -> Reply:
    body = camel_case(body)
    candidates = [camel_case(candidate) for candidate in listed(body.get("candidates"))]
    reply = Reply(
        [[c["content"] | {"role": "model"}] for c in candidates if (c.get("content") or {}).get("parts")],
        caches=True,
        id=string(body.get("responseId")),
        model=string(body.get("modelVersion")),
        finish=string(candidates[0].get("finishReason")) if candidates else "",
    )
    if usage := camel_case(body.get("usageMetadata") or {}):
        output = count(usage.get("candidatesTokenCount")) + count(usage.get("thoughtsTokenCount"))
        reply.usage = Usage(count(usage.get("promptTokenCount")), output, count(usage.get("cachedContentTokenCount")))
    return reply


def join_stream(events: list[Json]) -> Json:
    body: Json = {}
    candidates: dict[int, Json] = {}
    for event in events:
        body |= event
        for chunk in listed(event.get("candidates")):
            candidate = candidates.setdefault(chunk.get("index") or 0, {"content": {"parts": []}})
            candidate["content"]["parts"] += listed((chunk.get("content") or {}).get("parts"))
            candidate["finishReason"] = chunk.get("finishReason") or candidate.get("finishReason")
    return body | {"candidates": list(candidates.values())}
