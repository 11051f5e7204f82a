"""Judges one task's calls as they arrive. The result depends on which events came, not on their order."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from turnprint_processors import prices
from turnprint_processors.history.blame import blame
from turnprint_processors.history.findings import Finding
from turnprint_processors.history.inspection import Inspection, inspect
from turnprint_processors.history.lineage import Lineage
from turnprint_processors.history.nodes import Messages, MissingMessage, Node, marks_of
from turnprint_schemas.events import Call, Message
from turnprint_schemas.findings import Change, Incident, Link, Sighting, stable_id

MAX_CHANGES = 500  # listed for one incident; its summary counts all
_BYTES_PER_TASK = 2500
_BYTES_PER_CALL = 2500
_BYTES_PER_BLOCK = 500


class Verdict(msgspec.Struct):
    """What is new, or different from before."""

    links: list[tuple[Call, Link]] = []
    messages: list[Message] = []
    incidents: list[Incident] = []
    sightings: list[Sighting] = []


class TaskJudge:
    def __init__(self, task_id: str) -> None:
        self.task_id = task_id
        self.size = _BYTES_PER_TASK
        self._calls: dict[str, Call] = {}
        self._messages = Messages()
        # What the caller was last told of each row that the current add() has touched.
        self._told_incidents: dict[str, Incident | None] = {}
        self._told_links: dict[str, Link | None] = {}
        self._start_over()

    def add(self, events: Iterable[Call | Message]) -> Verdict:
        verdict = Verdict()
        calls = []
        is_late = False
        for event in events:
            if isinstance(event, Call):
                if event.id not in self._calls:
                    self._calls[event.id] = event
                    calls.append(event)
                    self.size += _BYTES_PER_CALL + len(event.history)
                    is_late |= event.id in self._awaited
            elif event.hash not in self._messages:
                self._messages[event.hash] = event
                verdict.messages.append(event)
                self.size += sum([_BYTES_PER_BLOCK + len(block.text) for block in event.blocks])
                is_late |= event.hash in self._awaited
        calls.sort(key=_order)
        if is_late or (calls and self._last and calls[0].order < self._last.call.order):
            self._told_incidents, self._told_links = dict(self.incidents), dict(self._links)
            calls = sorted(self._calls.values(), key=_order)
            self._start_over()
        for call in calls:
            self._judge(call, verdict)
        self._report_changes(verdict)
        return verdict

    def _start_over(self) -> None:
        self.incidents: dict[str, Incident] = {}
        self._links: dict[str, Link] = {}
        self._lineage = Lineage(self._messages)
        self._last: Node | None = None
        self._awaited: set[str] = set()  # calls and messages that were named, and have not come
        self._excused: set[str] = set()  # calls whose rewrite was expected
        self._asides: dict[str, list[tuple[Link, list[Incident]]]] = {}  # by the parent that would clear them

    def _report_changes(self, verdict: Verdict) -> None:
        for call_id, told_link in self._told_links.items():
            if (link := self._links[call_id]) != told_link:
                verdict.links.append((self._calls[call_id], link))
        for incident_id, told in self._told_incidents.items():
            incident = self.incidents.get(incident_id) or (told and replace(told, state="withdrawn"))
            if incident and incident != told:
                verdict.incidents.append(incident)
        self._told_incidents, self._told_links = {}, {}

    def _judge(self, call: Call, verdict: Verdict) -> None:
        node = Node(call, self._last.number + 1 if self._last else 1)
        if call.previous and call.previous not in self._calls:
            self._awaited.add(call.previous)
            self._lineage.last_gap = node.number
        inspection = self._inspect(node)
        parent = node.parent
        node.conversation_id = parent.conversation_id if parent else call.id
        self._lineage.add(node, inspection.added)
        self._last = node

        incidents = [self._incident(finding, node) for finding in inspection.findings]
        for incident in incidents:
            self._told_incidents.setdefault(incident.id, None)
            self.incidents[incident.id] = incident
        cost = prices.cost(call.provider, call.model, call.usage, call.time)
        changes = _distinct_changes(incidents) if incidents else ()
        parent_id = parent.call.id if parent else ""
        link = Link(call.id, node.number, node.conversation_id, parent_id, inspection.relation, changes, cost)
        self._links[call.id] = link
        if self._told_links.setdefault(call.id, None) != link:
            verdict.sightings += inspection.sightings
        if incidents and inspection.may_be_aside:
            self._asides.setdefault(parent_id, []).append((link, incidents))
        elif parent and parent_id in self._asides and call.system == parent.call.system:
            self._clear_asides(parent_id)

    def _clear_asides(self, parent_id: str) -> None:
        """The parent's own agent has gone on from it, so those calls were side calls or its siblings."""
        for link, incidents in self._asides.pop(parent_id):
            self._told_links.setdefault(link.call_id, link)
            self._links[link.call_id] = replace(link, relation="branch", changes=())
            for incident in incidents:
                self._told_incidents.setdefault(incident.id, self.incidents.pop(incident.id))

    def _inspect(self, node: Node) -> Inspection:
        """A call whose messages are not all known is judged when they are, and is a gap until then."""
        try:
            if node.call.history or node.call.continues:
                node.replies = [self._messages.named(reply) for reply in node.call.replies]
                node.reply_marks = marks_of(message for reply in node.replies for message in reply)
                return inspect(node, self._lineage, self._messages)
        except MissingMessage as missing:
            self._awaited.add(missing.args[0])
        self._lineage.last_gap = node.number + 1
        return Inspection("unknown")

    def _incident(self, finding: Finding, node: Node) -> Incident:
        call, parent = node.call, node.parent
        layers = call.layers or (parent.call.layers if parent and parent.failed else [])
        layer = blame(finding.caused_by or finding, layers, parent.call.layers if parent else [], self._messages)
        # A block that held the rewrite itself has no excuse left for the call after it.
        is_spent = call.after_expected and parent is not None and parent.call.id in self._excused
        expected = "" if is_spent or finding.kind == "loop" else call.expected
        if expected:
            self._excused.add(call.id)
        culprit = f" in {layer.name} ({layer.site})" if layer else ""
        at = f" at {call.site}" if call.site else ""
        return Incident(
            id=stable_id(call.task_id, call.id, finding.kind),
            task_id=call.task_id,
            kind=finding.kind,
            severity="info" if expected else finding.severity,
            time=call.time,
            event_id=call.id,
            summary=f"Call {node.number}{at} {finding.what}{culprit}.{expected and f' Expected: {expected}.'}",
            cause=f"{finding.cause}{culprit or at}{expected and ', as expected'}",
            service=call.service,
            pipeline=call.pipeline,
            stage=call.stage,
            parent_id=parent.call.id if parent else "",
            changes=tuple(finding.changes[:MAX_CHANGES]),
            layer=layer.name if layer else "",
            site=call.site,
            expected=expected,
            tokens=finding.tokens,
            cost=finding.cost,
        )


def _order(call: Call) -> tuple[float, int, str]:
    return call.order


def _distinct_changes(incidents: list[Incident]) -> tuple[Change, ...]:
    return tuple(dict.fromkeys(change for incident in incidents for change in incident.changes))
