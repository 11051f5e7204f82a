"""How a detector words what it found."""

from msgspec.structs import replace

from turnprint_processors.pipeline.runs import StageEvent
from turnprint_schemas.findings import Incident, stable_id
from turnprint_schemas.kinds import KINDS
from turnprint_schemas.stage_events import Stage


def incident(kind: str, event: StageEvent, summary: str, cause: str, resource: str = "", passage: str = "") -> Incident:
    """Blames the event's stage, or else the resource."""
    run = event if isinstance(event, Stage) else None
    task_id = run.task_id if run else ""
    return Incident(
        id=stable_id(kind, event.pipeline, task_id, event.id, resource),
        task_id=task_id,
        kind=kind,
        severity=KINDS[kind].severity,
        time=event.time if kind == "stalled" else event.end,  # a stalled run has no end when it is first reported
        event_id=event.id,
        summary=summary,
        cause=cause,
        service=event.service,
        pipeline=event.pipeline,
        stage="" if resource else event.stage,
        resource=resource,
        site=run.site if run and not resource else "",
        passage=passage,
    )


def resolved(opened: Incident) -> Incident:
    return replace(opened, state="resolved")


def withdrawn(opened: Incident) -> Incident:
    return replace(opened, state="withdrawn")


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} s"


def size(count: float) -> str:
    for unit, length in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= length:
            return f"{count / length:.3g} {unit}"
    return f"{max(count, 0):.0f} bytes"
