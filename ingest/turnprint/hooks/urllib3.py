"""urllib3 2, which carries the calls of requests and botocore. The hook sees each attempt, retries too."""

import weakref
from typing import Any
from urllib.parse import unquote, urlsplit

from turnprint.emitter import sinks
from turnprint.harmless import harmless
from turnprint.hooks.patching import Unsupported, wrap
from turnprint.recording import Recording, is_new_model_call

_following: dict[int, Recording] = {}  # by the id of the response


def hook(urllib3: Any) -> None:
    if urllib3.__version__.startswith("1."):
        raise Unsupported("calls through requests and botocore are recorded only with urllib3 2 or later")
    pool_class, response_class = urllib3.HTTPConnectionPool, urllib3.HTTPResponse
    make_request, close = pool_class._make_request, response_class.close

    @wrap(pool_class, "_make_request")
    def _(pool: Any, conn: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        recording = _start(pool, method, url, options) if sinks else None
        if recording is None:
            return make_request(pool, conn, method, url, *args, **options)
        try:
            response = make_request(pool, conn, method, url, *args, **options)
        except BaseException as error:
            recording.failed(error)
            raise
        with harmless:
            _follow(recording, response, options)
        return response

    @wrap(response_class, "close")
    def _(response: Any) -> Any:
        _finish(id(response))
        return close(response)

    # Every byte of a body passes through one of the first two. The third reads the end of a chunked one.
    for name in ("_raw_read", "_handle_chunk", "_update_chunk_length"):
        _tee(response_class, name)


def _start(pool: Any, method: str, url: str, options: dict[str, Any]) -> Recording | None:
    with harmless:
        if method == "POST" and is_new_model_call(method, unquote(urlsplit(url).path)):
            headers = {str(name).lower(): value for name, value in (options.get("headers") or {}).items()}
            body = options.get("body")
            if isinstance(body, bytearray):
                body = bytes(body)
            elif hasattr(body, "getvalue"):
                body = body.getvalue()  # type: ignore[union-attr]
            if not isinstance(body, bytes | str):
                if body is None or "json" not in str(headers.get("content-type")):
                    return None
                body = None
            recording = Recording(f"{pool.scheme}://{pool.host}:{pool.port}{url}" if url[0] == "/" else url, body)
            recording.request_encoding = str(headers.get("content-encoding", ""))
            return recording
    return None


def _follow(recording: Recording, response: Any, options: dict[str, Any]) -> None:
    encoding = response.headers.get("content-encoding", "")
    if options.get("preload_content", True):
        recording.reply_encoding = "" if options.get("decode_content", True) else encoding
        recording.completed(response.status, response._body or b"")
    else:
        recording.answered(response.status, encoding)
        _following[id(response)] = recording
        weakref.finalize(response, _finish, id(response)).atexit = False


def _tee(response_class: type, name: str) -> None:
    read = getattr(response_class, name)

    @wrap(response_class, name)
    def _(response: Any, *args: Any, **options: Any) -> Any:
        # Taken out meanwhile, because a read that fails closes the response before it raises.
        recording = _following.pop(id(response), None)
        if recording is None:
            return read(response, *args, **options)
        try:
            chunk = read(response, *args, **options)
        except BaseException as error:
            recording.failed(error)
            raise
        with harmless:
            if chunk:
                recording.received(chunk)
            if response.chunk_left == 0 or response.isclosed():
                recording.finish()
            else:
                _following[id(response)] = recording
        return chunk


def _finish(response_id: int) -> None:
    if recording := _following.pop(response_id, None):
        recording.finish()
