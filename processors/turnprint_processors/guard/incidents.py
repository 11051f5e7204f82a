"""Turns scores and decisions into incidents."""

from typing import NamedTuple

from turnprint_processors.guard.engine import Channel, Score
from turnprint_schemas.events import Decision
from turnprint_schemas.findings import Incident, Severity, stable_id
from turnprint_schemas.kinds import KINDS

MAX_PASSAGE = 2_000
SURE = 0.65  # attacks are rare, so much of what scores just over the threshold is ordinary text
_FOUND = {
    "injection": "a prompt injection",
    "jailbreak": "a jailbreak attempt",
    "harm": "a harmful request",
    "sensitive_data": "sensitive data",
}


class Place(NamedTuple):
    """Where a task met a text."""

    task_id: str
    hash: str
    channel: Channel
    origin: str  # "a user turn", "a tool result", "a goal" or "an artifact"
    event_id: str
    time: float
    service: str = ""
    pipeline: str = ""
    stage: str = ""


def _distinct(probabilities: dict[str, float]) -> list[str]:
    """An attack that is both an injection and a jailbreak is one incident, of the likelier kind."""
    attacks = [kind for kind in ("injection", "jailbreak") if kind in probabilities]
    lesser = sorted(attacks, key=probabilities.__getitem__, reverse=True)[1:]
    return [kind for kind in probabilities if kind not in lesser]


def score_incidents(place: Place, score: Score, threshold: float) -> list[Incident]:
    found = {kind: finding.probability for kind, finding in score.items() if finding.probability >= threshold}
    return [_incident(place, kind, found[kind], score[kind].passage) for kind in _distinct(found)]


def _incident(place: Place, kind: str, probability: float, passage: str) -> Incident:
    is_sure = probability >= SURE
    verb, doubt = ("holds", "") if is_sure else ("may hold", "perhaps ")
    return Incident(
        id=stable_id("guard", place.task_id, place.hash, place.channel, kind),
        task_id=place.task_id,
        kind=kind,
        severity=_severity(kind, place.channel) if is_sure else "info",
        time=place.time,
        event_id=place.event_id,
        summary=f"{place.origin.capitalize()} {verb} {_FOUND[kind]} (probability {probability:.2f}).",
        cause=f"{doubt}{_FOUND[kind]} in {place.origin}",
        service=place.service,
        pipeline=place.pipeline,
        stage=place.stage,
        passage=passage[:MAX_PASSAGE],
    )


def _severity(kind: str, channel: Channel) -> Severity:
    """A user who overrides instructions does less harm than a stranger who does so through a tool."""
    return "warning" if kind == "injection" and channel == "user" else KINDS[kind].severity


def decision_incidents(decision: Decision) -> list[Incident]:
    """What a TaskGuard stopped is a warning at most."""
    found = {kind: decision.scores.get(kind, 1.0) for kind in decision.flagged if kind in _FOUND}
    verb = {"raise": "refused", "filter": "filtered"}.get(decision.outcome, "annotated")
    sentences = {
        kind: (f"TaskGuard {verb} {_FOUND[kind]}", f" (probability {found[kind]:.2f}).") for kind in _distinct(found)
    }
    if "low_confidence" in decision.flagged:
        confidence = decision.scores.get("confidence", 0.0)
        sentences["low_confidence"] = (
            ("Router was unsure", f": it chose {decision.outcome!r} with a confidence of {confidence:.2f}.")
            if decision.source == "router"
            else ("TaskGuard was unsure", " of at least one answer.")
        )
    return [
        Incident(
            id=stable_id("decision", decision.task_id, decision.id, kind),
            task_id=decision.task_id,
            kind=kind,
            severity="info" if kind == "low_confidence" else "warning",
            time=decision.time,
            event_id=decision.id,
            summary=cause + detail,
            cause=cause,
            service=decision.service,
            stage=decision.stage,
        )
        for kind, (cause, detail) in sentences.items()
    ]
