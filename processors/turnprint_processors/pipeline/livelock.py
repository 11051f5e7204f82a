"""livelock: a task comes back to a stage more often than its limit, or far more often than other tasks."""

import math

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.trail import Trail, Visit
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

MIN_TASKS = 30
MIN_ROUNDS = 5
MAX_COUNTED_ROUNDS = 500
MEMORY = 10_000
RARITY = 1e-5


class Livelock(msgspec.Struct, array_like=True):
    reached: list[float] = []  # how many tasks had at least 1, 2, 3... rounds

    def judge(self, run: Stage, trail: Trail, visit: Visit, found: list[Incident]) -> None:
        if trail.looping or not _is_round(run, trail, visit):
            return
        visit.rounds += 1
        visit.round_end, visit.round_seq = run.end, run.seq
        visit.round_failed = run.valid is False or bool(run.error)
        if run.max_rounds:
            rounds = max(visit.rounds, run.attempt or 0)
            if rounds > run.max_rounds:
                self._report(run, trail, rounds, f"its limit is {run.max_rounds}", found)
        elif visit.rounds > 1 and self.reached and self.reached[0] >= MIN_TASKS:
            # Fixed when the task first comes back, so that tasks which loop together cannot raise it for each other.
            visit.round_limit = visit.round_limit or self._limit()
            if visit.rounds > visit.round_limit and visit.rounds >= 2 * self._usual():
                self._report(run, trail, visit.rounds, f"nine tasks in ten need at most {self._usual()}", found)
        self._count(visit.rounds)

    def _count(self, rounds: int) -> None:
        if rounds <= MAX_COUNTED_ROUNDS:
            self.reached += [0.0] * (rounds - len(self.reached))
            self.reached[rounds - 1] += 1
        if self.reached[0] > MEMORY:
            self.reached = [count / 2 for count in self.reached]

    def _usual(self) -> int:
        return sum(count > self.reached[0] / 10 for count in self.reached)

    def _limit(self) -> int:
        """Where a geometric tail, fitted to the tasks with most rounds, becomes too rare to be chance."""
        usual = self._usual()
        tail = self.reached[usual - 1 :]
        again = (sum(tail[1:]) + 1) / (sum(tail) + 2)
        again = min(0.99, again + math.sqrt(again * (1 - again) / (sum(tail) + 2)))
        return max(MIN_ROUNDS, usual + int(math.log(RARITY * self.reached[0] / tail[0]) / math.log(again)))

    def _report(self, run: Stage, trail: Trail, rounds: int, measure: str, found: list[Incident]) -> None:
        trail.looping = True
        summary = f"The task went through {run.stage} {rounds} times; {measure}."
        found.append(report.incident("livelock", run, summary, f"Tasks loop through {run.stage}", passage=run.reason))


def _is_round(run: Stage, trail: Trail, visit: Visit) -> bool:
    """Parallel runs, other parts, and runs that simply follow each other are more work, not the same work again."""
    if not visit.rounds:
        return True
    if run.seq != visit.round_seq or (run.timed and run.time < visit.round_end - 0.001):
        return False
    retried = visit.round_failed or (run.attempt or 0) > visit.rounds
    return retried or bool(run.max_rounds) or trail.last_stage != run.stage
