"""What the host's code reports itself: calls that no hook sees, and the decisions of guards and routers."""

import json
from typing import Any

import msgspec

from turnprint import context, emitter
from turnprint.harmless import harmless
from turnprint.recording import Recording
from turnprint.tasks import task_scope
from turnprint_schemas.events import Decision


def record(
    request: object,
    response: object = None,
    *,
    url: str = "",
    status: int | None = None,
    latency: float | None = None,
    error: BaseException | str = "",
) -> None:
    """Records a call that has ended. Each body is JSON: as bytes, text, a dict or a client's model object.

    A streamed response is the text of its event stream, or a list of its events.
    """
    if not emitter.active():
        return
    with harmless:
        # The caller may go on to change its objects, so they are copied now.
        reply = _event_stream(response) if isinstance(response, list) else _json(response)
        seconds = max(0.0, float(latency or 0.0))
        code = int(status) if status is not None else 0 if error and response is None else 200
        recording = Recording(url, _json(request))
        recording.by_hand = True
        recording.status, recording.chunks, recording.size = code, [reply], len(reply)
        recording.time -= seconds
        recording.started = 0.0 if latency is None else recording.last_byte - seconds
        recording.error = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else str(error or "")
        recording.finish()


def record_decision(decision: Decision) -> None:
    if not emitter.active():
        return
    with harmless:
        scope = context.current()
        task_id = decision.task_id or task_scope(scope, context.current_task_id()).task_id
        event = msgspec.structs.replace(decision, id=emitter.new_id(), task_id=task_id, stage=scope.stage)
        emitter.emit(lambda privacy: event)


def _event_stream(events: list[object]) -> bytes:
    return b"".join(b"data: %b\n\n" % _json(event) for event in events)


def _json(body: object) -> bytes:
    if body is None:
        return b""
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    if isinstance(body, str):
        return body.encode(errors="replace")
    try:
        return msgspec.json.encode(body, enc_hook=_plain)
    except UnicodeEncodeError:  # a lone surrogate, which JSON can hold as an escape
        return json.dumps(msgspec.to_builtins(body, enc_hook=_plain)).encode()


def _plain(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if hasattr(value, "keys"):
        return dict(value)
    return str(value) if value else None  # clients' markers for "not given" are false
