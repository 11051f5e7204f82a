"""The one model of a message that every wire format is read into, before it is masked and hashed."""

from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

import msgspec

from turnprint_schemas.events import BlockKind, Role, Usage

Json = dict[str, Any]

# Fields that the model never sees: cache markers, and what providers add to a reply for its reader.
_UNSEEN = frozenset(
    {"type", "role", "cache_control", "prompt_cache_breakpoint", "annotations", "citations", "logprobs", "index"}
    | {"caller", "status", "parsed", "parsed_output", "parsed_arguments"}
)
_ROLES: dict[object, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Piece(msgspec.Struct, gc=False):
    kind: BlockKind
    text: str = ""
    name: str = ""
    call_id: str = ""
    signature: str = ""
    meaning: str | None = None  # what counts for sameness, where that is not the text


class Turn(NamedTuple):
    role: Role
    pieces: list[Piece]


class Reply(msgspec.Struct):
    candidates: list[list[Any]] = []  # each as the wire messages that a faithful client would send back
    usage: Usage | None = None
    caches: bool = False  # the provider caches prompts without being asked
    id: str = ""
    model: str = ""
    finish: str = ""


class WireFormat(Protocol):
    """What each format's module provides."""

    NAME: str

    def read_message(self, message: Json) -> Turn: ...
    def read_reply(self, body: Json) -> Reply: ...
    def join_stream(self, events: list[Json]) -> Json: ...


def turn(role: object, pieces: list[Piece]) -> Turn:
    """Tool results have the role "tool", also in the formats that send them as the user's."""
    kinds = {piece.kind for piece in pieces}
    if "tool_result" in kinds and not kinds & {"text", "tool_call"}:
        return Turn("tool", pieces)
    return Turn(_ROLES.get(role, "user"), pieces)


def spelled(value: object) -> str:
    """JSON with its keys in the order in which they were sent."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def canonical(value: object) -> str:
    """JSON that is the same whatever the key order, null fields and spelling of numbers."""
    return value if isinstance(value, str) else msgspec.json.encode(_plain(value), order="sorted").decode()


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def string(value: object) -> str:
    return "" if value is None else canonical(value)


def count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else 0


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def text(value: object) -> list[Piece]:
    return [Piece("text", string(value))] if value else []


def tool_call(name: object, arguments: object, call_id: object, signature: object = None) -> Piece:
    parsed = arguments or {}
    if isinstance(parsed, str):
        try:
            parsed = msgspec.json.decode(parsed) or {}
        except msgspec.DecodeError:
            parsed = arguments  # models write broken JSON, and some tools take plain text
    return Piece(
        "tool_call", spelled(arguments or {}), string(name), string(call_id), string(signature), canonical(parsed)
    )


def tool_result(content: list[Piece], call_id: object, name: object = None) -> list[Piece]:
    words = "\n".join(piece.text for piece in content if piece.kind == "text")
    result = Piece("tool_result", words, string(name), string(call_id))
    return [result, *(piece for piece in content if piece.kind != "text")]


def media(name: str, source: object) -> Piece:
    """An image, sound or file counts by the hash of its source. Its data is not kept."""
    return Piece("media", name=name, meaning=canonical(source))


def unknown_block(name: object, block: Json) -> Piece:
    return Piece("other", canonical(_seen(block, ())), string(name))


def unknown_fields(value: Json, known: Collection[str]) -> list[Piece]:
    rest = _seen(value, known)
    return [Piece("other", canonical(rest), "fields")] if rest else []


def _seen(value: Json, known: Collection[str]) -> Json:
    return {key: item for key, item in value.items() if key not in known and key not in _UNSEEN and _is_set(item)}


def _is_set(value: object) -> bool:
    """Clients write an unset field as null, false or empty."""
    return bool(value) or type(value) in (int, float)
