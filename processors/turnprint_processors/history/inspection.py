"""Runs every detector on one call."""

import msgspec

from turnprint_processors.history import across_tasks
from turnprint_processors.history.agents import has_other_instructions, is_handoff
from turnprint_processors.history.cache import find_cache_miss
from turnprint_processors.history.comparison import Comparison, compare
from turnprint_processors.history.echo import find_altered_reply
from turnprint_processors.history.excuses import excuse
from turnprint_processors.history.findings import Finding
from turnprint_processors.history.held_history import judge_held_history
from turnprint_processors.history.lineage import Lineage, is_held_by_provider
from turnprint_processors.history.loops import find_loop
from turnprint_processors.history.nodes import (
    Messages,
    Node,
    assistant_runs,
    holds_references,
    size_of,
)
from turnprint_processors.history.orphans import identity, orphans_in, report_orphans
from turnprint_processors.history.prompt import find_system_change, find_tools_change, report_handoff
from turnprint_processors.history.rewrites import find_rewrites
from turnprint_schemas.events import HASH_DIGITS, Message
from turnprint_schemas.findings import Relation, Sighting
from turnprint_schemas.kinds import HISTORY_KINDS


class Inspection(msgspec.Struct):
    relation: Relation
    added: list[Message] = []
    findings: list[Finding] = []
    sightings: list[Sighting] = []
    may_be_aside: bool = False  # it was no rewrite after all, if the parent is later continued as it was


def inspect(node: Node, lineage: Lineage, messages: Messages) -> Inspection:
    """Sets the node's parent. Raises MissingMessage if the call cannot be judged yet."""
    parent = node.parent = lineage.parent_of(node)
    if is_held_by_provider(node):
        turns = messages.named(node.turns)
        result = Inspection("continues" if parent else "start", turns, list(judge_held_history(node, turns, messages)))
    elif parent is None:
        result = _first_call(node, lineage, messages)
    else:
        result = _continuation(node, parent, lineage, messages)
    if node.replies and node.call.history:
        result.sightings += across_tasks.produced(node, messages[node.call.history[-HASH_DIGITS:]])
    return result


def _first_call(node: Node, lineage: Lineage, messages: Messages) -> Inspection:
    turns = messages.named(node.turns)
    result = Inspection("unknown" if lineage.last_gap == node.number else "start", turns)
    if not node.call.continues and not holds_references(turns):
        result.findings += report_orphans(orphans_in(turns, node.call.lead))
    result.sightings += across_tasks.uncached_prompt(node, messages)
    result.sightings += _borrowed(node, turns, node.call.lead, lineage)
    return result


def _continuation(node: Node, parent: Node, lineage: Lineage, messages: Messages) -> Inspection:
    comparison = compare(node, parent, messages, certain=not lineage.may_lack_calls_near(parent))
    call = node.call
    result = Inspection("branch" if parent.has_child else "continues", comparison.added)
    if call.format != parent.call.format and call.model != parent.call.model:
        pass  # another provider's format holds the same history in other messages
    elif (is_another_agents := has_other_instructions(parent.call, call, messages)) and parent.is_continued:
        pass  # a side call, such as for a title, reads the history that its agent has gone on with
    elif is_handoff(parent.call, call, comparison.echo, messages):
        result.may_be_aside = True
        result.findings.append(report_handoff(comparison))
    else:
        result.may_be_aside = (is_another_agents and not node.failed) or parent.failed
        result.findings += _rewrites(comparison)
        result.findings += [*find_cache_miss(comparison, result.findings), *find_loop(comparison)]
    if result.findings and any(finding.kind in HISTORY_KINDS for finding in result.findings):
        result.relation = "rewrite"
    elif not comparison.added and not comparison.rewritten:
        result.relation = "retry"

    parent.is_continued |= call.system == parent.call.system and bool(comparison.echo)
    if parent.unheard and comparison.echo:
        lineage.hear(parent, comparison.echo)
    if comparison.rewritten:
        result.sightings += _borrowed(node, messages.named(node.turns), call.lead, lineage, known=parent.call.history)
    elif len(comparison.added) > len(comparison.echo) + 1:
        result.sightings += _borrowed(node, comparison.added, comparison.added_at, lineage)
    return result


def _rewrites(comparison: Comparison) -> list[Finding]:
    excuse(comparison)
    # Sending the same turns with other tools is asking anew, not changing a conversation.
    goes_on = bool(comparison.added) or comparison.rewritten or comparison.parent.failed
    is_in_the_request = not comparison.node.call.continues and not comparison.parent.call.continues
    prompt = [*find_tools_change(comparison), *find_system_change(comparison)] if goes_on and is_in_the_request else []
    if comparison.dropped and _summary_went_into_the_system_prompt(comparison):
        comparison.summarized, comparison.dropped = comparison.summarized + comparison.dropped, []
    findings = [*prompt, *find_rewrites(comparison), *find_altered_reply(comparison)]
    return findings + _new_orphans(comparison, findings)


def _summary_went_into_the_system_prompt(comparison: Comparison) -> bool:
    before, after = (size_of(comparison.messages.named(n.call.system)) for n in (comparison.parent, comparison.node))
    return len(comparison.dropped) > 1 and after > before + 20


def _new_orphans(comparison: Comparison, findings: list[Finding]) -> list[Finding]:
    call, messages = comparison.node.call, comparison.messages
    refused = call.status == 400
    if not comparison.rewritten and not orphans_in(comparison.added, comparison.added_at, refused):
        return []
    history = messages.named(call.history)
    if call.continues or holds_references(history):
        return []
    old = set(map(identity, orphans_in(messages.named(comparison.parent.call.history), 0)))
    found = list(report_orphans([orphan for orphan in orphans_in(history, 0, refused) if identity(orphan) not in old]))
    for finding in found:  # so that it shows, and is blamed on, the change that made the orphan
        finding.changes = [change for each in findings if each.kind != "tools_changed" for change in each.changes]
    return found


def _borrowed(node: Node, turns: list[Message], first_index: int, lineage: Lineage, known: str = "") -> list[Sighting]:
    """The latest reply among these turns that no call of this task produced."""
    if node.call.task_inferred:
        return []
    for run in reversed(assistant_runs(turns)):
        reply = turns[run.start : run.stop]
        is_foreign = run.start and reply[0].hash not in known and not lineage.produced(reply)
        if is_foreign and (key := across_tasks.exchange_key(turns[run.start - 1], reply)):
            return [across_tasks.borrowed(node, key, first_index + run.start)]
    return []
