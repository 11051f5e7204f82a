"""Plotly figures in one style. Plotly reads a little HTML in labels, so recorded text passes through label()."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from typing import Any

import htpy as h
import plotly.graph_objects as go
import streamlit as st

from turnprint_dashboard import words
from turnprint_dashboard.markup import show
from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.theme import SERIES

Trace = dict[str, Any]
BYTES = {"tickformat": "~s", "ticksuffix": "B"}
SHARES = {"tickformat": ".0%", "range": [-0.03, 1.03]}
# Streamlit draws a figure anew when its data changes, so a zoom would not outlast a refresh.
_AXIS = {"automargin": True, "zeroline": False, "fixedrange": True}
_X_AXIS = {**_AXIS, "showgrid": False, "tickangle": 0}
_Y_AXIS = {**_AXIS, "rangemode": "tozero", "nticks": 5}
_DASHES = ["solid", "6px,2px", "dot", "dashdot", "12px,3px"]
_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x"]
_FEW_POINTS = 20


def label(text: str, length: int = 40) -> str:
    return escape(words.shorten(words.visible(" ".join(text.split())), length), quote=False)


class TimeAxis:
    """A scope's buckets along x, in the browser's time zone, as Plotly has none."""

    def __init__(self, scope: Scope) -> None:
        self.step = scope.step
        self.per = f"per {words.duration(scope.step).replace('.0 ', ' ')}"
        ends = self.at([scope.buckets[0] - scope.step, scope.buckets[-1] + scope.step])
        self.layout = {"type": "date", "nticks": 5, "range": ends}

    def at(self, buckets: Iterable[int]) -> list[str]:
        zone = words.browser_zone()
        return [f"{datetime.fromtimestamp(it + self.step / 2, zone):%Y-%m-%d %H:%M:%S.%f}" for it in buckets]

    def bars(self, values: Mapping[int, object], name: str, colour: str, **more: object) -> Trace:
        return bars(self.at(values), [*values.values()], name, colour, width=self.step * 800, **more)

    def line(self, values: Mapping[int, object], name: str, series: int = 0) -> Trace:
        return line(self.at(values), [*values.values()], name, series)


def bars(x: Sequence[object], y: Sequence[object], name: str, colour: str, **more: object) -> Trace:
    return {"type": "bar", "x": list(x), "y": list(y), "name": label(name, 18), "marker": {"color": colour}, **more}


def line(x: Sequence[object], y: Sequence[object], name: str, series: int = 0, **more: object) -> Trace:
    """Series differ in dash and symbol too, for those who cannot tell their colours apart."""
    return {
        "type": "scatter",
        "x": list(x),
        "y": list(y),
        "name": label(name, 18),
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
    """With nothing to draw it says `missing`, or is left out if that is empty."""
    traces = [trace for trace in traces if any(value is not None for value in trace["y"])]
    if not traces and not missing:
        return
    key = chart_key(title)
    with st.container(key=f"card-{key}", gap=None, height="stretch"):
        show(h.div(".heading.small")[h.h3[title], h.span(".quiet")[remark]])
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
            "xaxis": _X_AXIS | (x or {}),
            "yaxis": _Y_AXIS | (y or {}),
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
