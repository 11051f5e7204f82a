"""Turns queued items into batches in the spool. One thread at a time."""

import time
from collections.abc import Iterable, Iterator

from turnprint import emitter
from turnprint.builder import EventBuilder, program_name
from turnprint.delivery.losses import Losses
from turnprint.delivery.spool import Spool
from turnprint.harmless import harmless
from turnprint.hash_key import load_privacy
from turnprint.masking import Rule
from turnprint_schemas.codec import MAX_RECORD_BYTES, Event, pack, unpack
from turnprint_schemas.events import Loss, Message, Overflow
from turnprint_schemas.settings.sdk import SdkSettings


class Writer:
    def __init__(self, settings: SdkSettings, mask: Iterable[Rule], spool: Spool, losses: Losses) -> None:
        self._spool = spool
        self._losses = losses
        self._service = settings.service or program_name()
        self._builder = EventBuilder(load_privacy(settings, mask), losses.add, self._service, settings.pipeline)

    def write(self, items: Iterator[emitter.Item | None]) -> None:
        """None stands where items were dropped."""
        while not self._write_until_error(items):
            self._losses.add("internal_error")
            self._builder.forget()
            self._builder.mark_gap()
        self._report_losses()

    def lose(self, batch: bytes, reason: str) -> None:
        events, _ = unpack(batch)
        self._losses.add(reason, max(1, sum(not isinstance(event, Message | Overflow) for event in events)))
        self._builder.forget()

    def _write_until_error(self, items: Iterator[emitter.Item | None]) -> bool:
        with harmless:
            for batch in pack(self._events(items)):
                if reason := "too_large" if len(batch) > MAX_RECORD_BYTES else self._spool.put(batch):
                    self.lose(batch, reason)
            return True
        return False

    def _events(self, items: Iterator[emitter.Item | None]) -> Iterator[Event]:
        for item in items:
            if item is None:
                self._builder.mark_gap()
            else:
                yield from self._builder.events(item)

    def _report_losses(self) -> None:
        self._losses.collect()
        if unsent := self._losses.unsent:
            if "spool_damaged" in unsent:
                self._builder.forget()
            events = [
                Loss(id=emitter.new_id(), time=time.time(), reason=reason, count=count, service=self._service)
                for reason, count in unsent.items()
            ]
            if not any(self._spool.put(batch, urgent=True) for batch in pack(events)):
                unsent.clear()
