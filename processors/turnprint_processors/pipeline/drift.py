"""artifact_drift and latency_drift: a stage's level has slowly moved away from its past."""

import math

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.artifact_size import ArtifactSize, size_text
from turnprint_processors.pipeline.shift import Shift
from turnprint_processors.pipeline.trail import Output
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

RESOLVED_BELOW = 0.5
PADDING_SECONDS = 0.05  # so that a step from one millisecond to three is no drift


def log_seconds(seconds: float) -> float:
    return math.log(seconds + PADDING_SECONDS)


def seconds_text(logarithm: float) -> str:
    return report.duration(round(max(0.0, math.exp(logarithm) - PADDING_SECONDS), 3))


class ArtifactDrift(msgspec.Struct, array_like=True):
    sizes: Shift = msgspec.field(default_factory=Shift)
    ratios: Shift = msgspec.field(default_factory=Shift)
    opened: Incident | None = None

    def judge(self, run: Stage, size: float, given: Output | None, usual: ArtifactSize, found: list[Incident]) -> None:
        source = usual.main_source
        if given and given.stage == source:
            self.ratios.add(size - given.size, run.end)
        sizes = self.sizes
        if not sizes.add(size, run.end):
            return
        inherited = usual.follows(source) and self.ratios.score * math.copysign(1, sizes.score) < RESOLVED_BELOW
        if self.opened and abs(sizes.score) < RESOLVED_BELOW:
            found.append(report.resolved(self.opened))
            self.opened = None
        elif not self.opened and abs(sizes.score) >= 1 and not inherited:
            cause = f"The artifacts of {run.stage} are {'growing' if sizes.score > 0 else 'shrinking'}"
            summary = f"{cause}: from about {size_text(sizes.usual)} to {size_text(sizes.level)}."
            self.opened = report.incident("artifact_drift", run, summary, cause)
            found.append(self.opened)


class LatencyDrift(msgspec.Struct, array_like=True):
    seconds: Shift = msgspec.field(default_factory=Shift)
    opened: Incident | None = None

    def judge(self, run: Stage, own_seconds: float, resource_slowed: bool, found: list[Incident]) -> None:
        """A resource that has slowed is also held for longer, which looks like the stage's own work."""
        seconds = self.seconds
        if not seconds.add(log_seconds(own_seconds), run.end):
            return
        if self.opened and seconds.score < RESOLVED_BELOW:
            found.append(report.resolved(self.opened))
            self.opened = None
        elif not self.opened and seconds.score >= 1 and not resource_slowed:
            cause = f"{run.stage} is getting slower"
            summary = (
                f"{cause}: its own work took {seconds_text(seconds.usual)}, and now {seconds_text(seconds.level)}."
            )
            self.opened = report.incident("latency_drift", run, summary, cause)
            found.append(self.opened)
