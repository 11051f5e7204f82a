"""The runs that have started and not ended, and which of them are overdue."""

import math
from collections.abc import Callable, Iterator

from turnprint_schemas.stage_events import Stage

MAX_RUNS = 50_000
DELIVERY_SECONDS = 5.0  # for the run's end to arrive
MAX_SKEW_SECONDS = 900.0


class Unfinished:
    def __init__(self) -> None:
        self.running: dict[str, Stage] = {}
        self.overdue: dict[str, Stage] = {}
        self._first_seen: dict[str, float] = {}

    def start(self, run: Stage) -> None:
        if run.id not in self.overdue:
            self.running.setdefault(run.id, run)
        for runs in (self.running, self.overdue):
            if len(runs) > MAX_RUNS:
                self.finish(next(iter(runs)))

    def finish(self, run_id: str) -> Stage | None:
        """Returns its start if it was overdue."""
        self.running.pop(run_id, None)
        self._first_seen.pop(run_id, None)
        return self.overdue.pop(run_id, None)

    def mark_overdue(self, run: Stage) -> None:
        self.finish(run.id)
        self.overdue[run.id] = run

    def newly_overdue(self, limit: Callable[[str], float], latest: float, now: float | None) -> Iterator[Stage]:
        """`latest` is the recording's own clock. `now` is the wall clock, which counts for live runs alone."""
        parents = {run.parent for runs in (self.running, self.overdue) for run in runs.values()}
        for run in list(self.running.values()):
            if not run.live:
                seconds = math.inf if run.timeout else latest - run.time if run.timed else 0.0
            elif now is None:
                continue
            else:
                # Counted on our own clock, as the emitter's may be wrong, unless it is later than any skew explains.
                watched = now - self._first_seen.setdefault(run.id, now) - DELIVERY_SECONDS
                seconds = max(watched, now - run.time - MAX_SKEW_SECONDS) if watched > 0 else 0.0
            usual = math.inf if run.id in parents else limit(run.stage)  # the innermost run is to blame
            if seconds > min(run.timeout or math.inf, usual):
                self.mark_overdue(run)
                yield run
