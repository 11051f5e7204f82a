"""httpx and httpx2, which carry the calls of openai, anthropic, google-genai and most frameworks."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from turnprint.emitter import sinks
from turnprint.harmless import harmless
from turnprint.hooks.patching import wrap
from turnprint.recording import Recording, is_new_model_call, sending


def hook(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send
    tee = type("Tee", (_Tee, httpx.SyncByteStream), {})
    async_tee = type("AsyncTee", (_AsyncTee, httpx.AsyncByteStream), {})

    @wrap(httpx.Client, "send")
    def _(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        recording, path = _start(request)
        if recording is None:
            return send(client, request, *args, **options)
        token = sending.set(path)
        try:
            response = send(client, request, *args, **options)
        except BaseException as error:
            _fail(recording, error)
            raise
        finally:
            sending.reset(token)
        _follow(recording, response, tee)
        return response

    @wrap(httpx.AsyncClient, "send")
    async def _(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        recording, path = _start(request)
        if recording is None:
            return await send_async(client, request, *args, **options)
        outer = sending.set(path).old_value
        try:
            response = await send_async(client, request, *args, **options)
        except BaseException as error:
            _fail(recording, error)
            raise
        finally:  # not reset(), which raises when the collector closes a coroutine in another context
            sending.set(outer if isinstance(outer, str) else "")
        _follow(recording, response, async_tee)
        return response


def _start(request: Any) -> tuple[Recording | None, str]:
    if sinks:
        with harmless:
            path = request.url.path
            if is_new_model_call(request.method, path):
                body = getattr(request, "_content", None)
                if body is not None or "json" in request.headers.get("content-type", ""):
                    recording = Recording(request.url, body)
                    if body and not body.startswith(b"{"):
                        recording.request_encoding = request.headers.get("content-encoding", "")
                    return recording, path
    return None, ""


def _fail(recording: Recording, error: BaseException) -> None:
    with harmless:
        if type(error).__name__ == "HTTPStatusError":  # from one of the client's event hooks
            recording.answered(error.response.status_code)  # type: ignore[attr-defined]
    recording.failed(error)


def _follow(recording: Recording, response: Any, tee: type) -> None:
    with harmless:
        if (body := getattr(response, "_content", None)) is not None:
            recording.completed(response.status_code, body)
        else:
            recording.answered(response.status_code, response.headers.get("content-encoding", ""))
            response.stream = tee(response.stream, recording)


class _Wrapped:
    def __init__(self, stream: Any, recording: Recording) -> None:
        self._inner = stream
        self._recording = recording

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __del__(self) -> None:
        self._recording.finish()


class _Tee(_Wrapped):
    def __iter__(self) -> Iterator[bytes]:
        received = self._recording.received
        try:
            for chunk in self._inner:
                received(chunk)
                yield chunk
        except Exception as error:
            self._recording.failed(error)
            raise
        finally:
            self._recording.finish()

    def close(self) -> None:
        self._recording.finish()
        self._inner.close()


class _AsyncTee(_Wrapped):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        received = self._recording.received
        chunks = aiter(self._inner)
        try:
            async with contextlib.aclosing(chunks) if hasattr(chunks, "asend") else contextlib.nullcontext():
                async for chunk in chunks:
                    received(chunk)
                    yield chunk
        except Exception as error:
            self._recording.failed(error)
            raise
        finally:
            self._recording.finish()

    async def aclose(self) -> None:
        self._recording.finish()
        await self._inner.aclose()
