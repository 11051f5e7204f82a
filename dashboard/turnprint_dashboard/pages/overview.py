"""What needs attention now."""

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.causes import cause_table, money_lost
from turnprint_dashboard.figures import SHARES, TimeAxis, chart
from turnprint_dashboard.filters import filter_bar
from turnprint_dashboard.markup import empty, heading, show, tiles
from turnprint_dashboard.queries import causes as cause_queries
from turnprint_dashboard.queries import traffic
from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store, together
from turnprint_dashboard.theme import INDIGO, RED

_LISTED = 8


def render(store: Store) -> None:
    if not (scope := filter_bar(store, "Overview")):
        return
    causes, buckets = together(lambda: cause_queries.ranked(store, scope), lambda: traffic.over_time(store, scope))
    active = [cause for cause in causes if cause.status in cause_queries.ACTIVE]
    total = traffic.total(buckets)
    critical = sum(cause.severity == "critical" for cause in active)
    show(
        tiles(
            ("Open causes", words.count(len(active)), f"{critical:,} critical"),
            ("Calls", words.count(total.calls), f"{words.count(total.failures)} failed"),
            ("Cache hit rate", words.percent(traffic.hit_rate(total)), f"of {words.count(total.tokens)} input tokens"),
            (
                "Spend",
                words.money(total.spend, total.unpriced > 0),
                f"{words.count(total.unpriced)} with no known price" if total.unpriced else "at list prices",
            ),
            (
                "Money lost",
                money_lost(causes),
                f"{words.count(sum(cause.tokens for cause in causes))} tokens paid again",
            ),
        ),
        heading(
            "Needs attention",
            causes and h.a(href=url.to("incidents"))[f"All {words.plural(len(active), 'open cause')} →"],
        ),
        cause_table(active[:_LISTED])
        if active
        else empty(
            "Nothing needs attention",
            "No cause is open in this span of time. ",
            h.a(href=url.to("tasks"))["See the tasks"],
        ),
    )
    _charts(scope, buckets)


def _charts(scope: Scope, buckets: list[Row]) -> None:
    axis = TimeAxis(scope)
    calls = [axis.bars({row.bucket: row.calls - row.failures for row in buckets}, "answered", INDIGO)]
    failures = {row.bucket: row.failures for row in buckets if row.failures}
    calls.append(axis.bars(failures, "failed", RED, marker_pattern_shape="/"))
    rates = axis.line({row.bucket: traffic.hit_rate(row) for row in buckets}, "hit rate")
    spend = axis.bars({row.bucket: row.spend for row in buckets}, "spend", INDIGO)
    with st.grid(3, min_column_width=280):
        chart("Calls", calls, x=axis.layout, remark=axis.per, missing="No calls.")
        chart("Cache hit rate", [rates], x=axis.layout, y=SHARES, missing="No call reported its usage.")
        chart("Spend", [spend], x=axis.layout, y={"tickprefix": "$"}, remark=axis.per, missing="No price is known.")
