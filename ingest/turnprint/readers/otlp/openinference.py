"""Arize's OpenInference conventions: often the very body that was sent, and always its messages, flattened."""

from collections import defaultdict
from typing import Any, TypeGuard

from turnprint.formats.model import Json
from turnprint.readers.otlp import items
from turnprint.readers.otlp.items import Bodies, NotWhole


def is_model_call(attributes: Json) -> bool:
    kind = attributes.get("openinference.span.kind")
    return kind == "LLM" or (kind is None and any(key.startswith("llm.input_messages.") for key in attributes))


def has_content(attributes: Json) -> bool:
    """Also content that was hidden: the call then shows, and nothing is claimed about it."""
    return attributes.get("input.value") == "__REDACTED__" or "llm.input_messages.0.message.role" in attributes


def sent_bodies(attributes: Json) -> Bodies | None:
    """The bodies as they went over the wire, if the span has them. Raises NotWhole."""
    request = attributes.get("input.value")
    # A value that was cut raises too: the span's neighbours have the real body, which flattened messages never match.
    if not _is_object(request) or not _is_request(items.decoded(request)):
        return None
    body = items.unredacted(request)
    try:
        response = attributes.get("output.value")
        return Bodies(body, items.unredacted(response) if _is_object(response) and items.decoded(response) else None)
    except NotWhole:
        return Bodies(body, None)


def bodies(attributes: Json) -> Bodies:
    """Raises NotWhole."""
    if attributes.get("input.value") == "__REDACTED__":
        raise NotWhole
    settings = attributes.get("llm.invocation_parameters")
    settings = items.decoded(settings) if _is_object(settings) else {}
    request = items.request_body(
        [item for message in _unflattened(attributes, "llm.input_messages.") for item in _items(message)],
        tools=[items.decoded(tool.get("tool.json_schema")) for tool in _unflattened(attributes, "llm.tools.")],
        previous_response_id=settings.get("previous_response_id"),
    )
    try:
        output = [_items(message) for message in _unflattened(attributes, "llm.output_messages.")]
        several_choices = sum(any("role" in item for item in message) for message in output) > 1
        reply = [item for message in output for item in message]
        return Bodies(request, None if several_choices else items.response_body(reply))
    except NotWhole:
        return Bodies(request, None)


def _is_object(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and value.startswith("{")


def _is_request(body: Json) -> bool:
    """Frameworks such as LangChain put their own objects here."""
    if "model" in body and isinstance(body.get("input"), str | list):
        return True
    array = body.get("messages")
    return isinstance(array, list) and bool(array) and all(isinstance(one, dict) and "role" in one for one in array)


def _numbered(attributes: Json, prefix: str) -> dict[int, Json]:
    """The attributes PREFIX0.*, PREFIX1.* and so on, in order."""
    elements: dict[int, Json] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key.removeprefix(prefix).partition(".")
            elements[int(index) if index.isdecimal() else -1][rest] = value
    return dict(sorted(elements.items()))


def _unflattened(attributes: Json, prefix: str) -> list[Json]:
    """Raises NotWhole if a number is missing. Only inside a message do instrumentations skip numbers on purpose."""
    elements = _numbered(attributes, prefix)
    if list(elements) != list(range(len(elements))):
        raise NotWhole
    return list(elements.values())


def _items(message: Json) -> list[Json]:
    role = message.get("message.role")
    if not role:
        raise NotWhole
    content = items.text(message.get("message.content"))
    for part in _numbered(message, "message.contents.").values():
        if part.get("message_content.type") == "text":
            content += items.text(part.get("message_content.text"))
        elif role not in ("assistant", "model"):
            content += items.media(part)
    if role == "tool" or "message.tool_call_id" in message:
        return [items.tool_result(message.get("message.tool_call_id"), "".join(c.get("text", "") for c in content))]
    calls = [
        items.tool_call(*(call.get(f"tool_call.{name}") for name in ("id", "function.name", "function.arguments")))
        for call in _numbered(message, "message.tool_calls.").values()
    ]
    return items.message(role, content) + calls
