"""From a span or a log event to a call."""

import re
from typing import Any

from turnprint.calls import MAX_LABEL, CallEncoder, Digested, Exchange, NotAModelCall
from turnprint.formats.model import count, listed, string
from turnprint.privacy import Privacy
from turnprint.readers.otlp import genai, openinference
from turnprint.readers.otlp.items import Bodies, NotWhole
from turnprint.readers.otlp.wire import Record
from turnprint.readers.rows import name_of
from turnprint.readers.times import LATEST
from turnprint_schemas.codec import Event
from turnprint_schemas.events import Call, Usage
from turnprint_schemas.findings import stable_id

# Attributes with which Sentry, Logfire and the OpenTelemetry Collector say that they changed others.
_TAMPERED = re.compile(r"original_length$|truncated$|^logfire\.scrubbed$|^redaction\.(masked|redacted)\.")
_TOKENS = [  # in the order of Usage's fields
    ("gen_ai.usage.input_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "llm.token_count.completion"),
    ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
]


class NoContent(ValueError):
    """Not an empty call, which would hide the log event that may bring the same call's messages."""


def is_model_call(record: Record) -> bool:
    return genai.is_model_call(record.attributes) or openinference.is_model_call(record.attributes)


def call_events(record: Record, encoder: CallEncoder, privacy: Privacy) -> list[Event]:
    """A call whose messages are not whole has an empty history, about which no detector claims anything."""
    if not 0 < record.start <= record.end < LATEST:
        raise ValueError("a model call needs a start and an end, in nanoseconds since 1970")
    # A span and its log event have the same ids, and are one call.
    call_id = stable_id(record.trace_id, record.span_id or record.end)
    named = _first(record, "turnprint.task_id", "gen_ai.conversation.id", "session.id")
    task_id = name_of(named or record.trace_id or call_id, "task_id")
    try:
        request, response = _bodies(record)
        exchange = Exchange(id=call_id, task_id=task_id, time=record.start, request=request, response=response)
        digested = encoder.digest(exchange)
    except (NotWhole, NotAModelCall):
        digested = Digested(Call(call_id, task_id, record.start, history=""), [])
    digested.call.task_inferred = not named
    _describe(digested.call, record, privacy)
    return encoder.events(digested)


def _bodies(record: Record) -> Bodies:
    attributes = record.attributes
    if any(value and _TAMPERED.search(key) for key, value in attributes.items()):
        raise NotWhole
    if openinference.is_model_call(attributes) and (sent := openinference.sent_bodies(attributes)):
        return sent
    if record.dropped:
        raise NotWhole
    if genai.has_content(attributes):
        return genai.bodies(attributes)
    if openinference.has_content(attributes):
        return openinference.bodies(attributes)
    raise NoContent(
        "model calls without gen_ai.input.messages or llm.input_messages were passed over; "
        "unless log events bring the messages, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
    )


def _describe(call: Call, record: Record, privacy: Privacy) -> None:
    def label(*names: str) -> str:
        return string(next(iter(listed(_first(record, *names))), None))[:MAX_LABEL]

    if call.model in ("", "unknown"):
        call.model = label("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
    call.provider = label("server.address", "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
    call.response_id = call.response_id or label("gen_ai.response.id")
    call.finish = call.finish or label("gen_ai.response.finish_reasons", "llm.finish_reason")
    call.service = label("service.name")
    call.pipeline = label("turnprint.pipeline")
    call.stage = label("turnprint.stage", "gen_ai.agent.name")
    call.latency = round(record.end - record.start, 6) or None
    tokens = [count(_first(record, *names)) for names in _TOKENS]
    if call.usage is None and any(tokens):
        call.usage = Usage(*tokens)
    if record.error:
        call.status, call.error = 0, privacy.text(record.error)[:MAX_LABEL] or "error"


def _first(record: Record, *names: str) -> Any:
    return next((value for name in names if (value := record.attributes.get(name) or record.resource.get(name))), None)
