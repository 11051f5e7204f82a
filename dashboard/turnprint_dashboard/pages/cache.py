"""Which prompt wastes how much, and why."""

import htpy as h

from turnprint_dashboard import url, words
from turnprint_dashboard.causes import money_lost, status_badge, title
from turnprint_dashboard.filters import filter_bar
from turnprint_dashboard.markup import empty, heading, lead_cell, meter, pager, show, sparkline, table, tiles
from turnprint_dashboard.queries import causes as cause_queries
from turnprint_dashboard.queries import traffic
from turnprint_dashboard.store import Row, Store, together

PER_PAGE = 10
_MODELS = 15


def render(store: Store) -> None:
    if not (scope := filter_bar(store, "Prompt cache")):
        return
    causes, models = together(
        lambda: cause_queries.ranked(store, scope, ["cache_miss"]), lambda: traffic.by_model(store, scope)
    )
    causes.sort(key=lambda cause: (-(cause.cost or 0), -cause.tokens))
    page = url.number("page")
    shown = causes[(page - 1) * PER_PAGE : page * PER_PAGE]
    prompts = cause_queries.prompts(store, shown)
    total = traffic.total(models)
    wasted = sum(cause.tokens for cause in causes)
    possible = min(1, (total.cached + wasted) / total.tokens) if total.tokens else None
    columns = ["Why, and the prompt", "Trend", ">Misses", ">Tasks", ">Tokens paid again", ">Money lost"]
    show(
        tiles(
            ("Hit rate", words.percent(traffic.hit_rate(total)), f"of {words.count(total.tokens)} input tokens"),
            ("Without these misses", words.percent(possible), "the hit rate within reach"),
            (
                "Tokens paid again",
                words.count(wasted),
                f"in {words.plural(sum(it.incidents for it in causes), 'call')}",
            ),
            ("Money lost", money_lost(causes), f"of {words.money(total.spend, total.unpriced > 0)} spent"),
        ),
        heading("Waste", "the costliest first"),
        table(columns, (_waste(cause, prompts.get(cause.cause_id, "")) for cause in shown))
        if shown
        else empty("No miss found", "Misses are found from the usage that the provider reports."),
        pager(page, page * PER_PAGE < len(causes)),
        bool(models) and heading("Models", len(models) > _MODELS and f"the {_MODELS} with the most input"),
        bool(models)
        and table(["Model", "Hit rate", ">Calls", ">Input tokens", ">Spend"], map(_model, models[:_MODELS])),
    )


def _waste(cause: Row, prompt: str) -> list[h.Node]:
    quoted = prompt and f"“{words.shorten(prompt, 200)}”"
    return [
        lead_cell(
            title(cause),
            url.to("incidents", cause=cause.cause_id),
            cause.status != "open" and [status_badge(cause.status), " "],
            " · ".join(filter(None, [cause.service, quoted])),
        ),
        sparkline(cause.trend, cause.severity),
        words.count(cause.incidents),
        words.count(cause.tasks),
        words.count(cause.tokens),
        money_lost([cause]),
    ]


def _model(model: Row) -> list[h.Node]:
    rate = traffic.hit_rate(model)
    return [
        h.div(".lead")[h.span[model.model or "unnamed"]],
        words.NOTHING if rate is None else [meter(rate, "good"), " ", words.percent(rate)],
        words.count(model.calls),
        words.count(model.tokens),
        words.money(model.spend, model.unpriced > 0),
    ]
