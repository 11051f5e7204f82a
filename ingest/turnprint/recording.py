"""A model call from its start to its last byte. This runs on the host's threads, so it only keeps references."""

import os
import time
from contextvars import ContextVar

from turnprint import context, emitter
from turnprint.harmless import harmless
from turnprint.layers import take_notes
from turnprint.sites import call_site

MAX_REPLY_BYTES = 64 * 2**20
MAX_SILENCE = 900.0  # seconds after which a stream that nobody closed counts as abandoned

MODEL_PATHS = (
    "/chat/completions",
    "/responses",
    "/responses/compact",
    "/messages",
    ":generateContent",
    ":streamGenerateContent",
    ":rawPredict",
    ":streamRawPredict",
    "/converse",
    "/converse-stream",
    "/invoke",
    "/invoke-with-response-stream",
    "/invocations",
    "/api/chat",
)

# The path that a hook is sending now. One client may be another's transport, and the call is still one call.
sending: ContextVar[str] = ContextVar("turnprint.sending", default="")
_open: dict[str, "Recording"] = {}


def is_new_model_call(method: str, path: str) -> bool:
    """Judges by the address. The body is looked at later, in the background."""
    return method == "POST" and path.rstrip("/").endswith(MODEL_PATHS) and sending.get() != path


class Recording:
    status = 0
    error = ""
    request_encoding = ""
    reply_encoding = ""
    by_hand = False
    reader = 0  # who began to read the reply's stream
    size = 0

    def __init__(self, url: object, request: bytes | str | None) -> None:
        """`request` is None for a body that cannot be read without taking it from the host."""
        self.id = emitter.new_id()
        self.url = url
        self.request = request
        self.scope = context.current()
        self.task_id = self.scope.task_id or context.trace_id()
        self.site = call_site()
        self.notes = take_notes()
        self.chunks: list[bytes] = []
        self.time = time.time()
        self.started = self.last_byte = time.perf_counter()
        _open[self.id] = self

    def answered(self, status: int, encoding: str = "") -> None:
        self.status = status
        self.reply_encoding = encoding
        self.last_byte = time.perf_counter()

    def received(self, chunk: bytes) -> None:
        if self.size < MAX_REPLY_BYTES and self.id in _open:
            if not self.chunks:
                self.reader = context.caller()
            self.chunks.append(chunk)
            self.size += len(chunk)
            self.last_byte = time.perf_counter()

    def completed(self, status: int, reply: bytes) -> None:
        self.status = status
        self.chunks = [reply]
        self.size = len(reply)
        self.last_byte = time.perf_counter()
        self.finish()

    def failed(self, error: BaseException) -> None:
        if self.id in _open:
            self.error = type(error).__name__
            with harmless:
                self.error = f"{self.error}: {error}".removesuffix(": ")
            if not self.status:
                self.last_byte = time.perf_counter()
            self.finish()

    def finish(self) -> None:
        """Only the first call counts. Safe in a finalizer."""
        if _open.pop(self.id, None) is not None:
            with harmless:
                emitter.emit(self, len(self.request or "") + self.size)


def finish_own_streams() -> None:
    """Streams that the caller stopped reading and never closed."""
    caller = context.caller()
    for recording in _open.copy().values():
        if recording.reader == caller:
            recording.finish()


def finish_silent_streams() -> None:
    for recording in _open.copy().values():
        if recording.status and time.perf_counter() - recording.last_byte > MAX_SILENCE:
            recording.finish()


def finish_all() -> None:
    for recording in _open.copy().values():
        if not recording.status:
            recording.error = "recording stopped before an answer came"
        recording.finish()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)
