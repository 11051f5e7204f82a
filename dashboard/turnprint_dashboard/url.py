"""The URL holds all of a view's state, so that any view can be linked. Widgets only mirror it."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

import streamlit as st

UNNAMED = "-"  # stands for the pipeline that has no name
FILTERS = ("range", "service", "pipeline", "live")


def get(name: str) -> str:
    return st.query_params.get(name, "")


def number(name: str) -> int:
    """A page's number: 1 unless the URL has a sensible one."""
    text = get(name)
    return max(1, int(text)) if text.isdecimal() and len(text) < 10 else 1


def to(page: str, **values: object) -> str:
    """Another page, with the same filters. Links are relative, so that a proxy may add a prefix."""
    return _link(page or "./", {**{name: get(name) for name in FILTERS}, **values})


def here(**values: object) -> str:
    """This view with some values changed. An empty one is taken out."""
    return _link("", {**st.query_params.to_dict(), **values}) or "?"


def to_task(task_id: str, **values: object) -> str:
    return to("task", task_id=task_id, **values)


def to_incident(incident: Any) -> str:
    """One on a watched queue, or on the guard itself, has no task."""
    if incident.task_id:
        return to_task(incident.task_id, incident=incident.incident_id)
    return to("system") if incident.kind == "guard_behind" else to("pipelines", show=incident.pipeline or UNNAMED)


def put(name: str, value: str) -> None:
    for spent in ("page", "everywhere"):
        st.query_params.pop(spent, None)
    if value:
        st.query_params[name] = value
    else:
        st.query_params.pop(name, None)


def mirror(name: str, value: object, encode: Callable[[Any], str] = str) -> dict[str, Any]:
    """Arguments that make a widget show `value`, and write what the user chooses to the URL."""
    key = f"url-{name}"
    if st.session_state.get(key) != value:  # setting it on every refresh would wipe what is being typed
        st.session_state[key] = value
    return {"key": key, "on_change": lambda: put(name, encode(st.session_state[key]))}


def _link(path: str, values: dict[str, object]) -> str:
    query = urlencode({name: value for name, value in values.items() if value}, quote_via=quote)
    return f"{path}?{query}" if query else path
