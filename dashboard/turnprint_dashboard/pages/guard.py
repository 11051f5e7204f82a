"""Violations, and how the guard's scores are spread."""

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.causes import cause_table
from turnprint_dashboard.figures import bars, chart
from turnprint_dashboard.filters import filter_bar
from turnprint_dashboard.guard_status import guard_status
from turnprint_dashboard.markup import badge, empty, heading, kind_of, lead_cell, show, table, when
from turnprint_dashboard.queries import causes as cause_queries
from turnprint_dashboard.queries import guard as queries
from turnprint_dashboard.store import Row, Store, together
from turnprint_dashboard.theme import INDIGO
from turnprint_schemas.kinds import KINDS

_LISTED = 10
_KINDS = [name for name, kind in KINDS.items() if kind.family == "guard"]


def render(store: Store) -> None:
    if not (scope := filter_bar(store, "Guard")):
        return
    causes, latest, (bins, every), workers = together(
        lambda: cause_queries.ranked(store, scope, _KINDS),
        lambda: cause_queries.examples(store, scope, "kind IN {kinds:Array(String)}", _LISTED, kinds=[*queries.SCORES]),
        lambda: queries.distributions(store, scope),
        lambda: queries.workers(store),
    )
    show(
        guard_status(workers),
        heading("Violations"),
        cause_table(causes[:_LISTED])
        if causes
        else empty("No violation found", "That says nothing of texts that were not scored."),
        heading(
            "Scores",
            "texts by probability, on a log scale, of all services",
            every > 1 and f", estimated from one text in {every:,}",
        ),
    )
    charts = st.container()
    if latest:
        show(heading("Latest passages"), table(["Kind", "Passage and task", ">When"], map(_passage, latest)))
    with charts, st.grid(4, min_column_width=220):
        for name, counts in bins.items():
            _histogram(name, {place: count * every for place, count in counts.items()})


def _histogram(name: str, counts: dict[int, int]) -> None:
    unscored = counts.pop(-1, 0)
    middles = [(place + 0.5) / queries.BINS for place in counts]
    chart(
        kind_of(name).title,
        [bars(middles, list(counts.values()), "texts", INDIGO, width=0.9 / queries.BINS)],
        x={"range": [0, 1], "dtick": 0.25},
        y={"type": "log", "dtick": 1, "range": [-0.3, len(str(max(counts.values(), default=1)))], "tickformat": "~s"},
        remark=f"{words.count(sum(counts.values()))} scored" + (f", {words.count(unscored)} not" if unscored else ""),
        missing="Not scored.",
    )


def _passage(incident: Row) -> list[h.Node]:
    link = url.to_incident(incident)
    text = h.span(".text.excerpt")[words.shorten(incident.passage, 260)] if incident.passage else incident.summary
    return [
        badge(incident.severity, kind_of(incident.kind).title),
        lead_cell(text, link, incident.task_id),
        when(incident.time),
    ]
