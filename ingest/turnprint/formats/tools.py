"""Tool definitions, in any of the formats."""

from turnprint.formats.gemini import camel_case
from turnprint.formats.model import Json, Piece, canonical, listed, spelled, string

_CACHE_MARKERS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")


def read_tools(tools: object) -> list[Piece]:
    if isinstance(tools, dict) and "tools" in tools:  # Bedrock's toolConfig
        tools = tools["tools"]
    pieces = []
    for tool in listed(tools):
        if not isinstance(tool, dict):
            pieces.append(Piece("tool", string(tool), string(tool)))
        elif declared := tool.get("functionDeclarations") or tool.get("function_declarations"):
            pieces += [_definition(camel_case(declaration)) for declaration in listed(declared)]
        elif tool.keys() - _CACHE_MARKERS:
            pieces.append(_definition(tool.get("function") or tool.get("toolSpec") or tool.get("custom") or tool))
    return pieces


def _definition(tool: Json) -> Piece:
    """The provider parses the outer fields, but puts a schema into the prompt with its keys as they came."""
    fields = {key: tool[key] for key in sorted(tool) if tool[key] is not None and key not in _CACHE_MARKERS}
    name = fields.get("name") or fields.get("server_label") or fields.get("type") or next(iter(fields), "")
    return Piece("tool", spelled(fields), string(name), meaning=canonical(fields))
