"""bottleneck: the stage at which work piles up, or the shared resource for which that stage waits."""

import math

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.drift import RESOLVED_BELOW, log_seconds, seconds_text
from turnprint_processors.pipeline.rise import Rise
from turnprint_processors.pipeline.shift import Shift
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import MAX_LISTED, Stage

SMOOTHING = 1 / 24
DOMINANT_SHARE = 0.5
NOTABLE_SHARE = 0.15
SUDDEN_GROWTH = math.log(5)


class Wait(msgspec.Struct, array_like=True):
    """One stage's waits for one resource."""

    shift: Shift = msgspec.field(default_factory=Shift)
    seconds: float = 0.0  # a moving average over all of the stage's runs
    grown: bool = False


class Resource(msgspec.Struct, array_like=True):
    """A resource that is a bottleneck: one incident, however many stages it holds up."""

    opened: Incident
    stages: list[str]


class Bottleneck(msgspec.Struct, array_like=True):
    waits: dict[str, Wait] = {}
    seconds: float = 0.0  # the moving average of the latency
    handovers: Rise = msgspec.field(default_factory=Rise)  # stands in for a queue whose length is not reported
    resource: str = ""  # the one that it blames
    opened: Incident | None = None

    def measure(self, run: Stage, waits: dict[str, float]) -> None:
        if run.latency is None:
            return
        self.seconds += SMOOTHING * (run.latency - self.seconds)
        for name, seconds in waits.items():
            if name not in self.waits:
                if len(self.waits) >= MAX_LISTED:
                    del self.waits[min(self.waits, key=self._share)]
                self.waits[name] = Wait()
            wait = self.waits[name]
            if wait.shift.add(log_seconds(seconds), run.end):
                wait.grown = wait.shift.score >= (RESOLVED_BELOW if wait.grown else 1)
        for name, wait in self.waits.items():
            wait.seconds += SMOOTHING * (waits.get(name, 0.0) - wait.seconds)

    @property
    def resource_slowed(self) -> bool:
        return bool(self.resource) or any(self._slowed(name) for name in self.waits)

    def judge(self, run: Stage, backlog: str, resources: dict[str, Resource], found: list[Incident]) -> None:
        """`backlog` says how work piles up before the stage, if it does."""
        name = self.resource or max(self.waits, key=self._share, default="")
        share = self._share(name) * (2 if self.resource else 1)  # it takes less to stay open than to open
        grown = name in self.waits and self.waits[name].grown and share >= 2 * NOTABLE_SHARE
        # Once blamed, a resource stays so until the backlog that it caused is gone.
        held_up = backlog and (self.resource or share >= DOMINANT_SHARE or self._slowed(name))
        blamed = name if grown or held_up else ""
        if self.resource and not blamed:
            self.release(run.stage, resources, found)
        elif blamed and not self.resource:
            self.release(run.stage, resources, found)
            self._blame(run, blamed, backlog, resources, found)
        elif self.opened and not backlog:
            self.release(run.stage, resources, found)
        elif backlog and not self.opened and not self.resource:
            cause = f"{run.stage} limits the pipeline's throughput"
            self.opened = report.incident("bottleneck", run, f"{cause}: {backlog}.", cause)
            found.append(self.opened)

    def release(self, stage: str, resources: dict[str, Resource], found: list[Incident]) -> None:
        if self.opened:
            found.append(report.resolved(self.opened))
        if self.resource:
            resources[self.resource].stages.remove(stage)
            if not resources[self.resource].stages:
                found.append(report.resolved(resources.pop(self.resource).opened))
        self.opened, self.resource = None, ""

    def _blame(
        self, run: Stage, name: str, backlog: str, resources: dict[str, Resource], found: list[Incident]
    ) -> None:
        self.resource = name
        if name not in resources:
            cause, shift = f"The resource {name} limits the pipeline's throughput", self.waits[name].shift
            sign = backlog or f"a wait has grown from {seconds_text(shift.usual)} to {seconds_text(shift.level)}"
            summary = f"{cause}: {run.stage} spends {self._share(name):.0%} of its time waiting for it, and {sign}."
            resources[name] = Resource(report.incident("bottleneck", run, summary, cause, resource=name), [])
            found.append(resources[name].opened)
        resources[name].stages.append(run.stage)

    def _share(self, name: str) -> float:
        return min(1.0, self.waits[name].seconds / self.seconds) if name in self.waits and self.seconds else 0.0

    def _slowed(self, name: str) -> bool:
        if self._share(name) < NOTABLE_SHARE:
            return False
        shift = self.waits[name].shift
        return shift.score >= RESOLVED_BELOW or shift.latest > SUDDEN_GROWTH
