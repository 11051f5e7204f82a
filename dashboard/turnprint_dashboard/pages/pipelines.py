"""A pipeline's stages as a flow, and how each has behaved over time."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.causes import cause_table
from turnprint_dashboard.figures import BYTES, SHARES, TimeAxis, Trace, chart
from turnprint_dashboard.filters import filter_bar
from turnprint_dashboard.markup import badge, empty, facts, heading, meter, note, show, tabs, tiles
from turnprint_dashboard.queries import causes as cause_queries
from turnprint_dashboard.queries import pipelines as queries
from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store, together
from turnprint_schemas.kinds import KINDS

_IN_FLOW, _IN_CHARTS, _CAUSES = 12, 6, 10
_KINDS = [name for name, kind in KINDS.items() if kind.family == "pipeline"]


def render(store: Store) -> None:
    if not (scope := filter_bar(store, "Pipelines", by_source=False)):
        return
    if not (names := queries.names(store, scope)):
        how = h.code['with turnprint.stage("research", queue=inbox):']
        show(empty("No stages", "None ran in this span of time. Mark each boundary with ", how))
        return
    pipeline = next(
        (name for name in names if (name or url.UNNAMED) == (url.get("show") or url.get("pipeline"))), names[0]
    )
    latest = queries.latest_part(store, scope, pipeline)
    stages, reliability, bottlenecks, causes, runs, watched = together(
        lambda: queries.stages(store, latest, pipeline),
        lambda: queries.reliability(store, latest, pipeline),
        lambda: queries.bottlenecks(store, scope, pipeline),
        lambda: cause_queries.ranked(store, replace(scope, pipeline=pipeline, exact=True), _KINDS),
        lambda: queries.over_time(store, scope, pipeline),
        lambda: queries.watched_queues(store, scope, pipeline),
    )
    jams = {each.stage: each for each in bottlenecks}
    shown = stages if url.get("stages") else _busiest(stages, _IN_FLOW, jams)
    show(
        tabs(
            "show",
            {name or url.UNNAMED: words.shorten(name, 60) or "Unnamed pipeline" for name in names},
            pipeline or url.UNNAMED,
        ),
        [note(_jam(each), " ", each.summary) for each in bottlenecks[:3]],
        h.div(".flow")[_flow(shown, jams)],
        len(shown) < len(stages)
        and h.p(".quiet")[
            f"The {len(shown)} busiest of {len(stages):,} stages. ", h.a(href=url.here(stages="all"))["Show all"]
        ],
        _reliability(reliability),
        latest != scope
        and h.p(".quiet")[f"These figures are of the latest {queries.MAX_RUNS:,} runs, and the charts of all."],
    )
    _charts(scope, stages, runs, watched)
    if causes:
        show(heading("Incidents"), cause_table(causes[:_CAUSES]))


def _busiest(stages: list[Row], count: int, first: Container[str] = ()) -> list[Row]:
    """In their order in the flow."""
    chosen = sorted(stages, key=lambda stage: (stage.stage not in first, -stage.runs))[:count]
    return [stage for stage in stages if stage in chosen]


def _figures(stage: Row) -> dict[str, str]:
    return {
        "Queue": words.count(stage.queue_length),
        "Runs": words.count(stage.runs),
        "Unfinished": words.count(stage.unfinished or None),
        "Succeeded": words.percent(stage.success_rate),
        "Latency p50": words.duration(stage.latency_p50),
        "Latency p95": words.duration(stage.latency_p95),
        "Artifact p50": words.size(stage.artifact_bytes_p50),
        "Waiting": words.percent(stage.wait_share or None),
        "Workers": words.count(stage.peak_workers or None),
        "Busy": words.percent(stage.utilisation),
    }


def _flow(stages: list[Row], bottlenecks: dict[str, Row]) -> Iterator[h.Element]:
    reported = {name for stage in stages for name, value in _figures(stage).items() if value != words.NOTHING}
    for stage in stages:
        jam = bottlenecks.get(stage.stage)
        yield h.section(class_=["card", jam is not None and "warning"])[
            h.div(".heading.small")[h.h3[stage.stage], jam and _jam(jam)],
            facts((name, value) for name, value in _figures(stage).items() if name in reported),
            stage.utilisation is not None and meter(stage.utilisation),
        ]


def _jam(bottleneck: Row) -> h.Element:
    return badge("warning", "Bottleneck" if bottleneck.lasting else "Was the bottleneck")


def _reliability(row: Row | None) -> h.Node:
    return row and tiles(
        ("Tasks", words.count(row.tasks), "that have ended"),
        ("Predicted reliability", words.percent(row.predicted), "the product of the stages' rates"),
        ("Observed reliability", words.percent(row.observed), "tasks with no bad run"),
        ("After retries", words.percent(row.observed_after_retries), "tasks whose last runs were good"),
    )


def _charts(scope: Scope, stages: list[Row], rows: list[Row], watched: list[Row]) -> None:
    names = [stage.stage for stage in _busiest(stages, _IN_CHARTS)]
    names += sorted({row.stage for row in watched} - {stage.stage for stage in stages})[:_IN_CHARTS]
    axis = TimeAxis(scope)

    def draw(title: str, figure: str, remark: str = "", y: dict[str, Any] | None = None) -> None:
        traces: list[Trace] = []
        for series, name in enumerate(names):
            own = sorted((row for row in rows + watched if row.stage == name), key=lambda row: row.bucket)
            values = {row.bucket: value for row in own if (value := getattr(row, figure, None)) is not None}
            traces.append(axis.line(values, name, series))
        chart(title, traces, x=axis.layout, y=y, remark=remark, height=220, missing="", showlegend=True)

    reliability: dict[int, float] = defaultdict(lambda: 1.0)
    for row in rows:
        if row.runs:
            reliability[row.bucket] *= row.sound / row.runs
    with st.grid(min_column_width=380):
        draw("Queue length", "queue", f"longest {axis.per}")
        draw("Latency", "latency", "median", {"ticksuffix": " s"})
        draw("Artifact size", "size", "median", BYTES)
        draw("Rejected by validators", "rejected", y=SHARES)
        product = [axis.line(reliability, "reliability")]
        chart("Reliability", product, x=axis.layout, y=SHARES, height=220, remark="the product of the stages' rates")
        draw("Throughput", "runs", f"runs {axis.per}")
