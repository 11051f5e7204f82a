"""The collector's routes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import zstandard
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from turnprint.collector.admission import Admission, Body, Refusal, check_event_sizes
from turnprint.collector.metrics import Metrics
from turnprint.collector.sinks import Sink
from turnprint.privacy import Privacy
from turnprint.readers import BadLine, read_body
from turnprint.readers.otlp import read_otlp
from turnprint_schemas import codec
from turnprint_schemas.codec import Event
from turnprint_schemas.findings import DeadLetter
from turnprint_schemas.settings.server import CollectorSettings

HOLD_SECONDS = 20.0
MAX_ROWS = 50_000  # so that a body of tiny rows can be stored within HOLD_SECONDS
MAX_LISTED_PROBLEMS = 100

log = logging.getLogger(__name__)
Route = Callable[[web.Request, Body], Awaitable[web.Response]]


class Collector:
    def __init__(self, settings: CollectorSettings, sink: Sink, privacy: Privacy) -> None:
        self.starting = False  # set by whoever knows of other parts that are not ready yet
        self._sink = sink
        self._privacy = privacy
        self._admission = Admission(settings.token, settings.max_requests_per_second)
        self._parser = ThreadPoolExecutor(1, "parser")  # a large body must not hold up other senders' batches
        self._last_failure = ""
        self.metrics = Metrics(lambda: sink.healthy, lambda: self._admission.waiting_bytes)

    def application(self) -> web.Application:
        app = web.Application()
        app.add_routes([web.get("/health", self._health), web.get("/metrics", self._metrics)])
        routes = {"events": self._events, "recordings": self._recordings, "traces": self._otlp, "logs": self._otlp}
        app.add_routes(web.post(f"/v1/{name}", self._admitted(name, route)) for name, route in routes.items())
        return app

    def _admitted(self, name: str, route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            try:
                async with self._admission.admit(request) as body:
                    response = await route(request, body)
            except Refusal as refusal:
                response = refusal.response()
            self.metrics.requests.labels(name, response.status).inc()
            return response

        return handle

    async def _health(self, request: web.Request) -> web.Response:
        status = "starting" if self.starting else "ok" if self._sink.healthy else "the next hop takes no events"
        return web.json_response({"status": status}, status=200 if status == "ok" else 503)

    async def _metrics(self, request: web.Request) -> web.Response:
        text = await asyncio.to_thread(generate_latest, self.metrics.registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _events(self, request: web.Request, body: Body) -> web.Response:
        try:
            size = zstandard.frame_content_size(body.data)
        except zstandard.ZstdError:
            raise Refusal(400, "the body is not a zstd frame. Plain rows go to /v1/recordings") from None
        if size > codec.MAX_UNPACKED_BYTES:
            raise Refusal(413, f"the batch unpacks to more than {codec.MAX_UNPACKED_BYTES} bytes: split it")
        body.grow(size if size >= 0 else codec.MAX_UNPACKED_BYTES)
        events, dead_letters = codec.unpack(body.data)
        if size < 0 and dead_letters and dead_letters[0].payload is body.data:  # the frame, not one of its lines
            raise Refusal(400, f"the batch is broken, or unpacks to more than {codec.MAX_UNPACKED_BYTES} bytes")
        if not 0 <= size <= codec.MAX_BATCH_BYTES:
            check_event_sizes(events)
        await self._hold(events, dead_letters)
        self.metrics.rejected.inc(len(dead_letters))
        return web.json_response({"events": len(events), "dead_letters": len(dead_letters)})

    async def _recordings(self, request: web.Request, body: Body) -> web.Response:
        events: list[Event] = []
        listed: list[dict[str, object]] = []

        def parse() -> tuple[int, int]:
            good = bad = 0
            for item in read_body(body.data, self._privacy):
                if isinstance(item, BadLine):
                    bad += 1
                    if bad <= MAX_LISTED_PROBLEMS:
                        listed.append({"line": item.line, "reason": item.reason})
                else:
                    good += 1
                    events.extend(item[1])
                if good + bad > MAX_ROWS:
                    raise Refusal(413, f"the body has more than {MAX_ROWS} rows: split it")
            check_event_sizes(events)
            return good, bad

        good, bad = await asyncio.get_running_loop().run_in_executor(self._parser, parse)
        await self._hold(events)
        self.metrics.rejected.inc(bad)
        return web.json_response({"rows": good, "bad_rows": bad, "problems": listed}, status=422 if bad else 200)

    async def _otlp(self, request: web.Request, body: Body) -> web.Response:
        signal: Literal["traces", "logs"] = "logs" if request.path.endswith("logs") else "traces"
        try:
            result = await asyncio.get_running_loop().run_in_executor(
                self._parser, read_otlp, body.data, request.content_type, signal, self._privacy
            )
        except ValueError as error:
            raise Refusal(400, str(error)) from None
        await self._hold(result.events)
        self.metrics.rejected.inc(len(result.rejected))
        return web.Response(body=result.response, content_type=request.content_type)

    async def _hold(self, events: list[Event], dead_letters: Sequence[DeadLetter] = ()) -> None:
        if not events and not dead_letters:
            return
        try:
            with self.metrics.hold_seconds.time():
                await asyncio.wait_for(self._sink.submit(events, dead_letters), HOLD_SECONDS)
        except Exception as error:
            if repr(error) != self._last_failure:
                self._last_failure = repr(error)
                log.error("events cannot be passed on: %r", error)
            # The cause stays in the log: it can name the store's address, or quote another sender's events.
            raise Refusal(503, "the events could not be stored: try again, and see the collector's log") from None
        self._last_failure = ""
        self.metrics.count(events)
