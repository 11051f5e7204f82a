"""The newest tasks, or those that a search finds."""

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_dashboard.filters import filter_bar
from turnprint_dashboard.markup import badge, empty, kind_of, lead_cell, note, pager, show, table, when
from turnprint_dashboard.queries import tasks as queries
from turnprint_dashboard.store import Row, Store

PER_PAGE = 25


def render(store: Store) -> None:
    if not (scope := filter_bar(store, "Tasks", default="all")):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.text_input(
            "Search",
            type="search",
            placeholder="A task_id, a fingerprint, or any text",
            label_visibility="collapsed",
            **url.mirror("q", url.get("q")),
        )
        troubled = bool(url.get("incidents"))
        st.toggle("With incidents", **url.mirror("incidents", troubled, lambda on: "only" if on else ""))

    text, page = url.get("q").strip(), url.number("page")
    start = (page - 1) * PER_PAGE
    matches: dict[str, str] = {}
    complete = True
    if text:
        matches, complete = queries.search(store, scope, text, bool(url.get("everywhere")))
        task_ids = queries.within(store, scope, list(matches), troubled)
        task_ids.sort(key=lambda task_id: (task_id != text, matches[task_id] == "text"))
        hidden, task_ids = len(matches) - len(task_ids), task_ids[start : start + PER_PAGE + 1]
    else:
        hidden, task_ids = 0, queries.newest(store, scope, PER_PAGE + 1, start, troubled)
    rows = [_row(task, matches.get(task.task_id)) for task in queries.summaries(store, task_ids[:PER_PAGE])]
    columns = ["Task", "Worst incident", ">Calls", ">Stage runs", ">Tokens", ">Cost", ">Last active"]
    unfiltered = url.here(range="", service="", pipeline="", incidents="", page="")
    show(
        hidden > 0
        and note(f"The filters hide {words.plural(hidden, 'matching task')}. ", h.a(href=unfiltered)["Show them"]),
        len(matches) >= queries.MAX_MATCHES
        and note(f"Only {len(matches):,} of the matching tasks are listed. Type more to narrow them down."),
        not complete
        and note(
            f"Text was searched in the newest {queries.NEWEST_TASKS} tasks. ",
            h.a(href=url.here(everywhere="yes", page=""))["Search every task"],
            ", which takes longer.",
        ),
        table(columns, rows) if rows else empty("No tasks", "None matches the search and the filters."),
        pager(page, len(task_ids) > PER_PAGE, back="Newer", on="Older"),
    )


def _row(task: Row, match: str | None) -> list[h.Node]:
    about = [match and f"matches in its {match}", task.service, task.pipeline, words.shorten(task.goal, 200)]
    more = task.incidents > 1 and h.span(".quiet")[f" + {task.incidents - 1:,}"]
    return [
        lead_cell(task.task_id, url.to_task(task.task_id), " · ".join(dict.fromkeys(filter(None, about)))),
        [badge(task.severity, kind_of(task.worst_kind).title), more] if task.incidents else h.span(".quiet")["none"],
        words.count(task.calls),
        words.count(task.stages or None),
        words.count(task.input_tokens + task.output_tokens or None),
        words.money(task.cost, task.unpriced_calls > 0) if task.calls else words.NOTHING,
        when(task.last_time),
    ]
