"""A task along its way: the timeline of stages and calls, and what grew meanwhile."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.figures import BYTES, Trace, bars, chart, chart_key, label, line
from turnprint_dashboard.queries.task import Task
from turnprint_dashboard.store import Row
from turnprint_dashboard.theme import GREY, INDIGO, SEVERITY_COLOURS, SEVERITY_SYMBOLS, TEAL

_MAX_LANES = 12
_MAX_MARKS = 400  # of each sort; more would only cover each other
_NEEDS_NO_ZOOM = 100
_LONG_PAUSE = 3600
_CALLS = "model calls"
T = TypeVar("T")


def timeline(task: Task, harm: dict[str, str], selected: str) -> None:
    steps = sorted([*task.runs, *task.calls], key=lambda step: step.at)
    untimed = _why_in_order(task, steps)
    timed = not untimed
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
        marks([call for call in task.calls if call.call_id not in harm], "call", color=INDIGO, size=8),
        *(
            marks(found, severity, color=colour, symbol=SEVERITY_SYMBOLS[severity], size=12)
            for severity, colour in reversed(SEVERITY_COLOURS.items())
            if (found := [step for step in steps if harm.get(_id(step)) == severity])
        ),
    ]
    if len(steps) <= _NEEDS_NO_ZOOM:  # moving the ring resets the zoom
        shown = [step for step in steps if _id(step) == selected]
        traces.append(marks(shown, "shown", symbol="circle-open", size=21, color=GREY))
    axis = {"ticksuffix": f" {unit}", "range": [-0.015 * end * scale, 1.015 * (end or 1) * scale]}
    chart(
        "Timeline",
        traces,
        remark="Click a call or a stage; drag to zoom." if timed else f"In order, not by time: {untimed}.",
        height=58 + 20 * len(lanes),
        margin={"l": 4, "r": 8, "t": 32, "b": 24},
        x={**(axis if timed else _whole_numbers(len(steps))), "fixedrange": False},
        y={"tickvals": [*places.values()], "ticktext": [f"{label(lane, 24)}  " for lane in lanes], "showgrid": False}
        | {"range": [len(lanes) - 0.5, -0.5]},
        on_select=_open("Timeline"),
        barmode="overlay",
        hovermode="closest",
        legend={"orientation": "h", "y": 1, "yanchor": "bottom", "x": 1, "xanchor": "right"},
    )


def _why_in_order(task: Task, steps: list[Row]) -> str:
    """Empty when the steps can be drawn against time."""
    span = steps[-1].at - steps[0].at
    # A recording without times was given the time of its import, which says only what came first.
    if not all(run.timed for run in task.runs) or (span < 1 and not any(step.latency for step in steps)):
        return "the recording has no times"
    pauses = sum(gap for a, b in pairwise(steps) if (gap := b.at - a.at - (a.latency or 0)) > _LONG_PAUSE)
    return f"long pauses fill most of its {words.duration(span)}" if pauses > 0.9 * span else ""


def along_the_way(task: Task) -> None:
    calls, runs = _thinned(task.calls), _thinned(task.runs)
    numbers = [call.number for call in calls]
    cached = [call.cache_read_tokens for call in calls]
    fresh = [None if call.input_tokens is None else call.input_tokens - call.cache_read_tokens for call in calls]
    order = [n for n, _ in _thinned(list(enumerate(task.runs, 1)))]
    names = [label(run.stage) for run in runs]
    by_call, by_run = _whole_numbers(len(calls)), _whole_numbers(len(runs))
    with st.container(key="charts"):
        if calls:
            turns = [line(numbers, [call.turn_count for call in calls], "messages")]
            chart("Turn count", turns, x=by_call, remark="by call", missing="")
            tokens = [
                bars(numbers, cached, "cached", TEAL),
                bars(numbers, fresh, "input", INDIGO),
                bars(numbers, [call.output_tokens for call in calls], "output", GREY),
            ]
            chart("Tokens", tokens, x=by_call, remark="by call", missing="")
        if runs:
            queues = [run.queue_length for run in runs]
            top = max(2, *(length or 0 for length in queues))
            axis = {"range": [-0.05 * top, 1.05 * top], **_whole_numbers(top)}
            chart(
                "Queue length",
                [line(order, queues, "waiting", hovertext=names)],
                x=by_run,
                y=axis,
                remark="by stage run",
                missing="",
            )
            sizes = [bars(order, [run.artifact_bytes for run in runs], "size", INDIGO, hovertext=names)]
            chart("Artifact size", sizes, x=by_run, y=BYTES, remark="by stage run", missing="")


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
