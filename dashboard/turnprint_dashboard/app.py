"""The frame around every page. It runs again on each click and each refresh."""

from collections.abc import Callable
from functools import partial

import htpy as h
import streamlit as st

from turnprint_dashboard import url
from turnprint_dashboard.markup import empty, show
from turnprint_dashboard.pages import cache, guard, incidents, overview, pipelines, system, task, tasks
from turnprint_dashboard.serving.oidc import require_login
from turnprint_dashboard.store import Store
from turnprint_dashboard.theme import ASSETS
from turnprint_schemas.connection import StoreError
from turnprint_schemas.settings.base import SettingsError
from turnprint_schemas.settings.dashboard import DashboardSettings

REFRESH_SECONDS = 10
PAGES: dict[str, tuple[str, Callable[[Store], None]]] = {
    "": ("Overview", overview.render),
    "incidents": ("Incidents", incidents.render),
    "tasks": ("Tasks", tasks.render),
    "task": ("Task", task.render),
    "pipelines": ("Pipelines", pipelines.render),
    "cache": ("Prompt cache", cache.render),
    "guard": ("Guard", guard.render),
    "system": ("System", system.render),
}
_UNKNOWN_TABLE, _UNKNOWN_DATABASE, _TIMEOUT = 60, 81, 159


@st.cache_resource(show_spinner=False, hash_funcs={DashboardSettings: repr})
def _store(settings: DashboardSettings) -> Store:
    return Store(settings)


def main(settings: DashboardSettings) -> None:
    store = _store(settings)
    pages = [
        st.Page(partial(_draw, render, store), title=title, url_path=path or "overview", default=not path)
        for path, (title, render) in PAGES.items()
    ]
    page = st.navigation(pages, position="hidden")
    live = url.get("live") != "off" and not url.get("everywhere")  # that search reads every text
    st.set_page_config(
        f"{page.title} · Turnprint",
        ASSETS / "icon.svg",
        layout="wide",
        run_every=REFRESH_SECONDS if live else None,
    )
    st.html(ASSETS / "style.css")
    if settings.dashboard_oidc:
        require_login(settings.users)
    with st.container(key="frame"):
        st.html('<script type="module" src="assets/links.js"></script>', unsafe_allow_javascript=True)
        show(_top_bar(page.url_path, live))
    with st.container(key=f"page-{page.url_path}"):
        page.run()


def _draw(render: Callable[[Store], None], store: Store) -> None:
    try:
        render(store)
    except (StoreError, SettingsError) as error:
        code = error.code if isinstance(error, StoreError) else None
        if code in (_UNKNOWN_TABLE, _UNKNOWN_DATABASE):
            title, advice = "The store has not been set up", "Start turnprint up, or a worker, on it."
        elif code == _TIMEOUT:
            title, advice = "The store took too long", "Choose a shorter span of time."
        elif code:
            title, advice = "The store refused a query", "Check its log, and the rights of the dashboard's user."
        else:
            title, advice = "The store is down", "Agents keep their events, and send them when it is back."
        show(empty(title, advice, h.br, h.code[str(error)[:1000]]))


def _top_bar(current: str, live: bool) -> h.Element:
    current = "tasks" if current == "task" else current
    return h.header(".top-bar")[
        h.a(".brand", href=url.to(""))[h.img(src="assets/icon.svg", alt=""), "Turnprint"],
        h.nav[
            (
                h.a(href=url.to(path), aria_current="page" if path == current else None)[title]
                for path, (title, _) in PAGES.items()
                if path != "task"
            )
        ],
        h.a(
            ".live",
            href=url.here(live="off") if live else url.here(live="", everywhere=""),
            title="Pause" if live else "Resume",
        )[h.span(class_=["glyph", "good" if live else "info"])["●" if live else "‖"], "Live" if live else "Paused"],
    ]
