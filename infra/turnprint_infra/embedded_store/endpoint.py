"""The part of ClickHouse's HTTP protocol that clickhouse-connect and curl use. It keeps no sessions."""

import asyncio
import hmac
import io
import json
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import lz4.frame
from aiohttp import BasicAuth, web

from turnprint_infra.embedded_store.statement import Statement

MAX_REQUEST_BYTES = 2**30
MAX_URL_BYTES = 2**20
# A result up to this size is held back until it is whole, so that its failure is an HTTP error.
_BUFFER_BYTES = 4 * 2**20
_NOT_SETTINGS = {
    *("query", "query_id", "user", "password", "quota_key", "role", "default_format", "buffer_size"),
    *("session_id", "session_timeout", "session_check", "wait_end_of_query", "client_protocol_version"),
    *("enable_http_compression", "send_progress_in_http_headers", "http_headers_progress_interval_ms"),
}


class Endpoint:
    def __init__(self, database: Any, token: str) -> None:
        self._database = database
        self._token = token.encode()
        # Apart, so that no number of slow queries holds up an insert.
        self._inserts = ThreadPoolExecutor(8, "insert")
        self._queries = ThreadPoolExecutor(64, "query")

    def application(self) -> web.Application:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES, handler_args={"max_line_size": MAX_URL_BYTES})
        app.add_routes([web.get("/ping", self._ping), web.get("/", self._sql), web.post("/", self._sql)])
        return app

    def drain(self) -> None:
        self._inserts.shutdown()
        self._queries.shutdown(cancel_futures=True)

    async def _ping(self, request: web.Request) -> web.Response:
        return web.Response(text="Ok.\n")

    async def _sql(self, request: web.Request) -> web.StreamResponse:
        if not hmac.compare_digest(_password(request).encode(errors="replace"), self._token):
            return _failure(
                "Code: 516. DB::Exception: Authentication failed: wrong token. (AUTHENTICATION_FAILED)", 403
            )
        try:
            statement = await self._read(request)
        except (RuntimeError, EOFError) as error:
            return _failure(str(error), 400)
        pool = self._inserts if statement.is_insert else self._queries
        pieces = statement.run()
        step = pool.submit(_gather, pieces)
        response = web.StreamResponse()
        try:
            while True:
                data, is_last = await asyncio.shield(asyncio.wrap_future(step))
                if is_last and not response.prepared:
                    summary = json.dumps({"written_rows": str(statement.written_rows)})
                    return web.Response(body=data, headers={"X-ClickHouse-Summary": summary})
                await response.prepare(request)
                await response.write(data)
                if is_last:
                    return response
                step = pool.submit(_gather, pieces)
        except RuntimeError as error:
            if not response.prepared:
                return _failure(str(error), 500)
            await response.write(f"\n{error}\n".encode())
            if request.transport:
                request.transport.close()  # without the last chunk, no client takes the result for whole
            return response
        except (asyncio.CancelledError, ConnectionError):
            _abandon(statement, step, pieces)
            raise

    async def _read(self, request: web.Request) -> Statement:
        fields = dict(request.query)
        body = b""
        if request.content_type == "multipart/form-data":
            for name, value in (await request.post()).items():
                if isinstance(value, web.FileField):
                    raise RuntimeError("Code: 48. DB::Exception: External data is not supported. (NOT_IMPLEMENTED)")
                fields[name] = value if isinstance(value, str) else value.decode(errors="replace")
        else:
            body = await request.read()
            if request.headers.get("Content-Encoding") == "lz4":  # aiohttp knows the other encodings
                body = lz4.frame.open(io.BytesIO(body)).read()
        parameters = {name[6:]: fields.pop(name) for name in list(fields) if name.startswith("param_")}
        settings = {name: value for name, value in fields.items() if name not in _NOT_SETTINGS}
        if request.method != "POST":
            settings.setdefault("readonly", "2")
        text = b"\n".join(part for part in (fields.get("query", "").encode(), body) if part)
        return Statement(self._database, text, settings, parameters, fields.get("default_format", "TabSeparated"))


def _gather(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """A buffer's worth of the result, and whether it is the last."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size > _BUFFER_BYTES:
            return b"".join(held), False
    return b"".join(held), True


def _abandon(statement: Statement, step: "Future[tuple[bytes, bool]]", pieces: Any) -> None:
    with suppress(RuntimeError):  # it has just ended by itself
        statement.abandon()
    step.add_done_callback(lambda _: pieces.close())


def _password(request: web.Request) -> str:
    authorization = request.headers.get("Authorization", "")
    with suppress(ValueError):
        return str(BasicAuth.decode(authorization).password)
    return (
        request.headers.get("X-ClickHouse-Key")
        or request.query.get("password")
        or authorization.removeprefix("Bearer ")
    )


def _failure(message: str, status: int) -> web.Response:
    code = re.search(r"Code: (\d+)", message)
    headers = {"X-ClickHouse-Exception-Code": code[1]} if code else {}
    return web.Response(status=status, text=f"{message}\n", headers=headers)
