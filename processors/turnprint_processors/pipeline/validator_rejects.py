"""validator_rejects: a stage's output is rejected far more often than it used to be."""

import math

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.trail import Trail, Visit
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

MIN_VERDICTS = 40
MEMORY = 4_000
EVIDENCE = 10.0  # a log likelihood ratio: a false alarm takes more than e**10 verdicts
REPEATS_PER_VOTE = 10


class ValidatorRejects(msgspec.Struct, array_like=True):
    """Page's CUSUM of the verdicts. They join the baseline only once the sum has fallen back to zero."""

    verdicts: float = 0.0
    rejected: float = 0.0
    new_verdicts: int = 0
    new_rejected: int = 0
    evidence: float = 0.0
    opened: Incident | None = None

    def judge(self, run: Stage, trail: Trail, visit: Visit, found: list[Incident]) -> None:
        visit.same_verdicts = visit.same_verdicts + 1 if visit.verdict == run.valid else 0
        visit.verdict = run.valid
        # A task's parts and retries fail together, so they are not independent evidence.
        if visit.same_verdicts % REPEATS_PER_VOTE or _rejected_upstream(run, trail):
            return
        self.new_verdicts += 1
        self.new_rejected += not run.valid
        if self.verdicts >= MIN_VERDICTS:
            usual = self._highest_plausible_rate()
            raised = min(0.98, max(usual + 0.1, 3 * usual / (1 + 2 * usual)))
            step = math.log((1 - raised) / (1 - usual) if run.valid else raised / usual)
            self.evidence = min(EVIDENCE, max(0.0, self.evidence + step))
        if self.evidence == 0:
            self._learn(found)
        elif self.evidence == EVIDENCE and not self.opened:
            cause = f"The output of {run.stage} is rejected more often"
            usual = self.rejected / self.verdicts
            summary = f"{cause}: {self.new_rejected} of the last {self.new_verdicts} times, where {usual:.0%} is usual."
            self.opened = report.incident("validator_rejects", run, summary, cause)
            found.append(self.opened)

    def _highest_plausible_rate(self) -> float:
        """Laplace's estimate and two standard errors. However it began, rejecting everything is not usual."""
        rate = (self.rejected + 1) / (self.verdicts + 2)
        return min(0.9, max(0.025, rate + 2 * math.sqrt(rate * (1 - rate) / (self.verdicts + 2))))

    def _learn(self, found: list[Incident]) -> None:
        if self.opened:
            found.append(report.resolved(self.opened))
        else:
            kept = 0.5 if self.verdicts > MEMORY else 1.0
            self.verdicts = kept * self.verdicts + self.new_verdicts
            self.rejected = kept * self.rejected + self.new_rejected
        self.opened, self.new_verdicts, self.new_rejected = None, 0, 0


def _rejected_upstream(run: Stage, trail: Trail) -> bool:
    for stage, visit in trail.visits.items():
        if stage == run.stage:
            break
        if visit.verdict is False:
            return True
    return False
