"""A model provider on loopback that speaks the five wire formats, streamed or not, as the request asks."""

import gzip
import json
import re
import struct
import threading
import zlib
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@dataclass
class Answer:
    text: str = ""
    tool: tuple[str, dict] | None = None  # a tool's name and arguments, in OpenAI's chat format only
    status: int = 200
    gzip: bool = False
    break_after: int | None = None  # the connection drops after this many pieces of a stream
    hold_after: int | None = None  # the stream waits there for Provider.go_on


class LocalServer:
    """Serves a handler class on a free port, inside a `with` block."""

    def __init__(self, handler, port=0):
        self._server = ThreadingHTTPServer(("127.0.0.1", port), handler)
        self._server.owner = self
        self._server.handle_error = lambda *error: None  # clients hang up on purpose
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("content-length", 0)))

    def respond(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)


class Provider(LocalServer):
    """Gives the answers in `script` first, then "Reply number N." `requests` and `responses` hold the bodies."""

    def __init__(self):
        super().__init__(_Handler)
        self.script = deque()
        self.requests = []
        self.responses = []
        self.go_on = threading.Event()

    def __exit__(self, *error):
        self.go_on.set()
        super().__exit__(*error)


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


class _Handler(QuietHandler):
    def do_POST(self):
        provider, raw = self.server.owner, self.body()
        provider.requests.append(raw)
        number = len(provider.requests)
        answer = provider.script.popleft() if provider.script else Answer()
        answer.text = answer.text or f"Reply number {number}."
        path = self.path.partition("?")[0]
        wire = next((wire for ending, wire in _FORMATS.items() if path.endswith(ending)), None)
        if wire is None or answer.status != 200:
            error = json.dumps({"error": {"type": "error", "message": answer.text}, "message": answer.text}).encode()
            return self.respond(answer.status, error, content_type="application/json", retry_after_ms=1)
        whole, events = wire(answer, number)
        if "stream" in path.lower() or re.search(rb'"stream": ?true', raw):
            return self._stream(answer, events, wire is bedrock)
        body = json.dumps(whole).encode()
        provider.responses.append(body)
        encoding = {"content_encoding": "gzip"} if answer.gzip else {}
        return self.respond(
            200, gzip.compress(body) if answer.gzip else body, content_type="application/json", **encoding
        )

    def _stream(self, answer, events, binary):
        pieces = [_aws_frame(*event) if binary else server_sent(*event) for event in events]
        self.server.owner.responses.append(b"".join(pieces))
        self.send_response(200)
        self.send_header("content-type", "application/vnd.amazon.eventstream" if binary else "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        if answer.gzip:
            self.send_header("content-encoding", "gzip")
            packer = zlib.compressobj(wbits=31)
            pieces = [packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces] + [packer.flush()]
        self.end_headers()
        for index, piece in enumerate([*pieces, b""]):
            if index == answer.hold_after:
                self.server.owner.go_on.wait(60)
            if index == answer.break_after:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))


def server_sent(name, data):
    text = data if isinstance(data, str) else json.dumps(data)
    return (f"event: {name}\n" if name else "").encode() + f"data: {text}\n\n".encode()


def _aws_frame(name, data):
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps(data).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def _words(answer):
    return re.findall(r"\s*\S+", answer.text)


def openai_chat(answer, number):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": "gpt-4o"}
    usage = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}
    message, finish = {"role": "assistant", "content": answer.text}, "stop"
    deltas = [{"role": "assistant", "content": word} for word in _words(answer)]
    if answer.tool:
        function = {"name": answer.tool[0], "arguments": json.dumps(answer.tool[1])}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        deltas = [{"role": "assistant", "tool_calls": [{"index": 0, **call}]}]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [("", {**chunk, "choices": [{"index": 0, "delta": delta}]}) for delta in deltas]
    events += [("", {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage})]
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [*events, ("", "[DONE]")]


def openai_responses(answer, number):
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [part]}
    usage = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "gpt-4o", "status": "completed"}
    whole |= {"output": [item], "usage": usage, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events = [
        ("created", {"response": {**whole, "status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": {**item, "status": "in_progress", "content": []}}),
        ("content_part.added", {**place, "part": {**part, "text": ""}}),
        *[("output_text.delta", {**place, "delta": word, "logprobs": []}) for word in _words(answer)],
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": whole}),
    ]
    return whole, [
        (f"response.{name}", {"type": f"response.{name}", "sequence_number": index, **data})
        for index, (name, data) in enumerate(events)
    ]


def anthropic(answer, number):
    whole = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    whole |= {"content": [{"type": "text", "text": answer.text}], "stop_reason": "end_turn"}
    whole |= {"usage": {"input_tokens": 11, "output_tokens": 3}}
    events = [
        ("message_start", {"message": {**whole, "content": [], "stop_reason": None}}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *[("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": w}}) for w in _words(answer)],
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}}),
        ("message_stop", {}),
    ]
    return whole, [(name, {"type": name, **data}) for name, data in events]


def gemini(answer, number):
    def response(text, **end):
        candidate = {"index": 0, "content": {"role": "model", "parts": [{"text": text}]}, **end}
        usage = {"promptTokenCount": 11, "candidatesTokenCount": 3, "totalTokenCount": 14}
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": f"response-{number}"}

    *words, last = _words(answer)
    events = [*map(response, words), response(last, finishReason="STOP")]
    return response(answer.text, finishReason="STOP"), [("", event) for event in events]


def bedrock(answer, number):
    totals = {"usage": {"inputTokens": 11, "outputTokens": 3, "totalTokens": 14}, "metrics": {"latencyMs": 1}}
    message = {"role": "assistant", "content": [{"text": answer.text}]}
    return {"output": {"message": message}, "stopReason": "end_turn", **totals}, [
        ("messageStart", {"role": "assistant"}),
        *[("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}) for word in _words(answer)],
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", totals),
    ]


_FORMATS = {
    "/chat/completions": openai_chat,
    "/responses": openai_responses,
    "/messages": anthropic,
    "enerateContent": gemini,
    "/converse": bedrock,
    "/converse-stream": bedrock,
}
