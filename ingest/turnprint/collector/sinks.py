"""Where the collector puts events."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import zstandard

from turnprint.senders import SendError
from turnprint.senders.kafka import KafkaSender
from turnprint_schemas.codec import MAX_BATCH_BYTES, Event
from turnprint_schemas.findings import DeadLetter
from turnprint_schemas.settings.kafka import KafkaSettings


class Sink(Protocol):
    @property
    def healthy(self) -> bool: ...

    async def submit(self, events: list[Event], dead_letters: Sequence[DeadLetter] = ()) -> None:
        """Returns once the next hop holds them all. If it raises, any of them may have arrived."""

    async def close(self) -> None: ...


class KafkaSink:
    """Requests that arrive during a send share the next one, which makes fewer and fuller records."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.healthy = True
        self._sender = KafkaSender(settings)
        self._turn = asyncio.Lock()
        self._gathering: tuple[list[Event], list[DeadLetter], asyncio.Task[None]] | None = None
        self._watch = asyncio.create_task(self._notice_recovery())

    async def submit(self, events: list[Event], dead_letters: Sequence[DeadLetter] = ()) -> None:
        if self._gathering is None:
            self._gathering = [], [], asyncio.create_task(self._send_gathered())
        self._gathering[0].extend(events)
        self._gathering[1].extend(dead_letters)
        await asyncio.shield(self._gathering[2])

    async def close(self) -> None:
        self._watch.cancel()
        await asyncio.to_thread(self._sender.close)

    async def _notice_recovery(self) -> None:
        """A load balancer sends nothing to an unhealthy collector, so no request would show that Kafka is back."""
        while True:
            await asyncio.sleep(2)
            if not self.healthy:
                with suppress(SendError):
                    await asyncio.to_thread(self._sender.check)
                    self.healthy = True

    async def _send_gathered(self) -> None:
        async with self._turn:
            assert self._gathering
            events, dead_letters, _ = self._gathering
            self._gathering = None
            try:
                await asyncio.to_thread(self._send, events, dead_letters)
            except Exception:
                self.healthy = False
                raise
            self.healthy = True

    def _send(self, events: list[Event], dead_letters: list[DeadLetter]) -> None:
        self._sender.send(events)
        # The worker fails to decode these lines in its turn, and stores them with the reason.
        lines = b"\n".join(letter.payload[:MAX_BATCH_BYTES] for letter in dead_letters)
        while lines:
            end = len(lines) if len(lines) <= MAX_BATCH_BYTES else lines.rindex(b"\n", 0, MAX_BATCH_BYTES + 1)
            self._sender.send_batch(zstandard.compress(lines[:end]))
            lines = lines[end + 1 :]
