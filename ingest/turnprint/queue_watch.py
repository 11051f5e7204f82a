"""Measures a queue on a timer, so that it is seen growing even when nothing takes from it."""

import threading
import time
from typing import Self

from turnprint import context, emitter, stage_values
from turnprint.harmless import harmless
from turnprint_schemas.stage_events import QueueSample

QUIET_SAMPLES = 32  # after this many equal lengths, only one sample in as many is sent


class watch_queue:
    """Watches the queue before `stage` until stop(), the end of its `with` block, or the end of the process."""

    def __init__(
        self, stage: str, queue: object, *, capacity: int | None = None, interval: float = 0.5, pipeline: str = ""
    ) -> None:
        self._stage, self._queue = stage_values.name_of(stage), queue
        self._pipeline = stage_values.name_of(pipeline or context.current().pipeline)
        self._capacity = stage_values.queue_capacity(queue, capacity)
        self._interval = max(0.01, stage_values.seconds_of("interval", interval) or 0.5)
        self._stopped = threading.Event()
        with harmless:
            threading.Thread(target=self._watch, name=f"turnprint-queue-{self._stage}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.stop()

    def _watch(self) -> None:
        last, unchanged = None, 0
        while not self._stopped.is_set():
            with harmless:
                length = stage_values.queue_length(self._queue) if emitter.active() else None
                last, unchanged = length, unchanged + 1 if length == last else 0
                if length is not None and (unchanged < QUIET_SAMPLES or unchanged % QUIET_SAMPLES == 0):
                    self._send(length)
            self._stopped.wait(self._interval)

    def _send(self, length: int) -> None:
        sample = QueueSample(
            id=emitter.new_id(),
            stage=self._stage,
            time=time.time(),
            length=length,
            capacity=self._capacity,
            pipeline=self._pipeline,
        )
        emitter.emit(lambda privacy: sample)
