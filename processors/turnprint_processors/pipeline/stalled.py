"""stalled: a run is past its timeout, or far past its stage's usual time."""

import math

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.robust import Window
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

MIN_RUNS = 32
MIN_SECONDS = 10.0


def far_past_usual(latencies: Window | None) -> float:
    if latencies is None or latencies.count < MIN_RUNS:
        return math.inf
    slowest = latencies.high
    # The longer the tail, the further the next record may lie.
    tail = min(4.0, math.sqrt(slowest / latencies.median)) if latencies.median else 4.0
    return max(MIN_SECONDS, 10 * latencies.median, 3 * tail * slowest)


def overran(run: Stage, latencies: Window, holds_stalled_run: bool) -> Incident | None:
    """For a run that did end. It is the incident that was open while the run hung, now resolved."""
    seconds = run.latency or 0.0
    if run.timeout and seconds > run.timeout:
        measure = f"its timeout is {report.duration(run.timeout)}"
    elif seconds > MIN_SECONDS and seconds > far_past_usual(latencies) and not holds_stalled_run:
        measure = f"{report.duration(latencies.median)} is usual"
    else:
        return None
    return report.resolved(_incident(run, f"{run.stage} took {report.duration(seconds)}; {measure}."))


def hanging(run: Stage) -> Incident:
    """Its words do not depend on when it is noticed, so they are the same live and in a recording."""
    timeout = f" Its timeout is {report.duration(run.timeout)}." if run.timeout else ""
    return _incident(run, f"{run.stage} started and is long overdue: it hangs, or its process died.{timeout}")


def _incident(run: Stage, summary: str) -> Incident:
    return report.incident("stalled", run, summary, f"{run.stage} stalls")
