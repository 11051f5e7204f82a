"""aiohttp, which carries the async calls of google-genai and aiobotocore."""

import weakref
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote, urlsplit

from turnprint.emitter import sinks
from turnprint.harmless import harmless
from turnprint.hooks.patching import wrap
from turnprint.recording import Recording, is_new_model_call

_following: dict[int, Recording] = {}  # by the id of the response's stream
# The body exists as bytes only once the session has built its request, so that is where a recording starts.
_attempts: ContextVar[list[Recording] | None] = ContextVar("turnprint.attempts", default=None)


def hook(aiohttp: Any) -> None:
    request, build = aiohttp.ClientSession._request, aiohttp.ClientRequest.__init__
    read = aiohttp.StreamReader._read_nowait_chunk

    @wrap(aiohttp.ClientSession, "_request")
    async def _(session: Any, method: str, str_or_url: Any, *args: Any, **options: Any) -> Any:
        if not (sinks and _is_wanted(method, str_or_url)):
            return await request(session, method, str_or_url, *args, **options)
        attempts: list[Recording] = []
        outer = _attempts.get()
        _attempts.set(attempts)
        try:
            response = await request(session, method, str_or_url, *args, **options)
        except BaseException as error:
            for recording in attempts:
                if isinstance(error, aiohttp.ClientResponseError):
                    recording.answered(error.status)
                recording.failed(error)
            raise
        finally:
            _attempts.set(outer)
        with harmless:
            for recording in attempts:
                decoded = options.get("auto_decompress", session.auto_decompress) is not False
                recording.answered(response.status, "" if decoded else response.headers.get("content-encoding", ""))
                _follow(recording, response)
        return response

    @wrap(aiohttp.ClientRequest, "__init__")
    def _(outgoing: Any, *args: Any, **options: Any) -> None:
        build(outgoing, *args, **options)
        if _attempts.get() == []:  # a redirect is still the same call
            with harmless:
                _start(outgoing)

    @wrap(aiohttp.StreamReader, "_read_nowait_chunk")
    def _(stream: Any, *args: Any) -> Any:
        chunk = read(stream, *args)
        if recording := _following.get(id(stream)):
            recording.received(chunk)
            if stream.at_eof():
                _finish(id(stream))
        return chunk

    for name in ("close", "release"):
        _finish_on(aiohttp.ClientResponse, name)


def _is_wanted(method: str, url: object) -> bool:
    with harmless:
        return is_new_model_call(method.upper(), unquote(urlsplit(str(url)).path))
    return False


def _start(outgoing: Any) -> None:
    body = getattr(outgoing.body, "_value", None)
    body = body.getvalue() if hasattr(body, "getvalue") else body  # type: ignore[union-attr]
    body = bytes(body) if isinstance(body, bytes | bytearray | memoryview) else None
    attempts = _attempts.get()
    if attempts is not None and (body is not None or "json" in outgoing.headers.get("content-type", "")):
        attempts.append(Recording(outgoing.url, body))
        if not outgoing.compress:  # or aiohttp has yet to compress it
            attempts[0].request_encoding = outgoing.headers.get("content-encoding", "")


def _follow(recording: Recording, response: Any) -> None:
    stream = response.content
    if response._body is not None or stream.at_eof():  # a middleware has read it, or there is none
        recording.completed(response.status, response._body or b"")
    else:
        _following[id(stream)] = recording
        weakref.finalize(response, _finish_if, id(stream), recording.id).atexit = False


def _finish_on(response_class: type, name: str) -> None:
    let_go = getattr(response_class, name)

    @wrap(response_class, name)
    def _(response: Any) -> Any:
        if _following:
            with harmless:
                _finish(id(response.content), response.content.exception())
        return let_go(response)


def _finish_if(stream_id: int, recording_id: str) -> None:
    if (recording := _following.get(stream_id)) and recording.id == recording_id:
        _finish(stream_id)


def _finish(stream_id: int, error: BaseException | None = None) -> None:
    if recording := _following.pop(stream_id, None):
        if error is not None:
            recording.failed(error)
        recording.finish()
