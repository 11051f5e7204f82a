"""A request's body, split into its parts without parsing the messages: most of them have been seen before."""

import json
from typing import Any

import msgspec
from msgspec import Raw

MAX_REQUEST_BYTES = 64 * 2**20
_ABSENT = Raw(b"")


class NotAModelCall(ValueError):
    pass


class LimitExceeded(ValueError):
    pass


class Request(msgspec.Struct, gc=False):
    """The fields that matter here, from all five formats."""

    messages: list[Raw] | None = None
    input: list[Raw] | str | None = None
    contents: list[Raw] | dict[str, Any] | str | None = None
    system: Raw = _ABSENT
    instructions: Raw = _ABSENT
    systemInstruction: Raw = _ABSENT
    system_instruction: Raw = _ABSENT
    tools: Raw = _ABSENT
    functions: Raw = _ABSENT
    toolConfig: Raw = _ABSENT
    model: Any = None
    modelId: Any = None
    previous_response_id: Any = None
    conversation: Any = None
    cachedContent: Any = None
    cached_content: Any = None
    anthropic_version: Any = None
    inferenceConfig: Any = None
    cache_control: Raw = _ABSENT
    prompt_cache_retention: Any = None
    prompt_cache_key: Any = None
    thinking: Any = None
    reasoning: Any = None
    reasoning_effort: Any = None
    tool_choice: Any = None
    response_format: Any = None
    additionalModelRequestFields: Any = None

    @property
    def array(self) -> list[Raw] | dict[str, Any] | str | None:
        """The history: an array, or its only element where the format lets that stand alone."""
        return self.messages if self.messages is not None else self.contents or self.input

    @property
    def continues(self) -> str:
        conversation = self.conversation.get("id") if isinstance(self.conversation, dict) else self.conversation
        held = {
            "response": self.previous_response_id,
            "conversation": conversation,
            "cache": self.cachedContent or self.cached_content,
        }
        return next((f"{kind}:{name}" for kind, name in held.items() if name), "")


CACHE_SETTINGS = (
    "thinking",
    "reasoning",
    "reasoning_effort",
    "tool_choice",
    "response_format",
    "prompt_cache_key",
    "additionalModelRequestFields",
)
_decode = msgspec.json.Decoder(Request).decode


def read_request(body: bytes) -> Request:
    if len(body) > MAX_REQUEST_BYTES:
        raise LimitExceeded(f"the request has {len(body):,} bytes; the limit is {MAX_REQUEST_BYTES:,}")
    try:
        try:
            return _decode(body)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return _decode(mended(body))
    except ValueError as error:
        raise NotAModelCall(f"the request is not a model call: {error}") from None


def mended(body: bytes) -> bytes:
    """Strict JSON from what providers also accept: half of a surrogate pair, left by cutting a text, or NaN."""
    return json.dumps(json.loads(body, parse_constant=str), ensure_ascii=False).encode(errors="replace")
