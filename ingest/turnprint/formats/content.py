"""Content blocks with a "type", as OpenAI and Anthropic write them. Gateways mix the two dialects."""

from turnprint.formats.model import (
    Json,
    Piece,
    listed,
    media,
    string,
    text,
    tool_call,
    tool_result,
    unknown_block,
    unknown_fields,
)

_TEXTS = {"text", "input_text", "output_text", "reasoning_text", "summary_text"}
_MEDIA = ("image", "audio", "video", "file", "document")
_CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")


def read_content(content: object) -> list[Piece]:
    pieces: list[Piece] = []
    for block in listed(content):
        pieces += _read_block(block) if isinstance(block, dict) else text(block)
    return pieces


def words(content: object) -> str:
    return "".join(piece.text for piece in read_content(content))


def _read_block(block: Json) -> list[Piece]:
    kind = string(block.get("type"))
    if kind in _TEXTS or (not kind and "text" in block):
        return text(block.get("text")) + unknown_fields(block, ("text",))
    match kind:
        case "refusal":
            return text(block.get("refusal"))
        case "tool_use":
            call = tool_call(block.get("name"), block.get("input"), block.get("id"))
            return [call, *unknown_fields(block, ("name", "input", "id"))]
        case "tool_result":
            result = tool_result(read_content(block.get("content")), block.get("tool_use_id"))
            return result + unknown_fields(block, ("content", "tool_use_id"))
        case "thinking" | "redacted_thinking":
            signature = string(block.get("signature") or block.get("data"))
            return [Piece("thinking", words(block.get("thinking")), signature=signature)]
        case "compaction":
            return [Piece("compaction", words(block.get("content")), signature=string(block.get("encrypted_content")))]
    for name in _MEDIA:
        if name in kind.split("_"):
            return [media(name, {key: value for key, value in block.items() if key not in _CACHE_MARKERS})]
    return [unknown_block(kind, block)]
