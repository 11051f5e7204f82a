"""Whatever the input: a reason and no crash, and events that the store's side decodes and the detectors judge.

TURNPRINT_FUZZ_ROUNDS makes a longer run.
"""

import gzip
import json
import os
from random import Random

import msgspec
import pytest
import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import provider
from support.mutations import damaged, garbled
from support.recordings import URL, as_lines, edited, events_of
from turnprint.calls import CallEncoder, Exchange
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint.readers import BadLine, read_body, read_file
from turnprint.readers.otlp import read_otlp
from turnprint.readers.times import parse_time
from turnprint_processors.offline import OfflineJudge
from turnprint_processors.report import Report
from turnprint_schemas.codec import pack, unpack

ROUNDS = range(int(os.environ.get("TURNPRINT_FUZZ_ROUNDS", "120")))
PRIVACY = Privacy(Masker())
FUNCTION = {"name": "count", "description": "Counts trays.", "parameters": {"type": "object"}}
CALL = {"name": "count", "arguments": '{"site": 1}'}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
REQUESTS = {
    "openai_chat": {
        "model": "gpt-4o",
        "tools": [{"type": "function", "function": FUNCTION}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]},
            {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [{"id": "c1", "function": CALL}]},
            {"role": "tool", "tool_call_id": "c1", "content": "7"},
        ],
    },
    "openai_responses": {
        "model": "gpt-4o",
        "instructions": "Be brief.",
        "conversation": {"id": "conv_1"},
        "tools": [{"type": "function", **FUNCTION}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "How many?"}]},
            {"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hm."}], "encrypted_content": "AAAA"},
            {"type": "function_call", "call_id": "c1", **CALL},
            {"type": "function_call_output", "call_id": "c1", "output": "7"},
        ],
    },
    "anthropic": {
        "model": "claude-haiku-4-5",
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
        "tools": [{"name": "count", "input_schema": {"type": "object"}}],
        "messages": [
            {"role": "user", "content": "How many?"},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "AAAA"}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "count", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [IMAGE]}]},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [FUNCTION]}],
        "contents": [
            {"role": "user", "parts": [{"text": "How many?"}, {"inlineData": {"mimeType": "a/b", "data": "AAAA"}}]},
            {"role": "model", "parts": [{"functionCall": {"name": "count", "args": {}}, "thoughtSignature": "AA=="}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "count", "response": {"trays": 7}}}]},
        ],
    },
    "bedrock": {
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "count", "inputSchema": {"json": {}}}}]},
        "messages": [
            {"role": "user", "content": [{"text": "How many?"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "count", "input": {}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"json": {"trays": 7}}]}}]},
        ],
    },
}
STAGE = {"task_id": "t", "id": 1, "stage": "s", "pipeline": "p", "start": 5, "end": 9, "timeout": 2, "goal": "Count"}
STAGE |= dict.fromkeys(["queue_length", "artifact_bytes", "attempt", "seq", "max_rounds", "resource_wait"], 1)
STAGE |= dict.fromkeys(["artifact", "error", "effect_key", "resource", "reason", "checkpoint"], "x") | {"valid": True}


def assert_usable(events):
    unpacked = [unpack(batch) for batch in pack(events)]
    assert [letter.reason for _, letters in unpacked for letter in letters] == []
    judge = OfflineJudge()
    judge.add(events)
    list(Report(judge.texts).incidents(judge.incidents() + judge.goal_drifts(None)))


def assert_read(items):
    items = list(items)
    assert all(item.line >= 1 and 0 < len(item.reason) < 500 for item in items if isinstance(item, BadLine))
    assert_usable([event for item in items if not isinstance(item, BadLine) for event in item[1]])


@pytest.mark.parametrize("name", REQUESTS)
def test_requests_and_replies(name):
    whole, events = getattr(provider, name)(provider.Answer("Seven trays.", ("count", {"site": 2})), 1)
    for random in map(Random, ROUNDS):
        pieces = [(kind, damaged(data, random) if random.random() < 0.3 else data) for kind, data in events]
        stream = b"".join(provider.server_sent(kind, json.dumps(data)) for kind, data in pieces).decode()
        row = {"task_id": "t", "request": REQUESTS[name], "response": whole}
        rows = [row, damaged(row, random), {**row, "response": stream}, damaged(row, random), row]
        assert_read(read_body(as_lines(rows).encode()))


def test_a_tool_definition_of_the_wrong_shape_is_kept_whole():
    request = {**REQUESTS["openai_chat"], "tools": [{"function": [5]}]}
    assert events_of([{"task_id": "t", "request": request}])[-1].tools


def test_a_binary_event_stream():
    _, events = provider.bedrock(provider.Answer("Seven trays."), 1)
    request, encoder = json.dumps(REQUESTS["bedrock"]).encode(), CallEncoder(PRIVACY)
    for random in map(Random, ROUNDS):
        frames = b"".join(provider._aws_frame(kind, damaged(data, random)) for kind, data in events)
        for response in frames, garbled(frames, random):
            exchange = Exchange(id="1", task_id="t", time=1, request=request, response=response)
            assert_usable(encoder.events(encoder.digest(exchange)))


def test_stage_rows_and_exported_events():
    exported = json.loads(msgspec.json.encode(events_of([*edited(), STAGE])))
    for random in map(Random, ROUNDS):
        for rows in [STAGE, {**STAGE, "id": 2}], exported:
            assert_read(read_body(as_lines(damaged(rows, random)).encode()))


def captures():
    bodies = [(json.dumps(row["request"]), json.dumps(row["response"])) for row in edited()[1:]]
    entries = [
        {
            "startedDateTime": "2026-03-14T09:00:00Z",
            "time": 5,
            "request": {"url": URL, "postData": {"text": request}},
            "response": {"status": 200, "content": {"text": response}},
        }
        for request, response in bodies
    ]
    interactions = [
        {
            "request": {"uri": URL, "body": request},
            "response": {"body": {"string": response}, "status": {"code": 200}, "headers": {"Date": ["1 May 2026"]}},
        }
        for request, response in bodies
    ]
    return {
        "har": ({"log": {"version": "1.2", "entries": entries}}, lambda value: json.dumps(value, indent=1)),
        "yaml": ({"interactions": interactions}, lambda value: yaml.dump(value, Dumper=yaml.SafeDumper)),
        "json": ({"interactions": interactions}, json.dumps),
        "rows": (edited(), as_lines),
    }


@pytest.mark.parametrize("name", captures())
def test_files(saved, name):
    value, write = captures()[name]
    whole = write(value).encode()
    for random in map(Random, ROUNDS):
        for content in write(damaged(value, random)), garbled(whole, random), garbled(gzip.compress(whole), random):
            assert_read(read_file(saved(content)))


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": any_value(one)} for key, one in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    kind = {str: "stringValue", bool: "boolValue", float: "doubleValue", int: "intValue"}.get(type(value))
    return {kind: value} if kind else {}


def test_otlp():
    from google.protobuf.json_format import ParseDict

    parts = [{"type": "text", "content": "Hi"}, {"type": "tool_call", "id": "c1", **CALL}, {"type": "uri", "uri": "x"}]
    messages = [{"role": role, "parts": parts} for role in ("user", "assistant")]
    genai = {"gen_ai.input.messages": messages, "gen_ai.output.messages": messages[1:], "session.id": "t"}
    genai |= {"gen_ai.system_instructions": parts[:1], "gen_ai.tool.definitions": [FUNCTION]}
    genai |= {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 3, "gen_ai.request.model": "m"}
    fields = ["role", "content", "contents.0.message_content.type", "tool_calls.0.tool_call.id", "tool_call_id"]
    flat = {f"llm.{side}_messages.0.message.{field}": "text" for side in ("input", "output") for field in fields}
    flat |= {"llm.tools.0.tool.json_schema": "{}", "llm.invocation_parameters": "{}"}
    sent = {"openinference.span.kind": "LLM", "input.value": json.dumps(REQUESTS["anthropic"]), "output.value": "{}"}

    def request(attributes):
        span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "startTimeUnixNano": 10**18, "endTimeUnixNano": 10**18}
        span["attributes"] = any_value(attributes)["kvlistValue"]["values"]
        return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}

    for random in map(Random, ROUNDS):
        attributes = random.choice([genai, flat, sent])
        packed = ParseDict(request(attributes), ExportTraceServiceRequest()).SerializeToString()
        for body, kind in [
            (json.dumps(request(damaged(attributes, random))).encode(), "json"),
            (json.dumps(damaged(request(attributes), random)).encode(), "json"),
            (garbled(packed, random), "protobuf"),
        ]:
            try:
                events = read_otlp(body, kind, "traces", PRIVACY).events
            except ValueError as error:
                assert str(error).startswith("cannot read the OTLP request")
            else:
                assert_usable(events)


def test_times():
    for random in map(Random, ROUNDS):
        for spelling in b"2026-03-14T09:26:53.5+01:00", b"Sat, 14 Mar 2026 9:26:53 PM GMT+0100", b"1773480413.5":
            try:
                assert 0 <= (parse_time(garbled(spelling, random).decode(errors="replace"), "time") or 0) < 2**32
            except ValueError as error:
                assert str(error).startswith("`time`")
