"""A pipeline's stages as a flow, and how each has behaved over time."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.causes import cause_table
from turnprint_dashboard.figures import Trace, chart, line, over_time
from turnprint_dashboard.filters import filter_bar
from turnprint_dashboard.markup import badge, empty, facts, heading, meter, note, show, tabs, tiles
from turnprint_dashboard.queries import causes as cause_queries
from turnprint_dashboard.queries import pipelines as queries
from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store
from turnprint_schemas.kinds import KINDS

_IN_FLOW, _IN_CHARTS, _CAUSES = 40, 7, 10
_KINDS = [name for name, kind in KINDS.items() if kind.family == "pipeline"]


def render(store: Store) -> None:
    if not (scope := filter_bar(store, "Pipelines", by=())):
        return
    if not (names := queries.names(store, scope)):
        how = h.code['with turnprint.stage("research", queue=inbox):']
        show(empty("No stages", "None ran in this span of time. Mark each boundary with ", how))
        return
    pipeline = next((name for name in names if (name or " ") == (url.get("show") or url.get("pipeline"))), names[0])
    stages = queries.stages(store, scope, pipeline)
    bottlenecks = queries.bottlenecks(store, pipeline)
    causes = cause_queries.ranked(store, replace(scope, pipeline=pipeline, exact=True), _KINDS)
    show(
        tabs("show", {name or " ": words.shorten(name, 60) or "Unnamed pipeline" for name in names}, pipeline or " "),
        [note(badge("warning", "Bottleneck"), " ", each.summary) for each in bottlenecks[:3]],
        h.div(".flow")[_flow(stages[:_IN_FLOW], {each.stage for each in bottlenecks})],
        len(stages) > _IN_FLOW and note(f"The first {_IN_FLOW} of {len(stages):,} stages are shown."),
        _reliability(queries.reliability(store, scope, pipeline)),
    )
    charts = st.container()
    if causes:
        show(heading("Incidents"), cause_table(causes[:_CAUSES]))
    with charts:
        _charts(store, scope, pipeline, stages)


def _flow(stages: list[Row], bottlenecks: set[str]) -> Iterator[h.Element]:
    for place, stage in enumerate(stages):
        if place or stage.queue_length is not None:
            waiting = stage.queue_length is not None and [h.b[f"{stage.queue_length:,}"], h.small["queued"]]
            yield h.div(".arrow")[waiting, h.span["⟶"]]
        jammed = stage.stage in bottlenecks
        yield h.section(class_=["card", jammed and "warning"])[
            h.div(".heading.small")[h.h3[stage.stage], jammed and badge("warning", "Bottleneck")],
            facts(
                [
                    ("Runs", [words.count(stage.runs), stage.unfinished > 0 and f" ({stage.unfinished:,} open)"]),
                    ("Succeeded", words.percent(stage.success_rate)),
                    ("Median latency", words.duration(stage.latency_p50)),
                    ("95th percentile", words.duration(stage.latency_p95)),
                    ("Median artifact", words.size(stage.artifact_bytes_p50)),
                    ("Waiting", words.percent(stage.wait_share)),
                ]
            ),
            stage.utilisation is not None
            and h.p(".quiet.small")[
                meter(stage.utilisation),
                f" {words.percent(stage.utilisation)} busy, {words.plural(stage.peak_workers, 'worker')}",
            ],
        ]


def _reliability(row: Row | None) -> h.Node:
    return row and tiles(
        ("Tasks", words.count(row.tasks), "that have ended"),
        ("Predicted reliability", words.percent(row.predicted), "the product of the stages' rates"),
        ("Observed reliability", words.percent(row.observed), "tasks with no bad run"),
        ("After retries", words.percent(row.observed_after_retries), "tasks whose last runs were good"),
    )


def _charts(store: Store, scope: Scope, pipeline: str, stages: list[Row]) -> None:
    rows, watched = queries.over_time(store, scope, pipeline), queries.watched_queues(store, scope, pipeline)
    busiest = {stage.stage for stage in sorted(stages, key=lambda stage: -stage.runs)[:_IN_CHARTS]}
    names = [stage.stage for stage in stages if stage.stage in busiest]
    names += sorted({row.stage for row in watched} - {stage.stage for stage in stages})[:_IN_CHARTS]
    _, axis, per = over_time(scope, [])

    def by_stage(figure: str, *sources: list[Row]) -> list[Trace]:
        traces = []
        for series, name in enumerate(names):
            own: list[Row] = next(filter(None, ([row for row in it if row.stage == name] for it in sources)), [])
            traces.append(line(over_time(scope, own)[0], [getattr(row, figure) for row in own], name, series))
        return traces

    rates: dict[int, list[float]] = defaultdict(list)
    for row in rows:
        if row.runs:
            rates[row.bucket].append(row.sound / row.runs)
    times = over_time(scope, [Row(bucket=bucket) for bucket in rates])[0]
    shares: dict[str, Any] = {"tickformat": ".0%", "range": [-0.03, 1.03]}
    named: dict[str, Any] = {"x": axis, "showlegend": True}
    with st.grid(3, min_column_width=300):
        chart("Queue length", by_stage("queue", watched, rows), remark=f"longest {per}", **named)
        chart("Latency", by_stage("latency", rows), y={"ticksuffix": " s"}, remark="median", **named)
        chart(
            "Artifact size", by_stage("size", rows), y={"tickformat": "~s", "ticksuffix": "B"}, remark="median", **named
        )
        chart("Rejected by validators", by_stage("rejected", rows), y=shares, **named)
        reliability = [line(times, [math.prod(each) for each in rates.values()], "reliability")]
        chart("Reliability", reliability, x=axis, y=shares, remark="the product of the stages' rates")
        chart("Throughput", by_stage("runs", rows), remark=f"runs {per}", **named)
