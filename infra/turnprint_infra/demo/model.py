"""A local stand-in for OpenAI's chat endpoint, with its prompt cache and its refusals."""

import itertools
import json
import random
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cachetools import LRUCache

from turnprint_infra.demo import prompts, script
from turnprint_infra.demo.script import Message

_CACHE_STEP, _CACHE_MINIMUM = 128, 1024  # tokens
_ORPHAN = "Invalid parameter: messages with role 'tool' must be a response to a preceding message with 'tool_calls'."


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._prefixes: LRUCache[int, bool] = LRUCache(10_000)
        self._prefixes_lock = threading.Lock()
        self._drafts = itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def complete(self, request: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        messages = request["messages"]
        if _has_orphan(messages):
            return 400, {"error": {"message": _ORPHAN, "type": "invalid_request_error"}}
        message, finish = script.reply(messages), "stop"
        if messages[0]["content"] == prompts.WRITER:
            draft = next(self._drafts)
            if draft % 70 == 5:
                return 503, {"error": {"message": "The engine is currently overloaded.", "type": "server_error"}}
            if draft % 140 == 66:
                message["content"], finish = message["content"][:24], "content_filter"
        time.sleep(random.uniform(0.03, 0.05))
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else finish}
        return 200, {
            "id": f"chatcmpl-{uuid.uuid4().hex[:24]}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [choice],
            "usage": self._usage([request.get("tools", []), *messages], _tokens(message)),
        }

    def _usage(self, prompt: list[Any], written: int) -> dict[str, Any]:
        prefix = total = seen = 0
        with self._prefixes_lock:
            for part in prompt:
                prefix, total = hash((prefix, json.dumps(part))), total + _tokens(part)
                seen = total if self._prefixes.get(prefix) else seen
                self._prefixes[prefix] = True
        return {
            "prompt_tokens": total,
            "completion_tokens": written,
            "total_tokens": total + written,
            "prompt_tokens_details": {"cached_tokens": seen - seen % _CACHE_STEP if seen >= _CACHE_MINIMUM else 0},
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ScriptedModel

    def do_POST(self) -> None:
        status, answer = self.server.complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _tokens(value: Any) -> int:
    return len(json.dumps(value)) // 4


def _has_orphan(messages: list[Message]) -> bool:
    called = {call["id"] for message in messages for call in message.get("tool_calls") or []}
    return any(message["role"] == "tool" and message["tool_call_id"] not in called for message in messages)
