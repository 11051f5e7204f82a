"""Sends the alerts that are due. One is recorded after it was sent, so a crash in between repeats it and loses none."""

import logging
import random
import threading
import time
from dataclasses import dataclass, field

from turnprint_processors.alerts import wording
from turnprint_processors.alerts.ledger import Ledger
from turnprint_processors.alerts.targets import Target, targets
from turnprint_processors.alerts.wording import Cause
from turnprint_processors.kind_filter import kinds_named
from turnprint_processors.store import Store
from turnprint_schemas.connection import StoreError
from turnprint_schemas.findings import SEVERITIES
from turnprint_schemas.settings.alerts import AlertSettings

MAX_AT_ONCE = 20  # the rest go as one alert, as when alerts are first set up on a full store
_LONGEST_PAUSE = 300.0

log = logging.getLogger(__name__)


@dataclass
class _Outbox:
    target: Target
    failures: int = 0
    retry_at: float = 0.0
    refused: dict[str, float] = field(default_factory=dict)  # when each cause's alert last failed
    unrecorded: list[Cause] = field(default_factory=list)  # sent, but the store failed just then


class AlertSender:
    def __init__(self, settings: AlertSettings, store: Store) -> None:
        self._settings = settings
        self._ledger = Ledger(store)
        self._outboxes = [_Outbox(target) for target in targets(settings.alert_urls)]
        self._kinds = kinds_named(settings.alert_kinds)
        self._severities = SEVERITIES[SEVERITIES.index(settings.alert_severity) :]
        self._stop = threading.Event()

    def run(self) -> None:
        """Until stop()."""
        interval = self._settings.alert_interval
        settled, looked = False, 0.0
        while not self._stop.is_set():
            try:
                now = time.monotonic()
                if not settled or now - looked > _LONGEST_PAUSE or self._ledger.has_news(2 * interval + 10):
                    settled, looked = False, now
                    settled = self.send_due()
            except StoreError as error:
                settled = False
                log.warning("alerts wait: %s", error)
            # Uneven, so that two senders that stood back for each other do not meet again.
            self._stop.wait(interval * random.uniform(0.8, 1.2))

    def stop(self) -> None:
        self._stop.set()

    def send_due(self) -> bool:
        """One try, which says whether nothing is left to send. Raises StoreError."""
        return all([self._serve(outbox) for outbox in self._outboxes])  # noqa: C419 - one that fails stops no other

    def _serve(self, outbox: _Outbox) -> bool:
        self._record(outbox)
        if time.monotonic() < outbox.retry_at:
            return False
        if not self._due(outbox):
            return True
        try:
            # Read again once it is our turn: another sender may just have had its own.
            return self._ledger.take_turn() and self._send(outbox, self._due(outbox))
        finally:
            self._ledger.end_turn()

    def _due(self, outbox: _Outbox) -> list[Cause]:
        """Those that failed come last, so that one that a service always refuses holds up no other."""
        due = self._ledger.due(outbox.target.key, self._kinds, self._severities)
        return sorted(due, key=lambda cause: outbox.refused.get(cause.cause_id, 0.0))

    def _send(self, outbox: _Outbox, due: list[Cause]) -> bool:
        link = dashboard_url(self._settings)
        self._ledger.record(outbox.target.key, [cause for cause in due if cause.status == "recovered"])
        due = [cause for cause in due if cause.status != "recovered"]
        for causes in filter(None, [*([cause] for cause in due[:MAX_AT_ONCE]), due[MAX_AT_ONCE:]]):
            if self._stop.is_set() or not self._ledger.take_turn():
                return False
            if not outbox.target.send(
                wording.about_many(causes, link) if causes[1:] else wording.about(causes[0], link)
            ):
                self._put_off(outbox, causes[0])
                return False
            outbox.failures, outbox.unrecorded = 0, causes
            self._record(outbox)
        outbox.refused.clear()
        return True

    def _record(self, outbox: _Outbox) -> None:
        if outbox.unrecorded:
            self._ledger.record(outbox.target.key, outbox.unrecorded)
            outbox.unrecorded = []

    def _put_off(self, outbox: _Outbox, cause: Cause) -> None:
        pause = min(_LONGEST_PAUSE, self._settings.alert_interval * 2 ** min(outbox.failures, 20))
        outbox.failures += 1
        outbox.refused[cause.cause_id] = time.monotonic()
        outbox.retry_at = time.monotonic() + pause
        log.warning("%s did not take an alert; trying again in %.0f s", outbox.target.name, pause)


def dashboard_url(settings: AlertSettings) -> str:
    running = settings.running()
    return (settings.dashboard_url or (running.dashboard_url if running else "")).rstrip("/")
