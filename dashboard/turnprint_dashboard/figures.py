"""Plotly figures in one style. Plotly reads a little HTML in labels, so recorded text passes through label()."""

from collections.abc import Callable, Sequence
from datetime import datetime
from html import escape
from typing import Any

import htpy as h
import plotly.graph_objects as go
import streamlit as st

from turnprint_dashboard import words
from turnprint_dashboard.markup import show
from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row
from turnprint_dashboard.theme import SERIES

Trace = dict[str, Any]
_DASHES = ["solid", "dash", "dot", "dashdot", "longdash"]
_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x"]
_FEW_POINTS = 40


def label(text: str, length: int = 40) -> str:
    return escape(words.shorten(words.visible(" ".join(text.split())), length), quote=False)


def over_time(scope: Scope, rows: list[Row]) -> tuple[list[str], dict[str, Any], str]:
    """The rows' buckets as x values, the axis for them, and a bucket's length in words."""
    zone = words.browser_zone()

    def middle(bucket: float) -> str:  # in the browser's time, as Plotly has no time zones
        return f"{datetime.fromtimestamp(bucket + scope.step / 2, zone):%Y-%m-%d %H:%M:%S.%f}"

    ends = [middle(scope.buckets[0] - scope.step), middle(scope.buckets[-1] + scope.step)]
    per = f"per {words.duration(scope.step).replace('.0 ', ' ')}"
    return [middle(row.bucket) for row in rows], {"type": "date", "nticks": 5, "range": ends}, per


def bars(x: Sequence[object], y: Sequence[object], name: str, colour: str, **more: object) -> Trace:
    return {"type": "bar", "x": list(x), "y": list(y), "name": label(name), "marker": {"color": colour}, **more}


def line(x: Sequence[object], y: Sequence[object], name: str, series: int = 0, **more: object) -> Trace:
    """Series differ in dash and symbol too, for those who cannot tell their colours apart."""
    return {
        "type": "scatter",
        "x": list(x),
        "y": list(y),
        "name": label(name),
        "mode": "lines+markers" if len(x) <= _FEW_POINTS else "lines",
        "line": {"color": SERIES[series % len(SERIES)], "dash": _DASHES[series % len(_DASHES)], "width": 2},
        "marker": {"symbol": _SYMBOLS[series % len(_SYMBOLS)], "size": 6},
        **more,
    }


def chart(
    title: str,
    traces: list[Trace],
    *,
    x: dict[str, Any] | None = None,
    y: dict[str, Any] | None = None,
    height: int = 190,
    remark: str = "",
    missing: str = "Not reported.",
    on_select: Callable[[], None] | None = None,
    **layout: object,
) -> None:
    key = chart_key(title)
    with st.container(key=f"card-{key}", gap=None, height="stretch"):
        show(h.div(".heading.small")[h.h3[title], h.span(".quiet")[remark]])
        traces = [trace for trace in traces if any(value is not None for value in trace["y"])]
        if not traces:
            show(h.p(".quiet.no-data")[missing])
            return
        whole = {
            "template": "none",
            "height": height,
            "margin": {"l": 4, "r": 8, "t": 8, "b": 4},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "showlegend": len(traces) > 1,
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0, "traceorder": "normal"},
            "hovermode": "x unified",
            "barmode": "stack",
            "uirevision": str(st.query_params.to_dict()),  # a refresh keeps the zoom
            "xaxis": {"automargin": True, "showgrid": False, "zeroline": False, "tickangle": 0, **(x or {})},
            "yaxis": {"automargin": True, "rangemode": "tozero", "fixedrange": True, "nticks": 5, **(y or {})},
            **layout,
        }
        st.plotly_chart(
            go.Figure({"data": traces, "layout": whole}),
            key=key,
            height=height,
            alt=title,
            config={"displayModeBar": False},
            on_select=on_select or "ignore",
            selection_mode="points",
        )


def chart_key(title: str) -> str:
    return "chart-" + "-".join(title.lower().split())
