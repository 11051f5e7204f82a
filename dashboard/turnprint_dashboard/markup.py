"""The pieces that pages are made of.

Recorded text reaches the browser only through show(), as htpy children or attributes, which are escaped. It never
goes to a Streamlit element that reads Markdown.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

import htpy as h
import streamlit as st

from turnprint_dashboard import url, words
from turnprint_schemas.kinds import KINDS, Kind

GLYPHS = {"critical": "◆", "warning": "▲", "info": "●", "good": "✓", "unknown": "?"}


def show(*nodes: h.Node) -> None:
    # st.html would take the indentation off real line breaks, and the browser would make a second one of a CR.
    st.html(words.visible(str(h.div(".tp")[nodes])).replace("\n", "&#10;").replace("\r", "&#13;"))


def kind_of(name: str) -> Kind:
    """A newer worker may have stored a kind that this version does not know."""
    return KINDS.get(name) or Kind("history", name, "warning", "", "")


def heading(title: h.Node, *aside: h.Node) -> h.Element:
    return h.div(".heading")[h.h2[title], h.span(".quiet")[aside]]


def card(*children: h.Node) -> h.Element:
    return h.section(".card")[children]


def badge(tone: str, label: str = "") -> h.Element:
    return h.span(class_=["badge", tone])[glyph(tone), label or tone]


def glyph(tone: str) -> h.Element:
    return h.span(class_=["glyph", tone], title=tone)[GLYPHS.get(tone, "")]


def chips(*labels: h.Node) -> list[h.Element]:
    return [h.span(".chip")[label] for label in labels if label]


def note(*children: h.Node) -> h.Element:
    return h.p(".note")[children]


def empty(title: str, *explanation: h.Node) -> h.Element:
    return h.section(".card.empty")[h.h3[title], h.p(".quiet")[explanation]]


def when(time: datetime) -> h.Element:
    return h.time(title=words.clock(time))[words.ago(time)]


def facts(pairs: Iterable[tuple[str, h.Node]]) -> h.Element:
    return h.dl(".facts")[(h.div[h.dt[name], h.dd[value]] for name, value in pairs if value)]


def tiles(*figures: tuple[str, h.Node, h.Node]) -> h.Element:
    """Each is a name, a value and a remark."""
    return h.div(".tiles")[
        (h.div(".card.tile")[h.span[name], h.b[value], h.small[remark]] for name, value, remark in figures)
    ]


def table(columns: Sequence[str], rows: Iterable[Sequence[h.Node]]) -> h.Element:
    """A column whose name starts with > holds numbers."""
    styles = ["number" if name.startswith(">") else None for name in columns]
    return h.div(".card.scroll")[
        h.table[
            h.thead[h.tr[(h.th(class_=style)[name.lstrip(">")] for name, style in zip(columns, styles, strict=True))]],
            h.tbody[
                (h.tr[(h.td(class_=style)[cell] for cell, style in zip(row, styles, strict=True))] for row in rows)
            ],
        ]
    ]


def lead_cell(title: h.Node, href: str, *below: h.Node) -> h.Element:
    """A row's main cell. Its link covers the whole row."""
    return h.div(".lead")[h.a(".row-link", href=href)[title], h.small[below]]


def sparkline(values: Sequence[int], tone: str) -> h.Element:
    values = [sum(values[start : start + 2]) for start in range(0, len(values), 2)]
    top = max(values, default=0) or 1
    bars = (h.i(style=f"height:{max(15, 100 * value // top)}%" if value else None) for value in values)
    return h.span(class_=["spark", tone], role="img", aria_label=f"Counts over time: {list(values)}")[bars]


def meter(share: float, tone: str = "") -> h.Element:
    return h.span(class_=["meter", tone])[h.i(style=f"width:{min(1.0, max(0.0, share)):.0%}")]


def tabs(name: str, labels: dict[str, h.Node], current: str, **reset: object) -> h.Element:
    return h.nav(".tabs")[
        (
            h.a(href=url.here(**{name: value, "page": "", **reset}), aria_current="true" if value == current else None)[
                label
            ]
            for value, label in labels.items()
        )
    ]


def pager(page: int, more: bool, name: str = "page", back: str = "Previous", on: str = "Next") -> h.Node:
    return (page > 1 or more) and h.nav(".pager")[
        page > 1 and h.a(".button", href=url.here(**{name: page - 1}), data_top=True)[f"← {back}"],
        h.span(".quiet")[f"Page {page:,}"],
        more and h.a(".button", href=url.here(**{name: page + 1}), data_top=True)[f"{on} →"],
    ]
