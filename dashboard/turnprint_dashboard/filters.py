"""The filters above a page: time, service and pipeline."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import show
from turnprint_dashboard.queries import scope as queries
from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Store
from turnprint_dashboard.welcome import welcome

RANGES = {"1h": 3600, "24h": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
LABELS = {"1h": "1 h", "24h": "24 h", "7d": "7 d", "30d": "30 d", "all": "All", "dates": "Dates"}


def filter_bar(store: Store, title: str, default: str = "24h", by_source: bool = True) -> Scope | None:
    """Draws the page's title and filters. If the store is empty it draws the welcome instead, and gives None."""
    if not (extent := queries.extent(store)):
        welcome()
        return None
    first, last = extent
    now = time.time()
    dates = parse_dates(url.get("range"))
    chosen = "dates" if dates else url.get("range")
    if not dates and chosen not in (*RANGES, "all"):
        chosen = default if last > now - RANGES.get(default, 0) else "all"

    def encode(choice: str) -> str:
        return _spell([_day(max(first, last - RANGES["7d"])), _day(last)]) if choice == "dates" else choice

    with st.container(horizontal=True, vertical_alignment="center"):
        older = chosen in RANGES and first < now - RANGES[chosen]
        show(h.div(".heading.small")[h.h1[title], older and _older(first, now - RANGES[chosen])])
        st.segmented_control(
            "Time",
            LABELS,
            format_func=LABELS.__getitem__,
            required=True,
            label_visibility="collapsed",
            **url.mirror("range", chosen, encode),
        )
        if dates:
            _date_picker(dates)
        for name in ("service", "pipeline") if by_source else ():
            _source_picker(store, name)

    if dates:
        since, until = _midnight(dates[0]), _midnight(dates[1] + timedelta(days=1))
    elif chosen == "all":
        since, until = first - 1, last + 1
        until = max(until, now) if last > now - RANGES["24h"] else until + (until - since) / queries.BUCKETS
    else:
        # A clock that runs a little fast must not hide what just happened.
        since, until = now - RANGES[chosen], max(now, min(last + 1, now + 900))
        if since < first < until:
            since = min(first - 1, until - 60)  # a store that is minutes old fills its charts
    return Scope(since, until, url.get("service"), url.get("pipeline")) if by_source else Scope(since, until)


def parse_dates(text: str) -> tuple[date, date] | None:
    with suppress(ValueError):
        first, last = sorted(date.fromisoformat(part) for part in text.split(".."))
        if first.year >= 1970 and last.year <= 2100:
            return first, last
    return None


def _source_picker(store: Store, name: str) -> None:
    def shown(value: str) -> str:
        return words.visible(value) or f"All {name}s"

    names = sorted(queries.names(store, name) | {url.get(name), ""})
    if len(names) > 1:
        mirror = url.mirror(name, url.get(name))
        st.selectbox(name.capitalize(), names, format_func=shown, width=170, label_visibility="collapsed", **mirror)


def _date_picker(dates: tuple[date, date]) -> None:
    def picked() -> None:
        if len(days := st.session_state[key]) == 2:
            url.put("range", _spell(days))

    key = f"dates-{_spell(dates)}"
    limits: dict[str, Any] = {"min_value": date(1970, 1, 1), "max_value": date(2100, 12, 31)}
    st.date_input("Dates", dates, key=key, on_change=picked, label_visibility="collapsed", width=230, **limits)


def _older(first: float, since: float) -> h.Element:
    days = _spell([_day(first), max(_day(first), _day(since) - timedelta(days=1))])
    return h.p(".quiet")[
        f"Older recordings go back to {_day(first)}: ",
        h.a(href=url.here(range="all", page=""))["show all"],
        " or ",
        h.a(href=url.to("tasks", range=days))["list their tasks"],
        ".",
    ]


def _spell(days: Sequence[date]) -> str:
    return "..".join(day.isoformat() for day in days)


def _day(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, words.browser_zone()).date()


def _midnight(day: date) -> float:
    return max(0.0, datetime(day.year, day.month, day.day, tzinfo=words.browser_zone()).timestamp())
