"""The OpenTelemetry conventions for generative AI."""

from typing import Any

import msgspec

from turnprint.formats.model import Json, listed
from turnprint.readers.otlp import items
from turnprint.readers.otlp.items import Bodies, NotWhole

_INFERENCE = ("chat", "generate_content", "text_completion", None)


class _Message(msgspec.Struct):
    role: str
    parts: list[Json]


def is_model_call(attributes: Json) -> bool:
    named = "gen_ai.operation.name" in attributes or "gen_ai.input.messages" in attributes
    return named and attributes.get("gen_ai.operation.name") in _INFERENCE


def has_content(attributes: Json) -> bool:
    return "gen_ai.input.messages" in attributes


def bodies(attributes: Json) -> Bodies:
    """Raises NotWhole."""
    history = [item for message in _messages(attributes["gen_ai.input.messages"]) for item in _items(message)]
    request = items.request_body(
        history,
        instructions=_instructions(attributes.get("gen_ai.system_instructions")),
        tools=items.decoded(attributes.get("gen_ai.tool.definitions")),
        previous_response_id=attributes.get("gen_ai.request.previous_response.id")
        or _unnamed_chain(attributes, history),
    )
    try:
        choices = _messages(attributes.get("gen_ai.output.messages") or [])
        # Of several choices, nothing says which one the agent took.
        return Bodies(request, items.response_body(_items(choices[0])) if len(choices) == 1 else None)
    except NotWhole:
        return Bodies(request, None)


def _messages(value: Any) -> list[_Message]:
    try:
        return msgspec.convert(items.decoded(value), list[_Message])
    except msgspec.ValidationError:
        raise NotWhole from None


def _items(message: _Message) -> list[Json]:
    content, others = [], []
    for part in message.parts:
        kind = part.get("type")
        if kind == "text":
            content += items.text(_field(part, "content"))
        elif kind == "tool_call":
            others.append(items.tool_call(part.get("id"), part.get("name"), part.get("arguments")))
        elif kind == "tool_call_response":
            others.append(items.tool_result(part.get("id"), _field(part, "response", "result")))
        elif kind == "compaction":
            others.append({"type": "compaction"})
        elif message.role != "assistant":
            content += items.media(part)
    said = items.message(message.role, content)
    return said + others if message.role == "assistant" else others + said


def _field(part: Json, *names: str) -> Any:
    """With capture switched off, some instrumentations still send the parts, but empty."""
    for name in names:
        if name in part:
            return part[name]
    raise NotWhole


def _instructions(value: Any) -> str:
    if isinstance(value, str) and not value.startswith("["):
        return value
    parts = listed(items.decoded(value))
    return "\n".join(str(_field(part, "content") if isinstance(part, dict) else part) for part in parts)


def _unnamed_chain(attributes: Json, history: list[Json]) -> str:
    """Instrumentations omit previous_response_id, without which a result whose call the provider holds is an orphan."""
    from_responses = attributes.get("openai.api.type") == "responses"
    from_responses |= str(attributes.get("gen_ai.response.id")).startswith("resp_")
    first = next((item for item in history if item.get("role") not in ("system", "developer")), {})
    return "unknown" if from_responses and first.get("type") == "function_call_output" else ""
