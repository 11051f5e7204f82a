"""One task: /task?task_id=ID. It opens at the first incident."""

import re

import htpy as h
import msgspec
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import card, empty, heading, note, pager, show, table
from turnprint_dashboard.queries import task as queries
from turnprint_dashboard.queries.task import Task
from turnprint_dashboard.store import Store
from turnprint_dashboard.task.charts import along_the_way, timeline
from turnprint_dashboard.task.history_map import CALLS_PER_PAGE, history_map
from turnprint_dashboard.task.panel import panel
from turnprint_dashboard.task.runs import path_facts, run_list
from turnprint_dashboard.task.verdict import in_order, verdict, worst_by_event
from turnprint_schemas.diff import message_text
from turnprint_schemas.stored import task_events

CHARACTERS_PER_PAGE = 200_000
_LISTED = 100


def render(store: Store) -> None:
    task_id = url.get("task_id")
    task = queries.load(store, task_id)
    if not task:
        search = h.a(href=url.to("tasks", q=task_id))["Search the tasks"]
        show(empty("No such task", "Nothing is stored under ", h.code[words.shorten(task_id, 200)], ". ", search))
        return
    st.set_page_config(f"{words.shorten(words.visible(task_id), 60)} · Turnprint")
    _title(store, task)
    if url.get("message"):
        show(_whole_message(store, task_id, url.get("message")))
        return
    show(verdict(task))
    selected, harm = _selected(task), worst_by_event(task)
    # The timeline is filled in last: Plotly is slow to load, and the diff should not wait for it.
    above = st.container()
    with st.container(key="task-body"):  # two elements, so that a new call in the map leaves the panel's folds open
        show(_map(store, task, harm, selected), _runs(task, harm, selected))
        show(panel(store, task, selected))
    if task.calls or task.runs:
        with above:
            timeline(task, harm, selected)
        along_the_way(task)
    if task.decisions:
        show(heading("Guard and router decisions"), _decisions(task))


def _title(store: Store, task: Task) -> None:
    def recording() -> bytes:
        return msgspec.json.Encoder().encode_lines(task_events(store.client, task.task_id))

    totals = task.totals
    about = [
        " / ".join(dict.fromkeys(filter(None, [totals.service, totals.pipeline]))),
        words.clock(totals.first_time),
        totals.stages and words.plural(totals.stages, "stage run"),
        totals.calls and words.plural(totals.calls, "call"),
        totals.input_tokens and f"{words.count(totals.input_tokens + totals.output_tokens)} tokens",
        totals.calls and f"cost {words.money(totals.cost, totals.unpriced_calls > 0)}",
    ]
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        show(
            h.h1(".task-id", title=task.task_id)[task.task_id],
            h.p(".quiet.one-line", title=totals.goal[:2000])[
                " · ".join(filter(None, about)), totals.goal and f" · Goal: {words.shorten(totals.goal, 300)}"
            ],
            max(totals.calls, totals.stages, totals.incidents) > queries.MAX_ROWS
            and note(
                f"This page shows the first {queries.MAX_ROWS:,} calls, runs and incidents. The download has all."
            ),
        )
        name = re.sub(r"[^\w-]+", "_", task.task_id, flags=re.ASCII)[:100]
        st.download_button("Download", recording, f"{name}.jsonl", "application/x-ndjson", on_click="ignore")


def _selected(task: Task) -> str:
    """What the URL names, else the first incident's call or run, else the first call, which new ones cannot move."""
    ids = [call.call_id for call in task.calls] + [run.run_id for run in task.runs]
    incidents = in_order(task)
    named = [incident for incident in incidents if incident.incident_id == url.get("incident")]
    choices = [url.get("at")] * (url.get("at") in ids) + [incident.event_id for incident in named + incidents] + ids
    return str(choices[0]) if choices else ""


def _map(store: Store, task: Task, harm: dict[str, str], selected: str) -> h.Node:
    if not task.calls:
        return None
    place = next((n for n, call in enumerate(task.calls) if call.call_id == selected), 0)
    start = place - place % CALLS_PER_PAGE
    page = task.calls[start : start + CALLS_PER_PAGE]
    histories = queries.histories(store, task.task_id, {it for call in page for it in (call.call_id, call.parent_id)})
    ids = [call.call_id for call in task.calls]
    return card(
        _list_head("History map", ids, start, CALLS_PER_PAGE), history_map(task.calls, page, histories, harm, selected)
    )


def _runs(task: Task, harm: dict[str, str], selected: str) -> h.Node:
    if not task.runs:
        return None
    ids = [run.run_id for run in task.runs]
    start = ids.index(selected) // CALLS_PER_PAGE * CALLS_PER_PAGE if selected in ids else 0
    return card(
        _list_head("Stages", ids, start, CALLS_PER_PAGE),
        run_list(task.runs[start : start + CALLS_PER_PAGE], harm, selected),
        task.path and path_facts(task.path),
    )


def _list_head(title: str, ids: list[str], start: int, size: int) -> h.Element:
    steps = [("⇤", "First", 0), ("←", "Earlier", start - size), ("→", "Later", start + size)]
    steps.append(("⇥", "Last", (len(ids) - 1) // size * size))
    return h.div(".heading.small")[
        h.h3[title],
        len(ids) > size and h.span(".quiet")[f"{start + 1:,}–{min(start + size, len(ids)):,} of {len(ids):,}"],
        h.nav[
            (
                h.a(".button", href=url.here(at=ids[to], incident="", page=""), title=name)[mark]
                for mark, name, to in steps
                if 0 <= to < len(ids) and to != start
            )
        ],
    ]


def _decisions(task: Task) -> h.Element:
    rows = (
        [
            words.clock(decision.time),
            decision.source,
            decision.outcome,
            ", ".join(f"{name} {score:.2f}" for name, score in decision.scores.items()),
            ", ".join(decision.flagged),
        ]
        for decision in task.decisions[:_LISTED]
    )
    return table(["Time", "By", "Outcome", "Scores", "Flagged"], rows)


def _whole_message(store: Store, task_id: str, hash_: str) -> h.Node:
    message = queries.messages(store, task_id, [hash_]).get(hash_)
    text = message_text(message.blocks) if message else "This message is not stored."
    page = url.number("page")
    return [
        h.p[h.a(href=url.here(message="", page=""))["← Back to the task"]],
        card(h.div(".text")[text[(page - 1) * CHARACTERS_PER_PAGE : page * CHARACTERS_PER_PAGE]]),
        pager(page, page * CHARACTERS_PER_PAGE < len(text)),
    ]
