"""A task along its way: the timeline of stages and calls, and what grew meanwhile."""

from collections.abc import Callable
from typing import TypeVar

import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.figures import Trace, bars, chart, chart_key, label, line
from turnprint_dashboard.queries.task import Task
from turnprint_dashboard.store import Row
from turnprint_dashboard.theme import GREY, INDIGO, SEVERITY_COLOURS, SEVERITY_SYMBOLS, TEAL

_MAX_LANES = 12
_MAX_MARKS = 400  # of each sort; more would only cover each other
_CALLS = "model calls"
T = TypeVar("T")


def timeline(task: Task, harm: dict[str, str], selected: str) -> None:
    steps = sorted([*task.runs, *task.calls], key=lambda step: step.at)
    # A recording without times was given the time of its import, which says only what came first.
    timed = all(run.timed for run in task.runs) and (steps[-1].at - steps[0].at >= 1 or any(s.latency for s in steps))
    starts = {_id(step): step.at - steps[0].at if timed else n for n, step in enumerate(steps, 1)}
    end = max(starts[_id(step)] + (step.latency or 0) * timed for step in steps)
    unit, length = next(((u, n) for u, n in (("d", 86_400), ("h", 3600), ("min", 60)) if end > 5 * n), ("s", 1))
    scale = 1 / length if timed else 1
    lanes = list(dict.fromkeys(step.stage or _CALLS for step in steps))
    if len(lanes) > _MAX_LANES:
        lanes[_MAX_LANES - 1 :] = ["others"]
    places = {lane: n for n, lane in enumerate(lanes)}

    def marks(rows: list[Row], name: str, **marker: object) -> Trace:
        rows = _thinned(rows)
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": [starts[_id(row)] * scale for row in rows],
            "y": [places.get(row.stage or _CALLS, len(lanes) - 1) for row in rows],
            "customdata": [[_id(row)] for row in rows],
            "hovertext": [_hover(row) for row in rows],
            "hoverinfo": "text",
            "marker": marker,
            "unselected": {"marker": {"opacity": 1}},
        }

    def spans(rows: list[Row], name: str, **marker: object) -> Trace:
        trace, rows = marks(rows, name, **marker), _thinned(rows)
        lengths = [row.latency if row.finished else end - starts[row.run_id] for row in rows]
        least = (end or 1) / 150 if timed else 0.7
        widths = [max(least, (seconds or 0) * timed) * scale for seconds in lengths]
        base = [start - (not timed) * least / 2 for start in trace["x"]]
        del trace["mode"]
        return trace | {"type": "bar", "orientation": "h", "base": base, "x": widths, "width": 0.72}

    sound = [run for run in task.runs if run.finished and not run.failed and run.valid is not False]
    unsound = [run for run in task.runs if not run.finished or run.failed or run.valid is False]
    traces = [
        spans(sound, "stage", color="rgba(20,163,148,.35)", line={"color": TEAL, "width": 1}),
        spans(unsound, "failed or unfinished", color="rgba(221,143,11,.5)", pattern={"shape": "/"}),
        marks(task.calls, "call", color=INDIGO, size=8),
        *(
            marks(found, severity, color=colour, symbol=SEVERITY_SYMBOLS[severity], size=12)
            for severity, colour in SEVERITY_COLOURS.items()
            if (found := [step for step in steps if harm.get(_id(step)) == severity])
        ),
        marks([step for step in steps if _id(step) == selected], "shown", symbol="circle-open", size=21, color=GREY),
    ]
    chart(
        "Timeline",
        traces,
        remark="Click a call or a stage; drag to zoom." if timed else "In order: the recording has no times.",
        height=58 + 26 * len(lanes),
        x={"ticksuffix": f" {unit}"} if timed else _whole_numbers(len(steps)),
        y={"tickvals": [*places.values()], "ticktext": [f"{label(lane, 24)} " for lane in lanes], "zeroline": False}
        | {"range": [len(lanes) - 0.5, -0.5]},
        on_select=_open("Timeline"),
        barmode="overlay",
        hovermode="closest",
        legend={"orientation": "h", "y": 1, "yanchor": "bottom", "x": 1, "xanchor": "right"},
    )


def along_the_way(task: Task) -> None:
    calls, runs = _thinned(task.calls), _thinned(task.runs)
    numbers = [call.number for call in calls]
    cached = [call.cache_read_tokens for call in calls]
    fresh = [None if call.input_tokens is None else call.input_tokens - call.cache_read_tokens for call in calls]
    order = [n for n, _ in _thinned(list(enumerate(task.runs, 1)))]
    names = {"hovertext": [label(run.stage) for run in runs]}
    by_call = {"title": "call", **_whole_numbers(len(calls))}
    by_run = {"title": "stage run", **_whole_numbers(len(runs))}
    if len(runs) <= 6:
        by_run |= {"tickvals": order, "ticktext": [label(run.stage, 8) for run in runs]}
    with st.grid(4 if calls and runs else 2, min_column_width=220):
        if calls:
            chart("Turn count", [line(numbers, [call.turn_count for call in calls], "messages")], x=by_call)
            tokens = [
                bars(numbers, cached, "cached", TEAL),
                bars(numbers, fresh, "input", INDIGO),
                bars(numbers, [call.output_tokens for call in calls], "output", GREY),
            ]
            chart("Tokens", tokens, x=by_call)
        if runs:
            chart(
                "Queue length", [bars(order, [run.queue_length for run in runs], "waiting", INDIGO, **names)], x=by_run
            )
            sizes = [bars(order, [run.artifact_bytes for run in runs], "size", INDIGO, **names)]
            chart("Artifact size", sizes, x=by_run, y={"tickformat": "~s", "ticksuffix": "B"})


def _open(title: str) -> Callable[[], None]:
    def select() -> None:
        for point in st.session_state[chart_key(title)]["selection"]["points"][:1]:
            url.put("incident", "")
            url.put("at", str(point["customdata"][0]))

    return select


def _thinned(rows: list[T]) -> list[T]:
    return rows[:: -(-len(rows) // _MAX_MARKS) or 1]


def _whole_numbers(count: int) -> dict[str, object]:
    return {"dtick": 1} if count <= 8 else {}


def _id(step: Row) -> str:
    return str(getattr(step, "call_id", None) or step.run_id)


def _hover(step: Row) -> str:
    if hasattr(step, "call_id"):
        what = f"Call {step.number}: {label(step.model)}, {words.plural(step.turn_count, 'message')}"
    else:
        what = label(step.stage) + ("" if step.finished else ", unfinished")
    return what if step.latency is None else f"{what}, {words.duration(step.latency)}"
