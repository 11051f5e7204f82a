"""Feeds Kafka's records to a consumer in batches, and acknowledges each only after the consumer has stored it.

Faust's own take() acknowledges a batch whose handler raised, and any exception that leaves an agent skips records.
So this loop never ends: it tries again while the store is away, and on any other failure it ends the process.
"""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn, Protocol

import faust
import zstandard
from aiohttp import web

from turnprint_processors.processor import TICK_SECONDS
from turnprint_processors.runners.faust_app import Share, build_app, leave_group, quiet_logs
from turnprint_processors.store import Store
from turnprint_schemas import codec
from turnprint_schemas.codec import Event
from turnprint_schemas.connection import StoreError
from turnprint_schemas.findings import DeadLetter
from turnprint_schemas.settings.kafka import KafkaSettings

log = logging.getLogger(__name__)

MAX_RECORDS = 4_000  # taken from Faust and not yet stored
MAX_HELD_BYTES = 16 * 2**20  # the same, as they are compressed
MAX_EVENTS = 30_000  # in one call of the consumer
GATHER_SECONDS = 0.2
BUSY_BYTES = 2**20  # gathered in that time; then it waits longer, as the store merges few large parts more cheaply
BUSY_GATHER_SECONDS = 0.3
MAX_RETRY_SECONDS = 2.0
LAG_SECONDS = 2.0
HEARTBEAT_SECONDS = 55.0
STOP_SECONDS = 8.0


class Consumer(Protocol):
    """Called on one thread at a time. After a StoreError, the same call is made again."""

    def process(self, events: list[Event], dead_letters: list[DeadLetter]) -> None: ...

    def tick(self, now: float) -> None:
        """About once a second, unless records are backed up."""

    def reset(self) -> None:
        """After a rebalance: another worker may have had this one's partitions."""


def consume(
    settings: KafkaSettings,
    group: str,
    topics: Sequence[str],
    consumer: Consumer,
    *,
    store: Store | None = None,
    share: Share | None = None,
    health: tuple[str, int] | None = None,
    on_stop: Callable[[], None] = lambda: None,
) -> NoReturn:
    """Runs until SIGTERM or SIGINT, and then exits the process.

    Lag is reported to `store`, `share` follows the partitions, and GET /health answers at the address `health`.
    `on_stop` is called after the last batch.
    """
    quiet_logs()
    asyncio.set_event_loop(event_loop := asyncio.new_event_loop())
    app = build_app(settings, group, event_loop)
    loop = _Loop(app, consumer, store, share or Share())
    app.agent(app.topic(*topics, value_serializer="raw", key_serializer="raw"), name="turnprint.consume")(loop.take)
    app.on_partitions_revoked.connect(loop.on_revoked)
    app.on_partitions_assigned.connect(loop.on_assigned)
    if health:
        event_loop.run_until_complete(loop.serve_health(*health))
    # Faust's own shutdown can hang on a stuck batch or a dead broker, and so can its threads at exit.
    os._exit(event_loop.run_until_complete(loop.run(on_stop)))


class _Loop:
    def __init__(self, app: faust.App, consumer: Consumer, store: Store | None, share: Share) -> None:
        self._app = app
        self._consumer = consumer
        self._store = store
        self._share = share
        self._held: list[faust.EventT[Any]] = []
        self._held_bytes = 0
        self._arrived = asyncio.Event()
        self._room = asyncio.Event()
        self._assigned = self._rebalanced = self._failing = False
        self._reported: tuple[float, dict[Any, int]] = 0.0, {}
        self._stopping = asyncio.Event()

    async def run(self, on_stop: Callable[[], None]) -> int:
        """Returns the exit code."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        writing, fetching = asyncio.create_task(self._write_until_stopped()), asyncio.create_task(self._fetch())
        stopping = asyncio.create_task(self._stopping.wait())
        await asyncio.wait([writing, fetching, stopping], return_when=asyncio.FIRST_COMPLETED)
        if not self._stopping.is_set():
            error = (writing if writing.done() else fetching).exception() or self._app.crash_reason
            log.critical("the worker cannot go on; what it has not stored stays in Kafka", exc_info=error)
            return 1

        async def stop() -> None:
            self._arrived.set()
            await writing
            await self._attempt(on_stop)
            await leave_group(self._app)

        if (await asyncio.wait([asyncio.create_task(stop())], timeout=STOP_SECONDS))[1]:
            log.warning("stopped without waiting for the store or the broker; what is not stored stays in Kafka")
        return 0

    async def _fetch(self) -> None:
        self._app.finalize()
        await self._app.start()
        await self._app.wait_until_stopped()

    async def take(self, stream: faust.StreamT[bytes]) -> None:
        """Unlike noack_take(), this bounds a batch by its bytes, and does not wake while there is nothing to do."""
        stream.enable_acks = False
        async for record in stream.events():
            self._held.append(record)
            self._held_bytes += len(record.message.value or b"")
            self._arrived.set()
            if self._is_full():
                self._room.clear()
                await self._room.wait()

    async def on_revoked(self, *_: Any, **__: Any) -> None:
        self._assigned = False

    async def on_assigned(self, *_: Any, **__: Any) -> None:
        self._share.assign(self._app.consumer)
        self._assigned = self._rebalanced = True

    async def serve_health(self, host: str, port: int) -> None:
        async def answer(request: web.Request) -> web.Response:
            status = "the store is away" if self._failing else "ok" if self._assigned else "joining the group"
            return web.json_response({"status": status}, status=200 if status == "ok" else 503)

        application = web.Application()
        application.router.add_get("/health", answer)
        await (runner := web.AppRunner(application, access_log=None)).setup()
        await web.TCPSite(runner, host, port).start()

    def _is_full(self) -> bool:
        return len(self._held) >= MAX_RECORDS or self._held_bytes >= MAX_HELD_BYTES

    async def _write_until_stopped(self) -> None:
        ticked = time.monotonic()
        while not self._stopping.is_set():
            if await _within(TICK_SECONDS, self._arrived.wait) and not self._is_full():
                await asyncio.sleep(GATHER_SECONDS)
                if self._held_bytes > BUSY_BYTES and not self._is_full():
                    await asyncio.sleep(BUSY_GATHER_SECONDS)
            backed_up = self._is_full()
            await self._write_held()
            if self._assigned and time.monotonic() - ticked >= TICK_SECONDS:
                ticked = time.monotonic()
                if not backed_up:
                    await self._attempt(lambda: self._consumer.tick(time.time()))
                await self._report_lag()

    async def _write_held(self) -> None:
        records, self._held, self._held_bytes = self._held, [], 0
        self._arrived.clear()
        self._room.set()
        if not records:
            return
        work, pause = partial(self._process, [record.message.value or b"" for record in records]), 0.1
        while not await self._attempt(work):
            if await _within(pause := min(2 * pause, MAX_RETRY_SECONDS), self._stopping.wait):
                return  # no later batch follows, so these are delivered again
        for record in records:
            record.ack()

    def _process(self, records: list[bytes]) -> None:
        for events, dead_letters in _batches(records):
            self._consumer.process(events, dead_letters)

    async def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            if self._rebalanced:
                self._rebalanced = False
                await asyncio.to_thread(self._consumer.reset)
            await asyncio.to_thread(work)
        except StoreError as error:
            if not self._failing:
                log.error("%s; trying again, while events wait in Kafka", error)
            self._failing = True
        else:
            if self._failing:
                log.warning("the store answers again")
            self._failing = False
        return not self._failing

    async def _report_lag(self) -> None:
        since = time.monotonic() - self._reported[0]
        if self._store is None or since < LAG_SECONDS:
            return
        lags = self._share.lags()
        if lags != self._reported[1] or since > HEARTBEAT_SECONDS:
            worker = {"consumer_group": self._app.conf.id, "worker": f"{socket.gethostname()}:{os.getpid()}"}
            rows = [{**worker, "topic": tp.topic, "partition": tp.partition, "lag": lag} for tp, lag in lags.items()]
            await self._attempt(partial(self._store.insert, "lag_rows", rows))
            self._reported = time.monotonic(), lags


def _batches(records: list[bytes]) -> Iterator[tuple[list[Event], list[DeadLetter]]]:
    """A record may unpack to a thousand times its size, so only so much is unpacked at once."""
    events: list[Event] = []
    dead_letters: list[DeadLetter] = []
    size = 0
    for record in records:
        unpacked, dead = codec.unpack(record)
        events += unpacked
        dead_letters += dead
        size += _unpacked_size(record)
        if len(events) + len(dead_letters) >= MAX_EVENTS or size >= 2 * codec.MAX_UNPACKED_BYTES:
            yield events, dead_letters
            events, dead_letters, size = [], [], 0
    if events or dead_letters:
        yield events, dead_letters


def _unpacked_size(record: bytes) -> int:
    try:
        size = zstandard.frame_content_size(record)
    except zstandard.ZstdError:
        return len(record)
    return size if size >= 0 else codec.MAX_UNPACKED_BYTES


async def _within(seconds: float, wait: Callable[[], Awaitable[object]]) -> bool:
    try:
        await asyncio.wait_for(wait(), seconds)
    except TimeoutError:
        return False
    return True
