"""All that the detectors have learned of one pipeline. The same events in the same order give the same state.

It is saved as a checkpoint, which retention cannot reach into, so it must hold no recorded text.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import field

from turnprint_processors.pipeline import report, stalled
from turnprint_processors.pipeline.artifact_size import ArtifactSize, log_size
from turnprint_processors.pipeline.bottleneck import Bottleneck, Resource
from turnprint_processors.pipeline.drift import ArtifactDrift, LatencyDrift
from turnprint_processors.pipeline.duplicate_effect import DuplicateEffect
from turnprint_processors.pipeline.livelock import Livelock
from turnprint_processors.pipeline.out_of_order import OutOfOrder
from turnprint_processors.pipeline.queue_growth import QueueGrowth
from turnprint_processors.pipeline.rise import Rise
from turnprint_processors.pipeline.robust import Window
from turnprint_processors.pipeline.runs import MAX_QUEUE_LENGTH, StageEvent, waits
from turnprint_processors.pipeline.trail import Trail, Visit
from turnprint_processors.pipeline.validator_rejects import ValidatorRejects
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import QueueSample, Stage

MAX_STAGES = 500
MAX_TASKS = 5_000
MIN_BLOCK_SECONDS = 0.5
_UNCHANGING = (float, int, str, type(None), Incident)


class StageBaseline(msgspec.Struct, array_like=True):
    last_seen: float = 0.0
    depth: float = 0.0  # how many other stages a task has usually been through
    latencies: Window = field(default_factory=Window)
    size: ArtifactSize = field(default_factory=ArtifactSize)
    size_drift: ArtifactDrift = field(default_factory=ArtifactDrift)
    latency_drift: LatencyDrift = field(default_factory=LatencyDrift)
    queue: QueueGrowth = field(default_factory=QueueGrowth)
    bottleneck: Bottleneck = field(default_factory=Bottleneck)
    rejects: ValidatorRejects = field(default_factory=ValidatorRejects)
    livelock: Livelock = field(default_factory=Livelock)
    order: OutOfOrder = field(default_factory=OutOfOrder)

    @property
    def block_seconds(self) -> float:
        """A backlog lasts only if it outlasts several runs, however often it is measured."""
        return max(MIN_BLOCK_SECONDS, 2 * self.latencies.median)

    def lasting(self) -> list[Incident]:
        detectors = (self.size_drift, self.latency_drift, self.queue, self.bottleneck, self.rejects)
        return [detector.opened for detector in detectors if detector.opened]


class Baselines(msgspec.Struct, array_like=True):
    stages: dict[str, StageBaseline] = {}
    trails: dict[str, Trail] = {}  # the least recently seen first
    resources: dict[str, Resource] = {}
    effects: DuplicateEffect = field(default_factory=DuplicateEffect)
    own_stages: set[str] = set()  # those that no copy holds
    own_trails: set[str] = set()

    def copy(self) -> "Baselines":
        """The two share each stage and trail until one of them changes it, so that their number hardly matters."""
        self.own_stages, self.own_trails = set(), set()
        effects = DuplicateEffect(self.effects.newer.copy(), self.effects.older)
        return Baselines(self.stages.copy(), self.trails.copy(), _cloned(self.resources), effects)

    @property
    def size(self) -> int:
        """Roughly, in bytes, without the trails that it shares."""
        return 20_000 * len(self.stages) + 40 * (len(self.trails) + len(self.effects.newer))

    def judge(self, event: StageEvent, found: list[Incident]) -> None:
        if event.stage not in self.own_stages:
            self._own_stage(event.stage, found)
        stage = self.stages[event.stage]
        stage.last_seen = event.end
        if isinstance(event, QueueSample):
            if 0 <= event.length <= MAX_QUEUE_LENGTH:
                stage.queue.judge(event, event.length, event.capacity, stage.block_seconds, self._queues(), found)
            return
        run, trail = event, self._trail(event.task_id)
        visit = trail.visit(run.stage)
        self._judge_flow(run, stage, trail, visit, found)
        if run.artifact_bytes is not None and not run.error:
            size, given = log_size(run.artifact_bytes), trail.input_of(run.stage)
            odd = stage.size.judge(run, size, given, found)
            if visit.is_fresh_evidence:
                stage.size_drift.judge(run, size, given, stage.size, found)
            trail.note_output(run.stage, size, odd)
        if run.valid is not None:
            stage.rejects.judge(run, trail, visit, found)
        stage.livelock.judge(run, trail, visit, found)
        if run.seq is not None:
            stage.order.judge(run, run.seq, visit, found)
        if run.effect_key or run.effects:
            self.effects.judge(run, found)
        trail.last_stage, trail.last_end = run.stage, run.end if run.timed and run.latency is not None else None

    def lasting(self) -> list[Incident]:
        """The conditions that are open."""
        of_stages = [incident for stage in self.stages.values() for incident in stage.lasting()]
        return of_stages + [resource.opened for resource in self.resources.values()]

    def stall_limit(self, stage: str) -> float:
        return stalled.far_past_usual(self.stages[stage].latencies if stage in self.stages else None)

    def _judge_flow(self, run: Stage, stage: StageBaseline, trail: Trail, visit: Visit, found: list[Incident]) -> None:
        waited = waits(run)
        own_seconds = trail.own_seconds(run, sum(waited.values()))
        stage.bottleneck.measure(run, waited)
        if own_seconds is not None:
            holds_stalled_run = trail.stalled_inside == run.id
            if (overran := stalled.overran(run, stage.latencies, holds_stalled_run)) is not None:
                found.append(overran)
            if overran or holds_stalled_run:
                trail.stalled_inside = run.parent
            if not run.error:  # a quick failure says nothing of the usual time
                stage.latencies.add(run.latency or 0.0)
                if visit.is_fresh_evidence:
                    stage.latency_drift.judge(run, own_seconds, stage.bottleneck.resource_slowed, found)
        if visit.runs == 1:
            stage.depth += (len(trail.visits) - 1 - stage.depth) / 8
        if run.queue_length is not None:
            seconds = stage.block_seconds if run.timed else 0.0
            stage.queue.judge(run, run.queue_length, run.queue_capacity, seconds, self._queues(), found)
        elif run.timed and trail.last_end is not None and visit.runs == 1 and not run.parent:
            least = max(1.0, 10 * stage.latencies.median)
            stage.bottleneck.handovers.add(max(0.0, run.time - trail.last_end), run.end, stage.block_seconds, least)
        stage.bottleneck.judge(run, self._backlog(stage), self.resources, found)

    def _queues(self) -> Iterator[Rise]:
        for stage in self.stages.values():
            yield stage.queue.rise

    def _backlog(self, stage: StageBaseline) -> str:
        queue, handovers = stage.queue, stage.bottleneck.handovers.climb
        if not (queue.opened or queue.stays_full or handovers):
            return ""
        if any(other.queue.full_blocks and other.depth > stage.depth + 0.5 for other in self.stages.values()):
            return ""  # it is held back by a full queue further on
        if queue.opened or queue.stays_full:
            return "its queue keeps growing" if queue.opened else "its queue stays full"
        return f"the wait for its turn has grown to {report.duration(handovers.level if handovers else 0)}"

    def _trail(self, task_id: str) -> Trail:
        trail = self.trails.pop(task_id) if task_id in self.trails else Trail()
        if task_id not in self.own_trails:
            trail = trail.copy()
            self.own_trails.add(task_id)
        self.trails[task_id] = trail
        if len(self.trails) > MAX_TASKS:
            self.own_trails = {task_id}
            self.trails = dict(itertools.islice(self.trails.items(), MAX_TASKS // 10, None))
        return trail

    def _own_stage(self, name: str, found: list[Incident]) -> None:
        if name not in self.stages and len(self.stages) >= MAX_STAGES:
            # Names that never recur, such as those with an id in them, make way before the stages with a baseline.
            spare = sorted(
                self.stages, key=lambda n: (self.stages[n].livelock.reached[:1] > [1], self.stages[n].last_seen)
            )
            for forgotten in spare[: MAX_STAGES // 10]:
                stage = _cloned(self.stages.pop(forgotten))
                self.own_stages.discard(forgotten)
                stage.bottleneck.release(forgotten, self.resources, found)
                found += map(report.resolved, stage.lasting())
        self.stages[name] = _cloned(self.stages[name]) if name in self.stages else StageBaseline()
        self.own_stages.add(name)


def _cloned(value: Any) -> Any:
    """Several times quicker than deepcopy(), because the items of the detectors' lists never change."""
    if isinstance(value, msgspec.Struct):
        fields = [it if isinstance(it, _UNCHANGING) else _cloned(it) for it in msgspec.structs.astuple(value)]
        return type(value)(*fields)
    return {key: _cloned(it) for key, it in value.items()} if isinstance(value, dict) else value.copy()
