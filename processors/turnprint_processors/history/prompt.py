"""system_changed and tools_changed: what stands before the turns."""

import re
from collections.abc import Iterator

from turnprint_processors.history.comparison import Comparison
from turnprint_processors.history.edits import became, varying_part
from turnprint_processors.history.findings import Finding, listing, paired_changes
from turnprint_processors.history.nodes import blocks_of, size_of, system_text
from turnprint_schemas.events import HASH_DIGITS, Block, Call, split_hashes
from turnprint_schemas.findings import Change, Severity

MAX_VARIABLE_PART = 120  # characters
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_VARIABLES = {
    "a timestamp": re.compile(rf"\d:\d\d|\d{{4}}-\d\d-\d\d|\d/\d\d?/\d\d|\b1\d{{9}}|\b({_MONTHS})[a-z]*\.? \d", re.I),
    "an id": re.compile(r"(?=[\w-]*\d)[\w-]{6,}"),
    "a number": re.compile(r"\d"),
    "a name": re.compile(r"^\W*[A-Z]\w+( [A-Z]\w+){0,3}\W*$|\w@\w"),
}


def variable_in(text: str, part: str) -> str:
    """What kind of value `part` is, such as "a timestamp". Its neighbours help where only a few digits vary."""
    start = text.find(part)
    around = text[max(0, start - 12) : start + len(part) + 12] if re.fullmatch(r"\W*\d{1,4}\W*", part) else part
    if _VARIABLES["a timestamp"].search(around):
        return "a timestamp"
    return next((name for name, pattern in _VARIABLES.items() if pattern.search(part)), "a value")


def report_handoff(comparison: Comparison) -> Finding:
    what = f"passed the history of call {comparison.parent.number} on to an agent with another system prompt"
    return Finding("system_changed", "info", what, "A conversation is handed to another agent", _changes(comparison))


def find_system_change(comparison: Comparison) -> Iterator[Finding]:
    call, parent, messages = comparison.node.call, comparison.parent.call, comparison.messages
    if call.system == parent.system:
        return
    old, new = ([block for m in messages.named(each.system) for block in m.blocks] for each in (parent, call))
    old_digests, new_digests = ([block.digest for block in blocks] for blocks in (old, new))
    before, after = system_text(parent, messages), system_text(call, messages)
    if old_digests == new_digests or (before and before.split() == after.split() and len(old) != len(new)):
        return
    severity: Severity = "warning"
    if not new:
        severity, what, cause = "critical", "lost the system prompt", "The system prompt is dropped"
    elif not old:
        what, cause = "gained a system prompt", "A system prompt is added in mid-conversation"
    elif (len(new) > len(old) and set(new_digests) == set(old_digests)) or (before and after.count(before) > 1):
        what, cause = "has the system prompt more than once", "The system prompt is added again"
    else:
        severity, what, cause = _describe_change(before, after, size_of(messages.named(parent.system)), new)
    yield Finding("system_changed", severity, what, cause, _changes(comparison))


def _describe_change(before: str, after: str, old_size: int, new: list[Block]) -> tuple[Severity, str, str]:
    removed, added = varying_part(before, after)
    detail = f" ({became(removed, added)})" if became(removed, added) else ""
    if removed and added and max(len(removed), len(added)) <= min(MAX_VARIABLE_PART, old_size // 2):
        variable = variable_in(after, added)
        what = f"changed {variable} in the system prompt{detail}"
        return "warning", what, f"{variable.capitalize()} in the system prompt varies"
    if 2 * sum(block.size for block in new) < old_size or (len(removed) > MAX_VARIABLE_PART and not added):
        return "critical", f"lost part of the system prompt{detail}", "Part of the system prompt is dropped"
    if added and not removed:
        return "warning", f"added to the system prompt{detail}", "Text is added to the system prompt"
    return "warning", f"changed the system prompt{detail}", "The system prompt is rewritten"


def _changes(comparison: Comparison) -> list[Change]:
    def placed(call: Call, other: Call) -> list[tuple[int, str]]:
        hashes, shared = split_hashes(call.system), split_hashes(other.system)
        indexed = enumerate(hashes, call.lead - len(call.system) // HASH_DIGITS)
        result = []
        for index, hash_ in indexed:
            if hash_ in shared:
                shared.remove(hash_)
            else:
                result.append((index, hash_))
        return result

    call, parent = comparison.node.call, comparison.parent.call
    return paired_changes(placed(parent, call), placed(call, parent))


def find_tools_change(comparison: Comparison) -> Iterator[Finding]:
    call, parent = comparison.node.call, comparison.parent.call
    if call.tools == parent.tools:
        return
    old, new = (blocks_of(comparison.messages.named(each.tools), "tool", "other") for each in (parent, call))
    before, after = ({block.name: block.digest for block in blocks} for blocks in (old, new))
    severity: Severity = "info"
    if names := [name for name in before if name not in after]:
        severity, what, cause = "warning", f"lost the tool {listing(names)}", "A tool is removed"
    elif names := [name for name in before if before[name] != after[name]]:
        severity, what, cause = "warning", f"redefined the tool {listing(names)}", "A tool's definition changes"
    elif names := [name for name in after if name not in before]:
        what, cause = f"gained the tool {listing(names)}", "A tool is added"
    elif [block.name for block in old] != [block.name for block in new]:
        what, cause = "sent the same tools in another order", "The tools are reordered"
    else:
        what, cause = (
            "sent the same tools with their schemas' keys in another order",
            "A tool schema's keys are reordered",
        )
    what = what.replace("the tool ", "the tools ") if len(names) > 1 else what
    changes = paired_changes(*([(-1, each.tools)] if each.tools else [] for each in (parent, call)))
    yield Finding("tools_changed", severity, what, cause, changes)
