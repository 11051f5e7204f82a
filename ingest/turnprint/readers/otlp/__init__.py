"""OTLP/HTTP: model calls in spans and log events, in the OpenTelemetry GenAI and OpenInference conventions."""

from typing import Literal, NamedTuple

from turnprint.calls import CallEncoder
from turnprint.privacy import Privacy
from turnprint.readers.otlp import wire
from turnprint.readers.otlp.model_calls import NoContent, call_events, is_model_call
from turnprint.readers.problems import reason_for
from turnprint_schemas.codec import Event


class OtlpResult(NamedTuple):
    events: list[Event]
    rejected: list[str]  # the reason for each model call that could not be read
    response: bytes  # for the exporter, in the request's content type


def read_otlp(body: bytes, content_type: str, signal: Literal["traces", "logs"], privacy: Privacy) -> OtlpResult:
    """Passes over what is not a model call. Raises ValueError if the body is not OTLP."""
    as_json = "json" in content_type.lower()
    records = [record for record in wire.records(body, signal, as_json) if is_model_call(record)]
    # A framework and the client beneath it may both report one call, and the inner span is nearer to the wire.
    outer = {(record.trace_id, record.parent_id) for record in records if record.parent_id}
    encoder = CallEncoder(privacy)
    events: list[Event] = []
    rejected = []
    warning = ""
    for record in sorted(records, key=lambda record: record.end):
        try:
            if (record.trace_id, record.span_id) not in outer:
                events += call_events(record, encoder, privacy)
        except NoContent as error:
            warning = str(error)
        except (ValueError, RecursionError) as error:
            rejected.append(privacy.mask(reason_for(error)))
    return OtlpResult(events, rejected, wire.response(signal, as_json, len(rejected), [*rejected, warning][0]))
