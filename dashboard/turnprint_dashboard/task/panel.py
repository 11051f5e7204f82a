"""The selected call or stage run: what is wrong with it, who is to blame, and what it held."""

from collections.abc import Iterator

import htpy as h

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import badge, card, facts, kind_of, note, pager, tabs
from turnprint_dashboard.queries import task as queries
from turnprint_dashboard.queries.task import Task
from turnprint_dashboard.store import Row, Store
from turnprint_dashboard.task.history_map import cells
from turnprint_dashboard.task.messages import Cards, flagged_passage, score_line
from turnprint_dashboard.task.texts import folded, marked
from turnprint_dashboard.task.verdict import gravest_first, sentence
from turnprint_schemas.findings import Change
from turnprint_schemas.kinds import HISTORY_KINDS

PER_PAGE = 30
_RELATIONS = {
    "start": "starts a conversation",
    "continues": "continues call {}",
    "retry": "retries call {}",
    "branch": "branches from call {}",
    "rewrite": "rewrites the history of call {}",
    "unknown": "could not be compared",
}


def panel(store: Store, task: Task, event_id: str) -> h.Node:
    incidents = sorted(queries.incidents_at(store, task.task_id, event_id), key=gravest_first) if task.incidents else []
    incidents.sort(key=lambda incident: incident.incident_id != url.get("incident"))
    if any(call.call_id == event_id for call in task.calls) and (call := queries.call(store, task.task_id, event_id)):
        return card(*_call(store, task, call, incidents))
    if run := queries.run(store, task.task_id, event_id):
        return card(*_run(store, task, run, incidents))
    return bool(incidents) and card([_finding(task, incident, [], quote=True) for incident in incidents])


def _call(store: Store, task: Task, call: Row, incidents: list[Row]) -> Iterator[h.Node]:
    parent_number = next((each.number for each in task.calls if each.call_id == call.parent_id), "?")
    relation = _RELATIONS.get(call.relation, "").format(parent_number)
    yield _head(f"Call {call.number}", relation, [each.call_id for each in task.calls], call.call_id)

    changes = [Change(**change) for change in call.changes]
    histories = queries.histories(store, task.task_id, [call.call_id, call.parent_id])
    own, parent = histories.get(call.call_id), histories.get(call.parent_id)
    states = [it for it in cells(call.message_hashes, parent.hashes if parent else [], changes) if it != "dropped"]
    beside = [call.tools_fingerprint, *call.system_hashes[call.system_turns :]]
    sent = [(hash_, -1, "", "") for hash_ in beside if hash_]
    sent += [(hash_, n, state, "") for n, (hash_, state) in enumerate(zip(call.message_hashes, states, strict=True))]
    replies = [
        (hash_, -1, "reply", f"Reply {n}" if call.reply_hashes[1:] else "Reply")
        for n, reply in enumerate(call.reply_hashes, 1)
        for hash_ in reply
    ]
    view = url.get("view") if url.get("view") in ("all", "details") else ""
    items: list[Change | tuple[str, int, str, str]]
    items = [*sent, *replies] if view else [*changes, *(item for item in sent if item[2] == "new"), *replies]
    page = min(url.number("page"), max(1, -(-len(items) // PER_PAGE)))
    shown = [] if view == "details" else items[(page - 1) * PER_PAGE : page * PER_PAGE]
    hashes = [it for item in shown for it in ((item.before, item.after) if isinstance(item, Change) else item[:1])]
    cards = Cards.load(store, task.task_id, hashes, [it.passage for it in incidents if not it.changes])

    for n, incident in enumerate(incidents):
        quote = not incident.changes and not cards.shows(incident.passage)
        yield _finding(task, incident, call.layers, quote, brief=n > 0)
    if not 200 <= call.status < 300 or call.error:
        yield note(badge("warning", f"status {call.status}" if call.status else "no answer"), " ", folded(call.error))
    labels: dict[str, h.Node] = {"": "What changed", "all": f"What the model saw ({call.turn_count:,})"}
    yield tabs("view", {**labels, "details": "Details"}, view)
    if view == "details":
        yield _details(call)
    elif not view and not changes and parent and call.relation != "unknown":
        yield h.p(".quiet")[f"Nothing that call {parent_number} sent was rewritten."]
    if own and own.continues and view != "details":
        yield note("The model also saw earlier history that the provider holds: ", h.code[own.continues])
    yield [cards.change(item) if isinstance(item, Change) else cards.message(*item) for item in shown]
    yield view != "details" and pager(page, page * PER_PAGE < len(items))


def _details(call: Row) -> h.Node:
    def tokens(count: int | None) -> str:
        return "not reported" if count is None else f"{count:,}"

    return facts(
        [
            ("Sent", words.clock(call.time)),
            ("Model", call.model),
            ("Provider", call.provider),
            ("Format", call.format),
            ("Stage", call.stage),
            ("Latency", words.duration(call.latency)),
            ("Input tokens", tokens(call.input_tokens)),
            ("Read from the cache", tokens(call.cache_read_tokens)),
            ("Written to the cache", tokens(call.cache_write_tokens)),
            ("Output tokens", tokens(call.output_tokens)),
            ("Cost", words.money(call.cost)),
            ("Finish", call.finish),
            (
                "Fingerprint",
                call.fingerprint and h.a(href=url.to("tasks", q=call.fingerprint))[h.code[call.fingerprint]],
            ),
            ("Call site", _code(call.site)),
            *((f"Layer {layer['name']}", _code(layer["site"])) for layer in call.layers),
        ]
    )


def _run(store: Store, task: Task, run: Row, incidents: list[Row]) -> Iterator[h.Node]:
    outcome = "has not finished" if not run.finished else "failed" if run.error else "finished"
    yield _head(f"Stage {run.stage}", outcome, [each.run_id for each in task.runs], run.run_id)
    score = queries.scores(store, task.task_id, [key := f"stage:{run.run_id}"]).get(key)
    passage = flagged_passage(score) or next((it.passage for it in incidents if it.passage), "")
    yield [_finding(task, it, [], quote=it.passage not in run.artifact, brief=n > 0) for n, it in enumerate(incidents)]
    capacity = f" of {run.queue_capacity:,}" if run.queue_capacity else ""
    yield facts(
        [
            ("Started", run.timed and words.clock(run.time)),
            ("Latency", run.latency is not None and words.duration(run.latency)),
            ("Timeout", run.timeout is not None and words.duration(run.timeout)),
            ("Queue before it", run.queue_length is not None and f"{run.queue_length:,}{capacity}"),
            ("Waited for", run.resource and f"{run.resource}, {words.duration(run.resource_wait)}"),
            (
                "Validator",
                run.valid is not None and (badge("good", "passed") if run.valid else badge("warning", "rejected")),
            ),
            ("Its reason", run.reason),
            ("Error", run.error),
            ("Attempt", run.attempt is not None and str(run.attempt)),
            ("Part", run.seq is not None and str(run.seq)),
            ("Side effects", _code(", ".join(filter(None, [run.effect_key, *run.effects])))),
            ("Checkpoint", _code(run.checkpoint)),
            ("Call site", not incidents and _code(run.site)),
        ]
    )
    if run.artifact or run.artifact_bytes is not None:
        cut = run.artifact and len(run.artifact.encode()) < (run.artifact_bytes or 0)
        yield h.article(".message")[
            h.header[
                h.b["Artifact"],
                h.span(".quiet")[words.size(run.artifact_bytes), bool(cut) and ", of which the start is stored"],
                score_line(score),
            ],
            h.div(".text")[marked(run.artifact, passage) or h.span(".quiet")["No text is stored."]],
        ]


def _head(title: str, remark: str, siblings: list[str], own: str) -> h.Element:
    place = siblings.index(own) if own in siblings else 0
    steps = [("← Previous", siblings[max(0, place - 1) : place]), ("Next →", siblings[place + 1 : place + 2])]
    return h.div(".heading.small")[
        h.h3[title],
        h.span(".quiet")[remark],
        h.nav[(h.a(".button", href=url.here(at=to[0], incident="", page=""))[label] for label, to in steps if to)],
    ]


def _finding(task: Task, incident: Row, layers: list[dict[str, str]], quote: bool, brief: bool = False) -> h.Element:
    """A call's later incidents mostly follow from its first, so they start folded."""
    kind = kind_of(incident.kind)
    is_verdict = incident.summary == sentence(task)[1]
    return h.details(".finding", open=not brief)[
        h.summary[badge(incident.severity, kind.title), " ", kind.meaning if is_verdict else incident.summary],
        facts(
            [
                *blame(incident, layers),
                ("Expected", incident.expected),
                ("Paid again", incident.tokens and f"{incident.tokens:,} tokens, {words.money(incident.cost)}"),
                ("Condition", incident.state == "resolved" and "has ended"),
            ]
        ),
        quote and incident.passage and h.div(".text.passage")[h.mark[folded(incident.passage)]],
        h.p(".fix")[
            h.b["Usual fix: "],
            kind.fix,
            " ",
            h.a(href=url.to("incidents", cause=incident.cause_id))["All incidents of this cause"],
        ],
    ]


def blame(incident: Row, layers: list[dict[str, str]]) -> list[tuple[str, h.Node]]:
    rewrite = incident.kind in HISTORY_KINDS
    unnamed = rewrite and incident.site and "not named: mark your functions with @turnprint.layer"
    return [
        ("Layer to blame", h.code(".culprit")[incident.layer] if incident.layer else unnamed),
        ("Defined at", _code(next((layer["site"] for layer in layers if layer["name"] == incident.layer), ""))),
        ("Call site", _code(incident.site)),
    ]


def _code(text: str) -> h.Node:
    return text and h.code[text]
