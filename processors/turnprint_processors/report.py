"""Incidents and their diffs as text for a terminal or a test report. Recorded text cannot steer the terminal."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from turnprint_processors.texts import Texts
from turnprint_schemas.diff import Span, message_text, word_diff
from turnprint_schemas.findings import SEVERITIES, Change, Incident
from turnprint_schemas.kinds import KINDS

_CONTEXT = 40  # characters on each side of a change
_CHANGED = 240  # characters shown of what was removed or added
_PLACES = 4  # in one message
_CHANGES = 5  # messages in one incident
_EXAMPLES = 3  # incidents of one cause

# Control characters, line separators, and those that hide text or turn its direction.
UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)
_STYLES = {"critical": "1;31", "warning": "1;33", "info": "1;34", "removed": "31", "added": "32", "quiet": "2"}


def safe(text: str) -> str:
    """One line, with whatever a terminal would act on written as an escape."""
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _coarse(spans: list[Span]) -> list[Span]:
    """Joins changes that have only a space or a short word between them."""
    joined: list[Span] = []
    removed: list[str] = []
    added: list[str] = []
    for index, (op, text) in enumerate([*spans, ("same", "")]):
        if op == "same" and not (len(text) < 10 and 0 < index < len(spans) - 1):
            joined += ("removed", "".join(removed)), ("added", "".join(added)), (op, text)
            removed, added = [], []
            continue
        if op != "added":
            removed.append(text)
        if op != "removed":
            added.append(text)
    return [span for span in joined if span[1]]


@dataclass
class Report:
    texts: Texts
    colour: bool = False
    complete: bool = False  # every incident, every message and every change

    def incidents(
        self, incidents: Iterable[Incident], place: Callable[[Incident], str] = lambda _: ""
    ) -> Iterator[str]:
        """Paragraphs: the first few incidents of each cause, the gravest cause first."""
        causes: dict[tuple[str, str, str], list[Incident]] = {}
        for incident in incidents:
            causes.setdefault((incident.severity, incident.kind, incident.cause), []).append(incident)
        for group in sorted(causes.values(), key=lambda group: -SEVERITIES.index(group[0].severity)):
            shown = group if self.complete else group[:_EXAMPLES]
            lines = [line for incident in shown for line in self._incident(incident, place(incident))]
            if rest := group[len(shown) :]:
                tasks = count(len({incident.task_id for incident in rest}), "task")
                lines.append(f"  … and {len(rest):,} more with this cause, in {tasks}.")
            if not group[0].expected and group[0].kind in KINDS:
                lines.append(self._styled("quiet", f"  Usual fix: {KINDS[group[0].kind].fix}"))
            yield "\n".join(lines) + "\n"

    def _incident(self, incident: Incident, place: str) -> Iterator[str]:
        label = self._styled(incident.severity, f"{incident.severity} {safe(incident.kind)}")
        task = f" in task {safe(incident.task_id)}" if incident.task_id else ""
        yield f"{safe(place)}{': ' if place else ''}{label}{task}"
        yield f"  {safe(incident.summary)}"
        shown = incident.changes if self.complete else incident.changes[:_CHANGES]
        for change in shown:
            yield from (f"    {line}" for line in self._change(incident.task_id, change))
        if len(shown) < len(incident.changes):
            yield f"    … and {count(len(incident.changes) - len(shown), 'more message')}."
        if incident.passage and not incident.changes:
            yield f"    > {safe(self._cut(incident.passage))}"

    def _change(self, task_id: str, change: Change) -> Iterator[str]:
        old_role, old = self._text(task_id, change.before)
        new_role, new = self._text(task_id, change.after)
        index = change.before_index if change.op in ("dropped", "moved") else change.after_index
        role = old_role if old_role == new_role else " → ".join(filter(None, [old_role, new_role]))
        name = {"system": "system prompt", "tools": "tools"}.get(role, f"{role} message".strip())
        if index >= 0:
            name = f"message {index}" + (role and f" ({role})")
        yield f"{name} {change.op}" + (f" to {change.after_index}:" if change.op == "moved" else ":")
        if change.op == "moved":
            yield f"    {safe(self._cut(new or old))}"
            return
        if role == "tools" and change.op == "edited":
            old, new = self._tools(task_id, change)
        spans = self._excerpt(_coarse(word_diff(old, new)))
        for side, mark, exists in ("removed", "-", change.before), ("added", "+", change.after):
            if exists:
                line = "".join(self._styled(op, safe(text)) for op, text in spans if op in ("same", side))
                yield f"  {self._styled(side, mark)} {line}"

    def _text(self, task_id: str, hash_: str) -> tuple[str, str]:
        if not hash_:
            return "", ""
        found = self.texts.message(task_id, hash_)
        return (found.role, message_text(found.blocks)) if found else ("", "(the text was not recorded)")

    def _tools(self, task_id: str, change: Change) -> tuple[str, str]:
        """Those that are the same on both sides go by their names alone."""
        sides = (self.texts.message(task_id, side) for side in (change.before, change.after))
        old, new = (message.blocks if message else [] for message in sides)
        same = {(tool.digest, tool.text) for tool in old} & {(tool.digest, tool.text) for tool in new}
        before, after = (
            ", ".join(tool.name if (tool.digest, tool.text) in same else message_text([tool]) for tool in tools)
            for tools in (old, new)
        )
        return before, after

    def _excerpt(self, spans: list[Span]) -> list[Span]:
        """The changes, with a little of what stands around them."""
        excerpt: list[Span] = []
        places = 0
        for index, (op, text) in enumerate(spans):
            if op != "same":
                excerpt.append((op, self._cut(text)))
                continue
            head = text[:_CONTEXT] if index else ""
            tail = text[-_CONTEXT:] if index < len(spans) - 1 else ""
            places += index > 0
            if len(spans) == 1:
                return [(op, self._cut(text))]
            if tail and places >= _PLACES and not self.complete:
                return [*excerpt, (op, f"{head}…(more changes follow)")]
            excerpt.append((op, text if len(text) <= len(head) + len(tail) + 1 else f"{head}…{tail}"))
        return excerpt

    def _cut(self, text: str) -> str:
        if self.complete or len(text) <= _CHANGED + 30:
            return text
        head, tail = _CHANGED * 3 // 4, _CHANGED // 4
        return f"{text[:head]}…({len(text) - head - tail:,} more characters)…{text[-tail:]}"

    def _styled(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and style in _STYLES else text
