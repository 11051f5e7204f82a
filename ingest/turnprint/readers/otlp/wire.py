"""OTLP's requests and responses, in protobuf and JSON."""

import base64
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from turnprint.readers import json_text
from turnprint.readers.problems import MAX_VALUES, reason_for

MAX_RECORDS = 100_000

_NOT_CONTROLS = bytes(range(32, 256))
_ANY = msgspec.json.Decoder()


class Record(NamedTuple):
    """A span or a log event."""

    attributes: dict[str, Any]
    resource: dict[str, Any]
    trace_id: str
    span_id: str
    start: float
    end: float
    dropped: int  # attributes that did not fit
    parent_id: str = ""
    error: str = ""


def records(body: bytes, signal: str, as_json: bool) -> Iterator[Record]:
    request = ExportTraceServiceRequest() if signal == "traces" else ExportLogsServiceRequest()
    try:
        if as_json:
            fields = json_text.decode(body.decode("utf-8-sig"), _ANY)
            json_format.ParseDict(msgspec.convert(fields, dict), request, ignore_unknown_fields=True)
        # A small message has a control byte for its length, and takes a hundred times its size once parsed.
        elif len(body) > MAX_VALUES and len(body.translate(None, _NOT_CONTROLS)) > MAX_VALUES:
            raise ValueError(f"it has more than {MAX_VALUES:,} small values: export smaller batches")
        else:
            request.ParseFromString(body)
    except (DecodeError, json_format.ParseError, TypeError, SystemError) as error:
        raise ValueError(f"cannot read the OTLP request: {str(error)[:200]}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot read the OTLP request: {reason_for(error)}") from None
    found = _spans(request, as_json) if isinstance(request, ExportTraceServiceRequest) else _logs(request, as_json)
    yield from islice(found, MAX_RECORDS)
    if next(found, None):
        raise ValueError(f"more than {MAX_RECORDS:,} spans or log records: export smaller batches")


def response(signal: str, as_json: bool, rejected: int, message: str) -> bytes:
    """A message with nothing rejected is a warning."""
    reply = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if message:
        reply.partial_success.error_message = message
        setattr(reply.partial_success, "rejected_spans" if signal == "traces" else "rejected_log_records", rejected)
    return json_format.MessageToJson(reply).encode() if as_json else bytes(reply.SerializeToString())


def _spans(request: ExportTraceServiceRequest, as_json: bool) -> Iterator[Record]:
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Record(
                _attributes(span.attributes),
                resource,
                _hex(span.trace_id, as_json),
                _hex(span.span_id, as_json),
                span.start_time_unix_nano / 1e9,
                span.end_time_unix_nano / 1e9,
                span.dropped_attributes_count,
                _hex(span.parent_span_id, as_json),
                (span.status.message or "error") if span.status.code == Status.STATUS_CODE_ERROR else "",
            )


def _logs(request: ExportLogsServiceRequest, as_json: bool) -> Iterator[Record]:
    for group in request.resource_logs:
        resource = _attributes(group.resource.attributes)
        for log in (log for scope in group.scope_logs for log in scope.log_records):
            time = (log.time_unix_nano or log.observed_time_unix_nano) / 1e9
            attributes = _attributes(log.attributes)
            ids = _hex(log.trace_id, as_json), _hex(log.span_id, as_json)
            error = str(attributes.get("error.type") or "")
            yield Record(attributes, resource, *ids, time, time, log.dropped_attributes_count, error=error)


def _hex(identifier: bytes, as_json: bool) -> str:
    """OTLP's JSON writes ids in hex, which protobuf's parser has just read as base64."""
    text = (
        base64.b64encode(identifier).decode().lower() if as_json and len(identifier) in (12, 24) else identifier.hex()
    )
    return text if text.strip("0") else ""


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case kind:
            return getattr(value, kind)
