import base64
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import support
from support.provider import LocalServer, QuietHandler
from support.recordings import ANSWERS, QUESTIONS
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint.readers.otlp import read_otlp
from turnprint_processors.offline import OfflineJudge
from turnprint_schemas.codec import pack, unpack
from turnprint_schemas.events import Call, Usage

PRIVACY = Privacy(Masker())
PROTOBUF = "application/x-protobuf"
GENAI = ["genai-chat", "genai-responses", "genai-anthropic", "openllmetry-chat"]
OPENINFERENCE = ["openinference-chat", "openinference-responses", "openinference-anthropic"]
WHOLE = {
    **{name: {"instrumentation": name} for name in GENAI + OPENINFERENCE},
    "log events": {"instrumentation": "genai-chat", "capture": "EVENT_ONLY"},
    "spans and log events": {"instrumentation": "genai-chat", "capture": "SPAN_AND_EVENT"},
    "hidden outputs": {"instrumentation": "openinference-chat", "hide": "hide_outputs"},
    "past 128 attributes": {"instrumentation": "openinference-chat", "calls": 16},
}
DAMAGED = {
    "few attributes": {"instrumentation": "genai-anthropic", "limits": {"max_span_attributes": 4}},
    "cut genai": {"instrumentation": "genai-chat", "limits": {"max_attribute_length": 700}},
    "cut openinference": {"instrumentation": "openinference-chat", "limits": {"max_attribute_length": 700}},
    "hidden inputs": {"instrumentation": "openinference-chat", "hide": "hide_inputs"},
}


@pytest.fixture(scope="module")
def exported():
    """The bodies that the real exporter sent, by scenario and story."""
    bodies = defaultdict(list)
    lacking = {**DAMAGED, "no content": {"instrumentation": "genai-chat", "capture": "NO_CONTENT"}}
    scenarios = WHOLE | {name: {**options, "stories": ["clean"]} for name, options in lacking.items()}

    class Handler(QuietHandler):
        def do_POST(self):
            _, name, story, signal = self.path.split("/")
            bodies[name.replace("_", " "), story].append((signal, self.body()))
            self.respond(200)

    with LocalServer(Handler) as server:
        named = json.dumps({name.replace(" ", "_"): options for name, options in scenarios.items()})
        program = [sys.executable, "-m", "support.instrumented", server.url, named]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        subprocess.run(program, cwd=Path(support.__file__).parents[1], env=environment, check=True)
    return bodies


def judged(bodies, content_type=PROTOBUF):
    """The calls, and the kinds of their incidents."""
    results = [read_otlp(body, content_type, signal, PRIVACY) for signal, body in bodies]
    assert not any(result.rejected for result in results)
    events = [event for result in results for batch in pack(result.events) for event in unpack(batch)[0]]
    judge = OfflineJudge()
    judge.add(events)
    calls = {event.id: event for event in events if isinstance(event, Call)}
    return list(calls.values()), [incident.kind for incident in judge.incidents()]


@pytest.mark.parametrize("name", WHOLE)
def test_real_instrumentations_show_an_edit_and_nothing_else(exported, name):
    calls, kinds = judged(exported[name, "clean"])
    assert kinds == []
    assert len(calls) == WHOLE[name].get("calls", 3)
    assert len({call.task_id for call in calls}) == 1
    assert all(call.history and call.system and call.tools and call.usage == Usage(30, 5) for call in calls)
    assert all(bool(call.replies) != (name == "hidden outputs") for call in calls)
    assert {call.model for call in calls} <= {"gpt-4o", "claude-haiku-4-5"}
    assert judged(exported[name, "edited"])[1] == ["edited"]


@pytest.mark.parametrize("name", DAMAGED)
def test_what_was_cut_dropped_or_redacted_is_no_rewrite(exported, name):
    calls, kinds = judged(exported[name, "clean"])
    assert kinds == []
    assert len(calls) == 3
    assert calls[-1].history == ""


@pytest.mark.parametrize("name", [*OPENINFERENCE, "past 128 attributes"])
def test_flattened_messages_do_where_a_framework_reports_no_body(exported, name):
    def without_bodies(body):
        request = ExportTraceServiceRequest.FromString(body)
        for pair in request.resource_spans[0].scope_spans[0].spans[0].attributes:
            if pair.key in ("input.value", "output.value"):
                pair.value.string_value = '{"messages": [[{"lc": 1, "kwargs": {"role": "human"}}]]}'
        return request.SerializeToString()

    for story, expected in ("clean", []), ("edited", ["edited"]):
        calls, kinds = judged([(signal, without_bodies(body)) for signal, body in exported[name, story]])
        if name in OPENINFERENCE:
            assert kinds == expected
            assert all(call.history and call.replies for call in calls)
        else:
            assert (kinds, bool(calls[0].history), calls[-1].history) == ([], True, "")


def test_json_gives_what_protobuf_gives(exported):
    def as_json(body):
        request = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
        span = request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
        span |= {key: base64.b64decode(value).hex().upper() for key, value in span.items() if key.endswith("Id")}
        return json.dumps(request).encode()

    bodies = exported["genai-chat", "edited"]
    assert judged([(signal, as_json(body)) for signal, body in bodies], "application/json") == judged(bodies)


def test_an_exporter_that_captures_no_content_is_told_how_to(exported):
    signal, body = exported["no content", "clean"][0]
    result = read_otlp(body, PROTOBUF, signal, PRIVACY)
    assert (result.events, result.rejected) == ([], [])
    assert b"CAPTURE_MESSAGE_CONTENT" in result.response


def span(attributes, number=1, **fields):
    pairs = [
        {"key": key, "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)}}
        for key, value in attributes.items()
    ]
    times = {"startTimeUnixNano": f"{1_800_000_000 + number}000000000"}
    times["endTimeUnixNano"] = times["startTimeUnixNano"][:-9] + "500000000"
    return {"traceId": "ab" * 16, "spanId": f"{number:016x}", "attributes": pairs, **times, **fields}


def read_spans(*spans):
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
    return read_otlp(body, "application/json; charset=utf-8", "traces", PRIVACY)


def asking(text):
    return {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": text}]}]}


@pytest.mark.parametrize(
    "attributes",
    [
        asking("[Scrubbed due to 'session']"),
        asking("[REDACTED]"),
        {**asking("Hello"), "gen_ai.input.messages.original_length": "12"},
        {**asking("Hello"), "redaction.masked.count": "1"},
        {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text"}]}]},
        {"llm.input_messages.0.message.role": "user", "llm.input_messages.2.message.role": "user"},
    ],
)
def test_other_signs_of_tampering_leave_the_history_empty(attributes):
    [call] = read_spans(span(attributes)).events
    assert call.history == ""


def test_a_named_conversation_is_the_task_and_secrets_are_masked():
    attributes = {**asking("Pay with 4111 1111 1111 1111"), "gen_ai.conversation.id": "chat-7"}
    message, call = read_spans(span(attributes, status={"code": 2, "message": "timed out"})).events
    assert message.blocks[0].text == "Pay with [masked:card]"
    assert (call.task_id, call.latency, call.status, call.error) == ("chat-7", 0.5, 0, "timed out")


def test_a_result_whose_call_the_provider_holds_is_no_orphan():
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_1", "response": "7 trays"}]}
    judge = OfflineJudge()
    judge.add(read_spans(span({"gen_ai.input.messages": [result], "gen_ai.response.id": "resp_2"})).events)
    assert (judge.calls, judge.incidents()) == (1, [])


@pytest.mark.parametrize(("named", "kinds"), [(False, []), (True, ["cross_task_leak"])])
def test_a_chat_with_a_trace_for_each_request_is_no_leak(named, kinds):
    question, answer, more = (
        {"role": role, "parts": [{"type": "text", "content": text}]}
        for role, text in [("user", QUESTIONS[0]), ("assistant", ANSWERS[0]), ("user", QUESTIONS[1])]
    )
    first = {"gen_ai.input.messages": [question], "gen_ai.output.messages": [answer]}
    second = {"gen_ai.input.messages": [question, answer, more]}
    if named:
        first["session.id"], second["session.id"] = "one user", "another"
    judge = OfflineJudge()
    judge.add(read_spans(span(first, 1), span(second, 2, traceId="cd" * 16)).events)
    assert [incident.kind for incident in judge.incidents()] == kinds


def test_a_frameworks_span_around_the_clients_is_not_a_second_call():
    agent = span({**asking("Hello"), "gen_ai.operation.name": "invoke_agent"}, 3)
    events = read_spans(span(asking("Hello"), 1), span(asking("Hello"), 2, parentSpanId=f"{1:016x}"), agent).events
    assert [event.time for event in events if isinstance(event, Call)] == [1_800_000_002]


def test_one_bad_span_is_rejected_and_the_others_are_kept():
    result = read_spans(span(asking("Hello"), startTimeUnixNano="0"), span(asking("Hello"), 2))
    assert sum(isinstance(event, Call) for event in result.events) == 1
    assert json.loads(result.response)["partialSuccess"]["rejectedSpans"] == "1"


@pytest.mark.parametrize(
    ("body", "kind"), [(b"\xff\xff", PROTOBUF), (b"[1]", "json"), (b'{"resourceSpans": 1}', "json")]
)
def test_a_body_that_is_not_otlp_is_refused(body, kind):
    with pytest.raises(ValueError, match="cannot read the OTLP request"):
        read_otlp(body, kind, "traces", PRIVACY)


def test_a_flood_of_empty_spans_is_refused():
    with pytest.raises(ValueError, match="more than 4,000,000 small values"):
        read_otlp(b"\x0a\x00" * 2**24, PROTOBUF, "traces", PRIVACY)
    request = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{}] * 100_001}]}])
    with pytest.raises(ValueError, match="more than 100,000 spans"):
        read_otlp(request.SerializeToString(), PROTOBUF, "traces", PRIVACY)
