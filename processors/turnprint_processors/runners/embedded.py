"""Runs the Processor inside the collector. Requests that arrive during a write share the next one."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from turnprint_processors.processor import TICK_SECONDS, Processor
from turnprint_processors.runners.garbage import collect_rarely
from turnprint_processors.store import Store
from turnprint_schemas.codec import Event
from turnprint_schemas.connection import StoreError
from turnprint_schemas.findings import DeadLetter
from turnprint_schemas.settings.store import StoreSettings

log = logging.getLogger(__name__)

# A write costs the same few statements however little it holds. So it waits, this long at most, for as many senders
# as there were last time; a lone sender never waits.
GATHER_SECONDS = 0.3
MAX_GATHERED_EVENTS = 20_000


@dataclass
class _Batch:
    events: list[Event] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    requests: int = 0
    done: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None


class EmbeddedRunner:
    def __init__(self, settings: StoreSettings) -> None:
        self.healthy = False
        self._settings = settings
        self._gathering = _Batch()
        self._work = asyncio.Event()
        self._closing = False
        self._senders = 1

    @property
    def waiting(self) -> int:
        return len(self._gathering.events)

    async def start(self) -> None:
        """Raises StoreError when the store cannot be reached or used."""
        self._store = await asyncio.to_thread(Store.open, self._settings)
        self._processor = Processor(self._store)
        collect_rarely()
        self._loop = asyncio.create_task(self._run())
        self.healthy = True

    async def submit(self, events: Sequence[Event], dead_letters: Sequence[DeadLetter] = ()) -> None:
        """Returns once they are stored. If it raises, any of them may be, and they can be sent again."""
        if self._closing:
            raise StoreError("the collector is stopping")
        batch = self._gathering
        batch.events += events
        batch.dead_letters += dead_letters
        batch.requests += 1
        self._work.set()
        await batch.done.wait()
        if batch.error:
            raise batch.error

    async def close(self) -> None:
        self._closing = True
        self._work.set()
        if hasattr(self, "_loop"):
            await self._loop
            with suppress(StoreError):  # the next start's refill does the same work
                await asyncio.to_thread(self._processor.settle)

    async def _run(self) -> None:
        ticked = time.monotonic()
        while self._gathering.requests or not self._closing:
            if await self._gathered(1, TICK_SECONDS):
                await self._gathered(self._senders, GATHER_SECONDS)
            batch, self._gathering = self._gathering, _Batch()
            if is_due := time.monotonic() - ticked >= TICK_SECONDS:
                ticked = time.monotonic()
            await asyncio.to_thread(self._write, batch, is_due)
            self._senders = batch.requests + self._gathering.requests
            batch.done.set()

    async def _gathered(self, requests: int, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._gathering.requests < requests and self.waiting < MAX_GATHERED_EVENTS and not self._closing:
                    self._work.clear()
                    await self._work.wait()
        return self._gathering.requests > 0

    def _write(self, batch: _Batch, tick: bool) -> None:
        try:
            if batch.requests:
                self._processor.process(batch.events, batch.dead_letters)
            if tick:
                # After a failure this refills from the store, so health returns without any traffic.
                self._processor.tick(time.time())
        except Exception as error:
            if self.healthy:
                log.error("%s", error, exc_info=not isinstance(error, StoreError))
            self.healthy, batch.error = False, error
        else:
            self.healthy = self.healthy or tick or batch.requests > 0
