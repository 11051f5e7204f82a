"""Says how one message differs from what it was."""

from collections import Counter
from typing import NamedTuple

from turnprint_processors.history.findings import quoted
from turnprint_processors.history.nodes import blocks_of, size_of
from turnprint_schemas.diff import message_text, word_diff
from turnprint_schemas.events import BlockKind, Message
from turnprint_schemas.findings import Severity

_PARTS: dict[BlockKind, str] = {
    "media": "an image or file",
    "thinking": "its thinking",
    "tool_call": "a tool call",
    "tool_result": "a tool result",
    "text": "a text",
}
_MAX_DIFFED = 20_000


class Edit(NamedTuple):
    severity: Severity
    how: str  # in general words
    detail: str = ""


def describe_edit(before: Message, after: Message, sent_ids: set[str]) -> Edit:
    if before.meaning == after.meaning:
        return _same_meaning(before, after, sent_ids)
    if before.role != after.role:
        return Edit("warning", "its role changed", f"from {before.role} to {after.role}")
    old, new = ([block for block in message.blocks if block.kind != "other"] for message in (before, after))
    if [(block.name, block.digest) for block in old] == [(block.name, block.digest) for block in new]:
        return Edit("info", "only a field beside its content changed")
    from_user = before.role in ("user", "system")
    lost = Counter(block.kind for block in old) - Counter(block.kind for block in new)
    for kind, name in _PARTS.items():
        if lost[kind]:
            return Edit("critical" if from_user else "warning", f"it lost {name}")
    old_size, new_size = size_of([before]), size_of([after])
    if 2 * new_size < old_size:
        sizes = f"from {old_size:,} to {new_size:,} characters"
        return Edit("critical" if from_user else "warning", "it was cut short", sizes)
    removed, added = varying_part(message_text(old), message_text(new))
    replaced = from_user and 2 * len(removed) > old_size
    return Edit("critical" if replaced else "warning", "its content changed", became(removed, added))


def _same_meaning(before: Message, after: Message, sent_ids: set[str]) -> Edit:
    pairs = list(zip(before.blocks, after.blocks, strict=False))
    if any(a.signature != b.signature for a, b in pairs):
        return Edit("warning", "its signature was lost or changed")
    if any(a.kind == "tool_result" and a.call_id != b.call_id and b.call_id in sent_ids for a, b in pairs):
        return Edit("warning", "it answers another tool call")
    if any(a.call_id != b.call_id for a, b in pairs):
        return Edit("info", "only its call id changed")
    if blocks_of([before], "tool_call"):
        return Edit("info", "only the spelling of its arguments changed")
    return Edit("info", "only its spacing changed")


def varying_part(before: str, after: str) -> tuple[str, str]:
    """From the first difference to the last, in whole words."""
    spans = word_diff(before[:_MAX_DIFFED], after[:_MAX_DIFFED])
    changed = [index for index, (op, _) in enumerate(spans) if op != "same"]
    if not changed:
        return "", ""
    head = "".join(text for _, text in spans[: changed[0]])
    tail = "".join(text for _, text in spans[changed[-1] + 1 :])
    lead = "" if head[-1:].isspace() else "".join(head[-40:].split()[-1:])
    trail = "" if tail[:1].isspace() else "".join(tail[:40].split()[:1])
    middle = spans[changed[0] : changed[-1] + 1]
    old, new = ("".join(text for op, text in middle if op != other) for other in ("added", "removed"))
    return (f"{lead}{old}{trail}", f"{lead}{new}{trail}") if old and new else (old, new)


def became(removed: str, added: str) -> str:
    if removed.strip() and added.strip():
        return f"{quoted(removed)} became {quoted(added)}"
    if removed.strip() or added.strip():
        return f"{quoted(removed or added)} was {'removed' if removed.strip() else 'added'}"
    return ""
