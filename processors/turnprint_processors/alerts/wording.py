"""What an alert says: the cause and a link, and never recorded text."""

from typing import NamedTuple

import msgspec

from turnprint_processors.report import count, safe
from turnprint_schemas.findings import SEVERITIES, Severity
from turnprint_schemas.kinds import KINDS

# A cause holds names from the user's code, and chat services would make mentions, links and markup of these.
_INERT = str.maketrans("<>[]@`", "‹›()＠'")


class Cause(msgspec.Struct):
    cause_id: str
    round: str  # changes when the cause is marked or recovers, so that it alerts again if it comes back
    kind: str
    cause: str
    severity: Severity
    service: str
    status: str
    is_back: bool
    incidents: int
    tasks: int
    cost: float | None


class Alert(NamedTuple):
    title: str
    body: str
    severity: Severity


def about(cause: Cause, dashboard_url: str) -> Alert:
    kind = KINDS.get(cause.kind)
    again = " is back" if cause.is_back else ""
    tasks = f" in {count(cause.tasks, 'task')}" if cause.tasks else ""
    lost = f", ${cause.cost:,.2f} lost" if cause.cost and cause.cost >= 0.01 else ""
    lines = [
        _inert(f"{cause.service}: {cause.cause}" if cause.service else cause.cause),
        f"{count(cause.incidents, 'incident')}{tasks}{lost}.",
        f"Usual fix: {kind.fix}" if kind else "",
        dashboard_url and f"{dashboard_url}/incidents?cause={cause.cause_id}",
    ]
    title = f"Turnprint, {cause.severity}: {kind.title if kind else _inert(cause.kind)}{again}"
    return Alert(title, "\n".join(filter(None, lines)), cause.severity)


def about_many(causes: list[Cause], dashboard_url: str) -> Alert:
    severity = max((cause.severity for cause in causes), key=SEVERITIES.index)
    kinds = _inert(", ".join(sorted({cause.kind for cause in causes})))
    body = (
        f"Too many at once to send one by one. Their kinds: {kinds}.\n{dashboard_url and f'{dashboard_url}/incidents'}"
    )
    return Alert(f"Turnprint, {severity}: {count(len(causes), 'more cause')}", body.strip(), severity)


def _inert(text: str) -> str:
    return safe(text[:500]).translate(_INERT).replace("://", ": //").replace("www.", "www .")
