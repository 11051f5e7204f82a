"""Causes as a table, for every page that lists them."""

from collections.abc import Sequence

import htpy as h

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import badge, kind_of, lead_cell, sparkline, table, when
from turnprint_dashboard.store import Row

_STATUS_TONES = {"open": "info", "reopened": "warning", "recovered": "good", "resolved": "good", "expected": "info"}


def cause_table(causes: list[Row]) -> h.Element:
    columns = ["Severity", "Cause", "Trend", "", ">Count", ">Tasks", ">Money lost", ">Last seen"]
    return table(columns, (_row(cause) for cause in causes))


def _row(cause: Row) -> list[h.Node]:
    about = " · ".join(filter(None, [kind_of(cause.kind).title, cause.service]))
    status = cause.status != "open" and [status_badge(cause.status), " "]
    return [
        badge(cause.severity),
        lead_cell(title(cause), url.to("incidents", cause=cause.cause_id), status, about),
        sparkline(cause.trend, cause.severity),
        h.span(".quiet")[direction(cause.trend)],
        words.count(cause.incidents),
        words.count(cause.tasks),
        money_lost([cause]),
        when(cause.last_seen),
    ]


def title(cause: Row) -> str:
    if kind_of(cause.kind).family == "pipeline":  # it may begin with a stage's own name
        return str(cause.cause)
    return str(cause.cause[:1].upper() + cause.cause[1:])


def status_badge(status: str) -> h.Element:
    return badge(_STATUS_TONES[status], status)


def money_lost(causes: list[Row]) -> str:
    if not any(cause.tokens or cause.cost for cause in causes):
        return words.NOTHING
    return words.money(sum(cause.cost or 0 for cause in causes), any(cause.unpriced for cause in causes))


def direction(counts: Sequence[int]) -> str:
    """Compares the halves of the span, and stays silent on what chance could explain."""
    half = len(counts) // 2
    early, late = sum(counts[:half]), sum(counts[len(counts) - half :])
    if abs(late - early) < max(2 * (late + early) ** 0.5, (late + early) / 5, 1):
        return ""
    return "↗ rising" if late > early else "↘ falling"
