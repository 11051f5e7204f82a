"""Causes, and with ?cause=ID one of them: its examples, its usual fix, and the marks."""

import time

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.causes import cause_table, money_lost, status_badge, title
from turnprint_dashboard.figures import TimeAxis, chart
from turnprint_dashboard.filters import filter_bar
from turnprint_dashboard.markup import (
    badge,
    card,
    chips,
    empty,
    facts,
    heading,
    kind_of,
    lead_cell,
    pager,
    show,
    table,
    tabs,
    when,
)
from turnprint_dashboard.queries import causes as queries
from turnprint_dashboard.queries import task as task_queries
from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store
from turnprint_dashboard.task.messages import Cards
from turnprint_dashboard.task.panel import blame
from turnprint_dashboard.task.texts import folded
from turnprint_dashboard.theme import SEVERITY_COLOURS
from turnprint_schemas.findings import Change

PER_PAGE = 25
_EXAMPLES = 10
_STATUSES = {"": queries.ACTIVE, "recovered": ("recovered",), "resolved": ("resolved",), "expected": ("expected",)}


def render(store: Store) -> None:
    if url.get("cause"):
        _one(store, url.get("cause"))
    elif scope := filter_bar(store, "Incidents"):
        _list(queries.ranked(store, scope))


def _list(causes: list[Row]) -> None:
    groups = {name: [cause for cause in causes if cause.status in statuses] for name, statuses in _STATUSES.items()}
    status = url.get("status") if url.get("status") in groups else ""
    page = url.number("page")
    shown = groups[status][(page - 1) * PER_PAGE : page * PER_PAGE]
    show(
        tabs(
            "status", {name: f"{(name or 'open').title()} ({len(group):,})" for name, group in groups.items()}, status
        ),
        cause_table(shown) if shown else empty("No causes", f"None is {status or 'open'} in this span of time."),
        pager(page, page * PER_PAGE < len(groups[status])),
    )


def _one(store: Store, cause_id: str) -> None:
    whole = queries.whole(store, cause_id)
    first, last = (whole.first_seen.timestamp(), whole.last_seen.timestamp()) if whole else (0, 0)
    recent = time.time() - last < 86_400
    scope = Scope(max(0, first - 1), max(last + 1, time.time() if recent else last + (last - first) / 20))
    if not whole or not (found := queries.ranked(store, scope, cause_id=cause_id)):
        show(
            empty(
                "No such cause",
                "Its incidents have expired or were withdrawn. ",
                h.a(href=url.to("incidents"))["See all"],
            )
        )
        return
    cause, kind, page = found[0], kind_of(whole.kind), url.number("page")
    examples = queries.examples(
        store, scope, "cause_id = {cause_id:String}", _EXAMPLES + 1, (page - 1) * _EXAMPLES, cause_id=cause_id
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        show(
            h.h1[title(cause)],
            h.div(".found")[badge(cause.severity), status_badge(cause.status), chips(kind.title, cause.service)],
        )
        _marks(store, cause)
    left, right = st.columns([3, 2])
    with left:
        show(
            card(
                h.p[kind.meaning],
                h.p[h.b["Usual fix: "], kind.fix],
                examples and facts(blame(examples[0], _layers(store, examples[0]))),
                facts(
                    [
                        ("Incidents", f"{cause.incidents:,}"),
                        ("Tasks", f"{cause.tasks:,}"),
                        ("Money lost", cause.tokens and f"{money_lost([cause])} ({words.count(cause.tokens)} tokens)"),
                        ("First seen", when(cause.first_seen)),
                        ("Last seen", when(cause.last_seen)),
                        ("Marked resolved", cause.status in ("resolved", "reopened") and when(whole.marked_at)),
                    ]
                ),
            )
        )
    if examples:
        show(heading("Latest example" if page == 1 else "Example"), _example(store, examples[0]))
    rows = (
        [
            lead_cell(it.task_id or it.pipeline or "No task", url.to_incident(it), it.summary),
            it.state == "resolved" and badge("good", "ended"),
            when(it.time),
        ]
        for it in examples[:_EXAMPLES]
    )
    show(
        heading("All examples"), table(["Task and incident", "", ">When"], rows), pager(page, len(examples) > _EXAMPLES)
    )
    with right:
        axis = TimeAxis(scope)
        counts = axis.bars(dict(zip(scope.buckets, cause.trend, strict=True)), "", SEVERITY_COLOURS[cause.severity])
        whole_numbers = {"dtick": 1} if max(cause.trend) < 5 else {}
        chart("Incidents", [counts], x=axis.layout, y=whole_numbers, remark=axis.per, height=128)


def _marks(store: Store, cause: Row) -> None:
    buttons: dict[queries.Mark, tuple[str, str]] = {
        "resolved": ("Mark resolved", "It reopens if it happens again."),
        "expected": ("Mark expected", "It stays off the overview, and sends no alerts."),
    }
    if cause.status in buttons:
        buttons = {"open": ("Reopen", "Takes the mark back.")}
    for mark, (label, meaning) in buttons.items():
        # The key names the cause, so that a click cannot land on a cause that the page has since moved to.
        if st.button(label, key=f"{mark}-{cause.cause_id}", help=meaning):
            queries.mark(store, cause.cause_id, mark)
            st.rerun()


def _layers(store: Store, incident: Row) -> list[dict[str, str]]:
    return (
        task_queries.layers(store, incident.task_id, [incident.event_id, incident.parent_id]) if incident.layer else []
    )


def _example(store: Store, incident: Row) -> h.Element:
    every = incident.changes
    if incident.kind == "cache_miss" and not every:  # what its call changed is why it missed
        call = task_queries.call(store, incident.task_id, incident.event_id)
        every = call.changes if call else []
    changes = [Change(**change) for change in every[:2]]
    hashes = [hash_ for change in changes for hash_ in (change.before, change.after)]
    cards = Cards.load(store, incident.task_id, hashes)
    more = len(every) - len(changes)
    return card(
        h.div(".heading.small.unbroken")[
            h.p[incident.summary],
            h.nav[h.a(".button", href=url.to_incident(incident))["Open the task →" if incident.task_id else "Open →"]],
        ],
        [cards.change(change) for change in changes],
        more > 0 and h.p(".quiet")[f"The task shows {words.plural(more, 'more change')}."],
        not changes and incident.passage and h.div(".text")[h.mark[folded(incident.passage)]],
    )
