"""Whether the guard is at work, in a sentence."""

import htpy as h

from turnprint_dashboard import words
from turnprint_dashboard.markup import glyph
from turnprint_dashboard.store import Row

_NOT_RUNNING = {
    "loading": "is loading its model",
    "failed": "could not load its model",
    "silent": "has stopped reporting",
}


def guard_status(workers: list[Row]) -> h.Element:
    """`workers` are the rows of the view, the latest first."""
    running = [worker for worker in workers if worker.state == "running"]
    if running:
        latest = running[0]
        tone = "warning" if latest.backlog and latest.oldest_wait > 60 else "good"
        oldest = words.duration(latest.oldest_wait)
        waiting = f"{words.plural(latest.backlog, 'text')} not scored yet, the oldest for {oldest}."
        text = f"The guard is running. {waiting if latest.backlog else 'No text is waiting.'}"
        detail = f"{words.plural(len(running), 'worker')}, with {latest.model}"
    else:
        tone = "critical" if workers and workers[0].state in ("failed", "silent") else "unknown"
        text = f"The guard {_NOT_RUNNING.get(workers[0].state if workers else '', 'is off')}: new texts are not scored."
        detail = workers[0].error if workers else ""
    return h.section(class_=["verdict", tone])[glyph(tone), h.div[h.p[h.b[text]], h.p(".quiet")[detail]]]
