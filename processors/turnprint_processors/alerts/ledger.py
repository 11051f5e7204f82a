"""What the store knows of alerts: which are due, which were sent, and whose turn it is to send."""

import os
from collections.abc import Iterable

from turnprint_processors.alerts.wording import Cause
from turnprint_processors.store import Store
from turnprint_schemas.connection import literals
from turnprint_schemas.findings import SEVERITIES

QUIET_SECONDS = 600  # after a recovery, so that a condition that comes and goes does not alert each time
TURN_SECONDS = 60  # far longer than Apprise waits for a service; a sender that dies holds the others up this long


class Ledger:
    """Every method blocks, and raises StoreError."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sender = os.urandom(8).hex()

    def has_news(self, seconds: float) -> bool:
        """Much cheaper than due(), which groups all incidents."""
        return self._any(f"incident_rows WHERE stored > now64(3) - {seconds:.3f}")

    def due(self, target: str, kinds: Iterable[str], severities: Iterable[str]) -> list[Cause]:
        """The causes to alert on, the gravest first, and those that were alerted on and have recovered since."""
        query = f"""
            SELECT c.cause_id AS cause_id, kind, cause, service, severity, status, incidents, tasks, cost,
                   if(status = 'recovered', 'recovered', ifNull(toString(marked_at), 'unmarked')) AS round,
                   toBool(status = 'reopened' OR told.round = 'recovered') AS is_back
            FROM causes AS c
            LEFT JOIN (SELECT * FROM alert_rows FINAL WHERE target IN {literals([target])}) AS told USING cause_id
            WHERE kind IN {literals(kinds)} AND severity IN {literals(severities)} AND round != told.round
              AND if(status = 'recovered', told.round != '', status IN ('open', 'reopened'))
              AND NOT (told.round = 'recovered' AND told.written > now64(9) - {QUIET_SECONDS})
            ORDER BY incidents DESC, cause_id
        """
        return sorted(self._store.read.rows(query, Cause), key=lambda cause: -SEVERITIES.index(cause.severity))

    def record(self, target: str, causes: list[Cause]) -> None:
        rows = [{"target": target, "cause_id": cause.cause_id, "round": cause.round} for cause in causes]
        self._store.insert("alert_rows", rows)

    def take_turn(self) -> bool:
        """ClickHouse has no locks. Each sender writes its claim before it reads the others', so of two that overlap at
        least one sees the other, and stands back. Call it again to keep the turn."""
        if self._is_claimed():
            return False
        self._claim(TURN_SECONDS)
        return not self._is_claimed()

    def end_turn(self) -> None:
        self._claim(0)

    def _claim(self, seconds: int) -> None:
        self._store.insert("alert_turn_rows", [{"sender": self._sender, "seconds": seconds}])

    def _is_claimed(self) -> bool:
        return self._any(f"alert_turn_rows FINAL WHERE sender != '{self._sender}' AND claimed + seconds > now64(9)")

    def _any(self, source: str) -> bool:
        return bool(self._store.read.rows(f"SELECT 1 AS found FROM {source} LIMIT 1", dict))
