"""Judges a recording that is complete."""

from collections import defaultdict
from collections.abc import Iterable

from turnprint_processors.pipeline.judge import PipelineJudge
from turnprint_processors.pipeline.runs import StageEvent
from turnprint_schemas.findings import Incident


def judge_recording(events: Iterable[StageEvent]) -> list[Incident]:
    """The incidents of every kind but goal_drift, each in its last state."""
    by_pipeline = defaultdict(list)
    for event in events:
        by_pipeline[event.pipeline].append(event)
    found: dict[str, Incident] = {}
    for pipeline, own in by_pipeline.items():
        judge = PipelineJudge(pipeline)
        found |= {incident.id: incident for incident in judge.add(own) + judge.settle()}
    return sorted(found.values(), key=lambda incident: (incident.time, incident.id))
