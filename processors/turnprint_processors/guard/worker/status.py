"""Tells the store how a worker is, and raises an incident while texts wait too long."""

import os
import socket
import time

import msgspec

from turnprint_processors.guard.worker.backlog import Size
from turnprint_processors.store import Store
from turnprint_schemas.findings import Incident, stable_id

REPORT_SECONDS = 20
ALIVE_SECONDS = 70
_BEHIND = "the guard cannot keep up"
_FAILED = "the guard's model is not working"


class Report(msgspec.Struct):
    worker: str
    state: str = "loading"
    model: str = ""
    error: str = ""
    backlog: int = 0
    oldest_wait: float = 0.0
    scored: int = 0


class Status:
    def __init__(self, store: Store, max_delay: float) -> None:
        self.store, self.max_delay = store, max_delay
        self.report = Report(f"{socket.gethostname()}:{os.getpid()}")
        self._written: tuple[float, tuple[object, ...]] = 0.0, ()

    def write(self) -> bool:
        """Writes if there is news or a report is due, and says whether it did."""
        now, news = time.monotonic(), msgspec.structs.astuple(self.report)
        if news == self._written[1] and now - self._written[0] < REPORT_SECONDS:
            return False
        self.store.insert("guard_status_rows", [self.report])
        self._written = now, news
        return True

    def share(self) -> tuple[int, int]:
        """This worker's rank among those that are running, and their number."""
        query = f"SELECT * FROM guard_status_rows FINAL WHERE state = 'running' AND stored > now() - {ALIVE_SECONDS}"
        workers = sorted({self.report.worker, *(report.worker for report in self.store.read.rows(query, Report))})
        return workers.index(self.report.worker), len(workers)

    def alert(self, size: Size) -> None:
        """One incident for each spell of trouble. It ends at half the delay at which it began, so it cannot flap."""
        ours = self.store.read.incidents("task_id = '' AND kind = 'guard_behind' AND state = 'open'")
        standing = {incident.cause: incident for incident in ours}
        troubles = {}
        if self.report.state == "failed":
            troubles[_FAILED] = f"No text is being scored: {self.report.error}"
        elif size.oldest_wait > self.max_delay / (2 if _BEHIND in standing else 1):
            troubles[_BEHIND] = f"{size.texts:,} texts wait for the guard, the oldest for {size.oldest_wait:,.0f} s."
        opened = [
            Incident(
                id=stable_id("guard_behind", cause, size.now),
                task_id="",
                kind="guard_behind",
                severity="warning",
                time=size.now,
                event_id="",
                summary=summary,
                cause=cause,
            )
            for cause, summary in troubles.items()
            if cause not in standing
        ]
        ended = [msgspec.structs.replace(it, state="resolved") for it in standing.values() if it.cause not in troubles]
        self.store.write_incidents(opened + ended, source="guard")
