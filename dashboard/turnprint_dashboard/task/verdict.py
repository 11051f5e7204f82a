"""One sentence on what went wrong first in a task, and what was not checked."""

from collections import Counter
from collections.abc import Iterator

import htpy as h

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import glyph, kind_of
from turnprint_dashboard.queries.task import Task
from turnprint_dashboard.store import Row
from turnprint_schemas.findings import SEVERITIES
from turnprint_schemas.kinds import HISTORY_KINDS


def harm(incident: Row) -> int:
    return 0 if getattr(incident, "excused", False) else SEVERITIES.index(incident.severity)


def gravest_first(incident: Row) -> tuple[int, bool, bool]:
    """A rewrite explains the orphan and the cache miss that come with it."""
    return -min(1, harm(incident)), incident.kind == "cache_miss", incident.kind == "orphaned_tool"


def in_order(task: Task) -> list[Row]:
    """The incidents as they happened, with those that are only information last."""
    numbers = {call.call_id: call.number for call in task.calls}
    return sorted(task.incidents, key=lambda it: (not harm(it), it.at, numbers.get(it.event_id, 0), gravest_first(it)))


def worst_by_event(task: Task) -> dict[str, str]:
    return {incident.event_id: SEVERITIES[harm(incident)] for incident in sorted(task.incidents, key=harm)}


def sentence(task: Task) -> tuple[str, str]:
    """Its tone, and its words."""
    incidents = in_order(task)
    if incidents and harm(incidents[0]):
        return incidents[0].severity, incidents[0].summary
    if rewrites := [incident for incident in incidents if incident.kind in HISTORY_KINDS]:
        how = "as expected" if all(incident.excused for incident in rewrites) else "in minor ways"
        return "info", f"History changed only {how}. {rewrites[0].summary}"
    if not task.calls:
        return "good" if task.runs else "unknown", "No incident was found, and no model call was recorded."
    if unknown := sum(call.relation == "unknown" for call in task.calls):
        return "unknown", f"No rewrite was found, but {unknown:,} of {len(task.calls):,} calls could not be compared."
    if not any(call.parent_id for call in task.calls):
        return "good", "No call continued another, so there was no history to rewrite."
    return "good", f"History was intact across {words.plural(len(task.calls), 'call')}: nothing sent was rewritten."


def unchecked(task: Task) -> Iterator[str]:
    coverage = task.coverage
    answered = [call for call in task.calls if 200 <= call.status < 300]
    if count := sum(call.relation == "unknown" for call in task.calls):
        yield f"history of {words.plural(count, 'call')} (events are missing, or the format is unknown)"
    if count := sum(not call.replied for call in answered):
        yield f"replies of {words.plural(count, 'call')} (not recorded)"
    if count := sum(call.input_tokens is None for call in answered):
        yield f"prompt cache of {words.plural(count, 'call')} (no usage reported)"
    if coverage.scored < coverage.texts:
        why = "waiting, or no text" if coverage.guards else "it is not running"
        yield f"guard on {coverage.texts - coverage.scored:,} of {words.plural(coverage.texts, 'text')} ({why})"
    elif not coverage.texts:
        yield "guard (no text to score)"
    if not task.calls:
        yield "history (no calls recorded)"
    if not task.runs:
        yield "pipeline (no stages recorded)"
    elif not task.totals.goal:
        yield "goal drift (no goal recorded)"
    elif not coverage.scored:
        yield "goal drift (it runs with the guard)"


def verdict(task: Task) -> h.Element:
    tone, text = sentence(task)
    incidents = in_order(task)
    counts = Counter(incident.kind for incident in incidents)
    worst = {kind: max((it for it in incidents if it.kind == kind), key=harm) for kind in counts}
    missing = "; ".join(unchecked(task))
    failures = [
        words.plural(count, noun)
        for noun, count in [
            ("failed call", sum(not 200 <= call.status < 300 for call in task.calls)),
            ("failed stage run", sum(run.failed for run in task.runs)),
            ("rejected artifact", sum(run.valid is False for run in task.runs)),
            ("unfinished stage run", sum(not run.finished for run in task.runs)),
        ]
        if count
    ]
    return h.section(class_=["verdict", tone])[
        glyph(tone),
        h.div[
            h.p(".sentence")[text],
            h.div(".found")[
                (
                    h.a(".chip", href=url.here(incident=it.incident_id, at="", view="", page=""), title=it.cause)[
                        glyph(SEVERITIES[harm(it)]),
                        kind_of(it.kind).title,
                        counts[it.kind] > 1 and f" × {counts[it.kind]:,}",
                    ]
                    for it in worst.values()
                ),
                failures and h.span[f"It has {', '.join(failures)}."],
                h.span(".quiet")[f"Not checked: {missing}." if missing else "Every check ran."],
            ],
        ],
    ]
