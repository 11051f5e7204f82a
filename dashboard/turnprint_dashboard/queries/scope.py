"""The span of time, service and pipeline that a page is about."""

import math
from dataclasses import dataclass
from typing import Any

from turnprint_dashboard.store import Store

BUCKETS = 48  # at most
_STEPS = (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200, 86_400)


@dataclass(frozen=True)
class Scope:
    since: float
    until: float
    service: str = ""
    pipeline: str = ""
    exact: bool = False  # an empty pipeline means the unnamed one, not all

    @property
    def step(self) -> int:
        least = (self.until - self.since) / BUCKETS
        return next((step for step in _STEPS if step >= least), 86_400 * math.ceil(least / 86_400))

    @property
    def buckets(self) -> range:
        """The start of each, in seconds."""
        return range(int(self.since // self.step * self.step), math.ceil(self.until), self.step)

    @property
    def bucket(self) -> str:
        return f"intDiv(toUInt32(time), {self.step}) * {self.step}"

    @property
    def during(self) -> str:
        return f"time >= toDateTime64({self.since:f}, 6, 'UTC') AND time < toDateTime64({self.until:f}, 6, 'UTC')"

    @property
    def belongs(self) -> str:
        service = "service = {service:String}" if self.service else "1"
        return f"{service} AND pipeline = {{pipeline:String}}" if self.pipeline or self.exact else service

    @property
    def where(self) -> str:
        """A condition, which needs `values`."""
        return f"{self.during} AND {self.belongs}"

    @property
    def values(self) -> dict[str, Any]:
        return {"service": self.service, "pipeline": self.pipeline}


def names(store: Store, column: str) -> set[str]:
    """Of every service, or of every pipeline."""
    return {row.name for row in store.rows(f"SELECT DISTINCT {column} AS name FROM task_activity LIMIT 1000")}


def extent(store: Store) -> tuple[float, float] | None:
    """The times of the first and the last activity."""
    ends = [
        f"(SELECT toFloat64(time) AS at FROM {table} ORDER BY time {way} LIMIT 1)"
        for table in ("call_log_rows", "stage_log_rows")
        for way in ("ASC", "DESC")
    ]
    # A queue that is watched by itself can raise an incident with neither.
    ends.append("(SELECT arrayJoin([min(time), max(time)]) FROM queue_rows HAVING count())")
    times = [row.at for row in store.rows(" UNION ALL ".join(ends))]
    return (min(times), max(times)) if times else None
