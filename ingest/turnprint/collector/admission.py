"""Which requests the collector takes: the token, the rate, and the sizes."""

import asyncio
import hmac
import json
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from turnprint_schemas.codec import MAX_BATCH_BYTES, MAX_RECORD_BYTES, Event, pack

MAX_BODY_BYTES = 64 * 2**20  # after Content-Encoding is undone
MAX_WAITING_BYTES = 256 * 2**20  # of all requests that are not yet answered
BODY_SILENCE_SECONDS = 30.0


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message

    def response(self) -> web.Response:
        headers = {"Retry-After": "1"} if self.status in (429, 503) else {}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        body = json.dumps({"error": self.message}) + "\n"
        return web.Response(status=self.status, text=body, content_type="application/json", headers=headers)


class Body:
    def __init__(self, admission: "Admission") -> None:
        self.data = b""
        self.size = 0
        self._admission = admission

    def grow(self, size: int) -> None:
        """Counts memory that this request takes until it is answered."""
        if self._admission.waiting_bytes + size > MAX_WAITING_BYTES:
            raise Refusal(503, f"more than {MAX_WAITING_BYTES} bytes are waiting to be stored: try again")
        self.size += size
        self._admission.waiting_bytes += size


class Admission:
    def __init__(self, token: str, requests_per_second: int) -> None:
        self.waiting_bytes = 0
        self._token = token.encode()
        self._rate = requests_per_second
        self._allowance = float(requests_per_second)
        self._topped_up = time.monotonic()

    @asynccontextmanager
    async def admit(self, request: web.Request) -> AsyncIterator[Body]:
        # The token first, so that a stranger cannot use up the rate.
        self._check_token(request)
        self._check_rate()
        body = Body(self)
        try:
            body.data = await _read(request, body)
            yield body
        finally:
            self.waiting_bytes -= body.size

    def _check_token(self, request: web.Request) -> None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode(errors="replace"), self._token):
            raise Refusal(401, "send 'Authorization: Bearer TOKEN', with the token in the data folder's running.json")

    def _check_rate(self) -> None:
        now = time.monotonic()
        self._allowance = min(self._rate, self._allowance + (now - self._topped_up) * self._rate)
        self._topped_up = now
        if self._allowance < 1:
            raise Refusal(429, f"more than {self._rate} requests a second: send fewer and larger ones")
        self._allowance -= 1


def check_event_sizes(events: Iterable[Event]) -> None:
    """One that Kafka would refuse must not fail the send that it shares with other senders' events."""
    for event in events:
        if len(msgspec.json.encode(event)) > MAX_BATCH_BYTES and len(next(pack([event]))) > MAX_RECORD_BYTES:
            raise Refusal(413, f"one event takes more than {MAX_RECORD_BYTES} bytes when compressed")


async def _read(request: web.Request, body: Body) -> bytes:
    too_large = Refusal(413, f"the body is larger than {MAX_BODY_BYTES} bytes: split it")
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise too_large
    chunks = []
    try:
        while chunk := await asyncio.wait_for(request.content.read(2**20), BODY_SILENCE_SECONDS):
            if body.size + len(chunk) > MAX_BODY_BYTES:
                raise too_large
            body.grow(len(chunk))
            chunks.append(chunk)
    except TimeoutError:
        raise Refusal(408, f"nothing of the body came for {BODY_SILENCE_SECONDS:.0f} s") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError) as error:
        raise Refusal(400, f"the body cannot be read: {error}") from None
    return b"".join(chunks)
