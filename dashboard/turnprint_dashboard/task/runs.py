"""A task's stage runs as a list, and where to resume it from."""

import htpy as h

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import facts, glyph
from turnprint_dashboard.store import Row


def run_list(runs: list[Row], harm: dict[str, str], selected: str) -> h.Element:
    return h.div(".map")[
        (
            h.a(
                ".run-row",
                href=url.here(at=run.run_id, incident="", page=""),
                aria_current="true" if run.run_id == selected else None,
            )[
                h.span(".one-line")[run.stage],
                h.span(".quiet")[_outcome(run)],
                h.span(".number")[run.latency is not None and words.duration(run.latency)],
                h.span(".number")[run.artifact_bytes is not None and words.size(run.artifact_bytes)],
                h.span(".map-harm")[run.run_id in harm and glyph(harm[run.run_id])],
            ]
            for run in runs
        )
    ]


def _outcome(run: Row) -> str:
    if not run.finished or run.failed:
        return "failed" if run.finished else "unfinished"
    return {None: "", True: "passed", False: "rejected"}[run.valid]


def path_facts(path: Row) -> h.Element:
    waste = [words.plural(path.repeated_runs, "run"), path.repeated_seconds and words.duration(path.repeated_seconds)]
    if path.repeated_tokens:
        waste += f"{words.count(path.repeated_tokens)} tokens", words.money(path.repeated_cost)
    return facts(
        [
            (
                "First stage to go wrong",
                path.first_bad_stage and [h.b[path.first_bad_stage], f" ({words.shorten(path.first_bad_reason, 300)})"],
            ),
            (
                "Resume from" if path.first_bad_stage else "Last checkpoint",
                path.last_checkpoint and [h.code[path.last_checkpoint], f" after {path.checkpoint_stage}"],
            ),
            ("Repeated work", path.repeated_runs and ", ".join(filter(None, waste))),
        ]
    )
