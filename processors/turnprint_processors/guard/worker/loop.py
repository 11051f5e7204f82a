"""The guard's worker: takes texts from Kafka or the store, scores them, and writes what it finds.

Under Kafka, Faust only offers texts to the queue, and acknowledges at once. Nothing is lost by that: whatever has
no score in the store is found there later.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from cachetools import LRUCache

from turnprint_processors.guard.engine import Engine, EngineError, Text
from turnprint_processors.guard.worker.backlog import Backlog
from turnprint_processors.guard.worker.drift import Drift
from turnprint_processors.guard.worker.jobs import Key, jobs_of
from turnprint_processors.guard.worker.queue import Queue
from turnprint_processors.guard.worker.results import Results
from turnprint_processors.guard.worker.status import Status
from turnprint_processors.store import Store
from turnprint_schemas.codec import Event
from turnprint_schemas.connection import StoreError
from turnprint_schemas.events import Call
from turnprint_schemas.findings import DeadLetter
from turnprint_schemas.settings.guard import GuardSettings

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.25  # the longest that a lone text waits for others to share its batch
RETRY_SECONDS = 30.0
STREAM_LEAD_SECONDS = 30.0  # under Kafka, a newer text is left to the worker that has its partition


class _Every:
    """Due once in a period, and less often if its work would take over a fifth of the time."""

    def __init__(self, seconds: float, work: Callable[[], None]) -> None:
        self.seconds, self.work, self.due = seconds, work, 0.0

    def __call__(self, force: bool) -> None:
        if (started := time.monotonic()) >= self.due or force:
            self.work()
            self.due = time.monotonic() + max(self.seconds, 4 * (time.monotonic() - started))


class GuardWorker:
    def __init__(self, store: Store, settings: GuardSettings, load: Callable[[], Engine], kafka: bool = False) -> None:
        self.load, self.kafka = load, kafka
        self.engine: Engine | None = None
        self.queue = Queue()
        self.backlog = Backlog(store)
        self.results = Results(store, settings.guard_threshold)
        self.status = Status(store, settings.guard_max_delay)
        self.drift = Drift(store, settings.guard_device)
        self.share = 0, 1
        self._offered: LRUCache[Key, bool] = LRUCache(50_000)
        self._retry_at = 0.0
        self._refill = _Every(5.0 if kafka else 1.0, self._take_from_store)
        self._look = _Every(2.0, self.drift.look)
        self._report = _Every(5.0, self._measure)

    def process(self, events: list[Event], dead_letters: list[DeadLetter]) -> None:
        """Faust's entry. Dead letters are the main worker's to keep, and a text that came in pieces is read later."""
        self.results.remember(event for event in events if isinstance(event, Call))
        jobs = []
        for job in jobs_of(events):
            if job.whole and job.key not in self._offered:
                self._offered[job.key] = True
                job.arrived = time.time()
                jobs.append(job)
        self.queue.add(jobs)

    def tick(self, now: float) -> None:
        """Scoring has a thread of its own, so that it goes on while the broker is away."""

    def reset(self) -> None:
        self._offered.clear()

    def run(self, stop: threading.Event) -> None:
        away = False
        while not stop.is_set():
            try:
                busy, away = self.step(), False
            except StoreError as error:
                if not away:
                    log.error("%s; trying again", error)
                busy, away = False, True
            if not busy:
                stop.wait(2.0 if away else IDLE_SECONDS)
        self.status.report.state = "stopped"
        with suppress(StoreError):
            self.status.write()

    def step(self, force: bool = False) -> bool:
        """One round. Returns whether there is more to do now. `force` does what is not due yet, too."""
        if self.engine is None and (force or time.monotonic() >= self._retry_at):
            self.status.write()
            self._try(self._start)
        busy = False
        if self.engine is not None:
            self._refill(force)
            busy = self._try(self._score) and any(job.parts for job in self.queue.jobs.values())
        if self.share[0] == 0:
            self._look(force)
            self.drift.judge_round()
        self._report(force)
        return busy or (self.share[0] == 0 and bool(self.drift.waiting))

    def _try(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except (EngineError, ValueError) as error:
            if str(error) != self.status.report.error:
                log.error("%s; texts stay unscored, and it is tried again every %d s", error, RETRY_SECONDS)
            self.status.report.state, self.status.report.error = "failed", str(error)[:1000]
            self.engine, self._retry_at = None, time.monotonic() + RETRY_SECONDS
        return self.engine is not None

    def _start(self) -> None:
        engine = self.load()
        engine.score([Text("Are you there?")])
        self.engine, report = engine, self.status.report
        report.state, report.model, report.error = "running", engine.name, ""
        log.info("scoring with %s", engine.name)

    def _take_from_store(self) -> None:
        least_wait = STREAM_LEAD_SECONDS if self.kafka else 0.0
        self.queue.add(self.backlog.most_urgent(set(self.queue.jobs), self.share, least_wait))

    def _score(self) -> None:
        assert self.engine is not None
        self.queue.score_round(self.engine)
        written = self.results.write([job for job in self.queue.jobs.values() if not job.parts], self.engine.name)
        self.queue.remove(written)
        self.status.report.scored += len(written)

    def _measure(self) -> None:
        size = self.backlog.measure()
        self.status.report.backlog, self.status.report.oldest_wait = size.texts, size.oldest_wait
        self.share = self.status.share() if self.kafka else (0, 1)
        if self.status.write() and self.share[0] == 0:
            self.status.alert(size)
