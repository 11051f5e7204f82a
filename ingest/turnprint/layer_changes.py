"""What a layer changed, in the terms of the events, so that the server can match it with a rewrite."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from turnprint.layers import LayerRun
from turnprint.messages import MAX_NAME
from turnprint.privacy import Privacy
from turnprint_schemas.diff import gist
from turnprint_schemas.events import LayerChange

_MARKED_MESSAGES = 8  # from each end of what a layer removed or added
_MAX_MARKS = 200
_CALL_ID_FIELDS = {"tool_call_id", "tool_use_id", "call_id", "toolUseId"}


def describe_change(run: LayerRun, privacy: Privacy) -> LayerChange:
    """Runs in the background. A layer's messages are in any shape, so they are known by their strings."""
    before, after = ([hash(tuple(_strings(message))) for message in side] for side in (run.before, run.after))
    in_before, in_after = set(before), set(after)
    kept_before, kept_after = [key for key in before if key in in_after], [key for key in after if key in in_before]
    removed = [message for message, key in zip(run.before, before, strict=True) if key not in in_after]
    added = []
    unmatched = Counter(before)
    for message, key in zip(run.after, after, strict=True):
        unmatched[key] -= 1
        if unmatched[key] < 0:
            added.append(message)
    moved = list(dict.fromkeys(kept_before)) != list(dict.fromkeys(kept_after))
    return LayerChange(run.name, run.site, _marks(removed, privacy), _marks(added, privacy), moved)


def _marks(messages: list[Any], privacy: Privacy) -> list[str]:
    """What the blocks made of these messages will have as their digests and call ids."""
    if len(messages) > 2 * _MARKED_MESSAGES:
        messages = messages[:_MARKED_MESSAGES] + messages[-_MARKED_MESSAGES:]
    marks: dict[str, None] = {}
    for field, string in _strings(messages):
        if field in _CALL_ID_FIELDS or (field == "id" and string.startswith(("call_", "toolu_"))):
            marks[string[:MAX_NAME]] = None
        elif field not in ("role", "type"):
            text = privacy.mask(string)
            marks[privacy.digest(text)] = marks[privacy.digest(gist(text))] = None
    return list(marks)[:_MAX_MARKS]


def _strings(value: Any, field: object = None) -> Iterator[tuple[object, str]]:
    if isinstance(value, str):
        if value:
            yield field, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item, field)
