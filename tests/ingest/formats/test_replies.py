"""A streamed reply must equal the same reply sent whole, and each must equal its echo."""

import base64
import json
import struct
import zlib

import pytest

from support.stories import ANTHROPIC, BEDROCK, CHAT, FORMATS, GEMINI, RESPONSES, calls, encoder, says, user
from turnprint.calls import Exchange
from turnprint_schemas.events import Usage


def digest(wire, response, url=None):
    request = wire.request(wire.write(user("Hello")), "Be brief.", []) | {"model": "m"}
    body = response if isinstance(response, bytes) else json.dumps(response).encode()
    url = wire.url if url is None else url
    return encoder().digest(
        Exchange(id="c", task_id="t", time=0, url=url, request=json.dumps(request).encode(), response=body)
    )


def sse(*events):
    return (
        b"".join(b"event: x\r\ndata: %s\r\n\r\n" % json.dumps(event).encode() for event in events) + b"data: [DONE]\n\n"
    )


def aws_frames(*events):
    frames = b""
    for event in events:
        [(name, payload)] = event.items()
        headers = b"\x0b:event-type\x07" + struct.pack(">H", len(name)) + name.encode()
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
        frames += frame + struct.pack(">I", zlib.crc32(frame))
    return frames


def chat_delta(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def anthropic_delta(index, **delta):
    return {"type": "content_block_delta", "index": index, "delta": delta}


def bedrock_delta(index, **delta):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}


REPLY = calls("spokes", "call_number_1", thinking="abcd")
ANTHROPIC_EVENTS = [
    {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 30, "cache_read_input_tokens": 20}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    anthropic_delta(0, type="thinking_delta", thinking="ab"),
    anthropic_delta(0, type="thinking_delta", thinking="cd"),
    anthropic_delta(0, type="signature_delta", signature="c2ln"),
    {
        "type": "content_block_start",
        "index": 1,
        "content_block": {"type": "tool_use", "id": REPLY.call_id, "name": "search"},
    },
    anthropic_delta(1, type="input_json_delta", partial_json='{"query": '),
    anthropic_delta(1, type="input_json_delta", partial_json='"spokes"}'),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"output_tokens": 5, "input_tokens": None},
    },
]
STREAMS = [
    (
        CHAT,
        sse(
            chat_delta(role="assistant", reasoning_content="ab"),
            chat_delta(reasoning_content="cd"),
            chat_delta(
                tool_calls=[{"index": 0, "id": REPLY.call_id, "function": {"name": "search", "arguments": '{"query"'}}]
            ),
            chat_delta("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ': "spokes", "limit": 3}'}}]),
            {"choices": [], "usage": CHAT.response([{}], 50, 20)["usage"]},
        ),
    ),
    (
        RESPONSES,
        sse(
            *({"type": "response.output_item.done", "item": item} for item in RESPONSES.write(REPLY)),
            {"type": "response.completed", "response": RESPONSES.response([], 50, 20)},
        ),
    ),
    (ANTHROPIC, sse(*ANTHROPIC_EVENTS)),
    (
        ANTHROPIC,
        aws_frames(
            *({"chunk": {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}} for e in ANTHROPIC_EVENTS)
        ),
    ),
    (
        GEMINI,
        sse(
            {"candidates": [{"content": GEMINI.write(REPLY)[0]}]}, GEMINI.response([{"parts": [{"text": ""}]}], 50, 20)
        ),
    ),
    (GEMINI, json.dumps([GEMINI.response(GEMINI.write(REPLY), 50, 20)]).encode()),
    (
        BEDROCK,
        aws_frames(
            {"messageStart": {"role": "assistant"}},
            bedrock_delta(0, reasoningContent={"text": "ab"}),
            bedrock_delta(0, reasoningContent={"text": "cd"}),
            bedrock_delta(0, reasoningContent={"signature": "c2ln"}),
            {
                "contentBlockStart": {
                    "contentBlockIndex": 1,
                    "start": {"toolUse": {"toolUseId": REPLY.call_id, "name": "search"}},
                }
            },
            bedrock_delta(1, toolUse={"input": '{"query":'}),
            bedrock_delta(1, toolUse={"input": '"spokes"}'}),
            {"messageStop": {"stopReason": "tool_use"}},
            {"metadata": {"usage": {"inputTokens": 30, "cacheReadInputTokens": 20, "outputTokens": 5}}},
        ),
    ),
]


def reply_blocks(digested):
    replies = [message for message in digested.messages if message.role == "assistant"]
    return [(b.kind, b.digest, b.name, b.call_id, b.signature) for message in replies for b in message.blocks]


@pytest.mark.parametrize(("wire", "stream"), STREAMS, ids=lambda value: getattr(value, "name", ""))
def test_a_stream_gives_the_whole_reply_and_its_usage(wire, stream):
    streamed, whole = digest(wire, stream), digest(wire, wire.response(wire.write(REPLY), 50, 20))
    assert reply_blocks(streamed) == reply_blocks(whole) != []
    assert streamed.call.usage == Usage(input=50, output=5, cache_read=20)
    assert streamed.call.finish != "incomplete"


@pytest.mark.parametrize(("wire", "stream"), STREAMS, ids=lambda value: getattr(value, "name", ""))
def test_a_stream_that_breaks_off_is_incomplete(wire, stream):
    assert {digest(wire, stream[:cut]).call.finish for cut in range(1, len(stream) // 3, 7)} == {"incomplete"}


def test_the_text_of_an_abandoned_stream_is_kept():
    digested = digest(
        CHAT, sse(chat_delta(content="We have "), chat_delta(content="290 mm"), chat_delta(content="."))[:-40]
    )
    assert digested.messages[-1].blocks[0].text == "We have 290 mm"


def test_tool_calls_that_a_server_streams_under_one_index():
    made = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in ("a", "b")]
    digested = digest(CHAT, sse(*(chat_delta("tool_calls", tool_calls=[call]) for call in made)))
    assert [block.name for block in digested.messages[-1].blocks] == ["a", "b"]


@pytest.mark.parametrize("wire", FORMATS, ids=lambda wire: wire.name)
@pytest.mark.parametrize("answered", [True, False])
def test_the_format_is_recognised_behind_any_url(wire, answered):
    response = wire.response(wire.write(says("Hi")), 50, 0) if answered else b""
    assert digest(wire, response, url="https://gateway.example/llm?key=secret").call.format == wire.name


def test_a_providers_error_is_recorded():
    call = digest(ANTHROPIC, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}).call
    assert (call.error, call.replies) == ("Overloaded", [])
