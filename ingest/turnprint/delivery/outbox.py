"""One process's queue, with the thread that writes it to the spool and the thread that sends from there.

They are two so that a destination that hangs never keeps events off the disk.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from turnprint import emitter, recording
from turnprint.delivery.courier import Courier
from turnprint.delivery.loading import loading
from turnprint.delivery.losses import Losses
from turnprint.delivery.spool import Spool
from turnprint.harmless import harmless
from turnprint_schemas.settings.sdk import SdkSettings

if TYPE_CHECKING:
    from turnprint.delivery.writer import Writer
    from turnprint.masking import Rule

LINGER = 0.35  # seconds between writes while items keep coming; the first after a pause is written at once
_HURRY_BYTES = 16 * 2**20
_ITEM_BYTES = 1000  # what an item weighs beside its bodies
_IDLE_SECONDS = 60.0
_LAST_WRITE_SECONDS = 30.0


class Outbox:
    def __init__(self, settings: SdkSettings, mask: Sequence["Rule"]) -> None:
        self.settings = settings
        self.mask = mask
        self.spool = Spool(settings)
        self._losses = Losses(settings.folder)
        self._losses_at_flush = 0
        self._courier = Courier(settings, self.spool, self._losses)
        self._writer: Writer | None = None
        self._writing = threading.Lock()
        self._items: deque[tuple[emitter.Item | None, int]] = deque()
        self._limit = int(settings.queue_mb * 2**20)
        self._bytes = 0
        self._dropped = 0
        self._in_gap = False
        # Unlike an Event, a SimpleQueue may be used in a finalizer or a signal handler.
        self._wake: queue.SimpleQueue[threading.Event | None] = queue.SimpleQueue()
        self._asleep = True
        self._unstarted = threading.Lock()
        self._running = False
        self._stopped = False

    def put(self, item: emitter.Item, size: int) -> None:
        """Takes no lock, and never waits."""
        size += _ITEM_BYTES
        if self._bytes + size > self._limit:
            self._dropped += 1
            if not self._in_gap:
                self._in_gap = True
                self._items.append((None, 0))
        else:
            self._in_gap = False
            self._bytes += size
            self._items.append((item, size))
        if self._asleep or self._bytes - size < _HURRY_BYTES <= self._bytes:
            self._asleep = False
            self.start()
            self._wake.put(None)

    @property
    def is_used(self) -> bool:
        return self._unstarted.locked()

    def start(self) -> None:
        """Threads start only once there is work, so a server that forks its workers has none until then."""
        if self._unstarted.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name="turnprint-writer", daemon=True).start()
                self._running = True
                threading.Thread(target=self._courier.run, name="turnprint-courier", daemon=True).start()
            except RuntimeError:  # the interpreter is shutting down; persist() still writes
                pass

    def flush(self, timeout: float, persist: bool = True) -> bool:
        """Whether all that was recorded so far is delivered, and nothing was lost since the last flush."""
        deadline = time.monotonic() + timeout
        if self._running or self._items or self.spool.waiting():
            self.start()
            if not self._running:
                return False
            written = threading.Event()
            self._wake.put(written)
            if not (written.wait(timeout) and self._courier.wait(deadline, persist)):
                return False
        before, self._losses_at_flush = self._losses_at_flush, self._losses.total
        return before == self._losses.total

    def persist(self) -> None:
        """Writes the queue to the spool on this thread."""
        if self._writing.acquire(timeout=_LAST_WRITE_SECONDS):
            try:
                with harmless:
                    self._write()
            finally:
                self._writing.release()

    def stop(self) -> None:
        """Afterwards all is on disk, or counted as lost."""
        self._stopped = True
        self._wake.put(None)
        self._courier.stop()
        self.persist()
        for batch in self.spool.save_memory():
            if self._writer is not None:
                self._writer.lose(batch, "disk_unwritable")
        self._losses.collect()

    def _run(self) -> None:
        while not self._stopped:
            try:
                asked = self._wake.get(timeout=_IDLE_SECONDS if self._asleep else LINGER)
            except queue.Empty:
                asked = None
                recording.finish_silent_streams()
                self._asleep = True  # before the look at the queue, so that no item is missed
                if self._items:
                    self._asleep = False
            self.persist()
            if asked is not None:
                asked.set()

    def _write(self) -> None:
        if dropped := self._dropped:
            self._dropped -= dropped
            self._losses.add("queue_full", dropped)
        if self._items or self._losses.pending:
            if self._writer is None:
                with loading:
                    from turnprint.delivery.writer import Writer

                    self._writer = Writer(self.settings, self.mask, self.spool, self._losses)
            self._writer.write(self._take(len(self._items)))
            self._courier.notify()

    def _take(self, count: int) -> Iterator[emitter.Item | None]:
        for _ in range(count):
            item, size = self._items.popleft()
            self._bytes = self._bytes - size if self._items else 0
            yield item
