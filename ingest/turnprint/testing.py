"""Fails a test when the code under test rewrites the model's history. It needs no init() and no service."""

import contextlib
from collections.abc import Iterator

from turnprint import memory, tasks
from turnprint_processors.offline import OfflineJudge
from turnprint_processors.report import Report, count
from turnprint_schemas.findings import Incident
from turnprint_schemas.kinds import HISTORY_KINDS

REWRITES = HISTORY_KINDS | {"cross_task_leak"}


class HistoryRewritten(AssertionError):
    """Its message holds the diffs."""


class HistoryUnseen(AssertionError):
    """Calls were not seen, so passing would prove nothing."""


class History:
    """The model calls that this process makes, on any thread, while it is watched."""

    def __init__(self, captured: memory.Captured) -> None:
        self._captured = captured
        self._allowed: set[str] = set()

    def allow(self, *kinds: str, reason: str) -> None:
        """Lets these kinds of rewrite pass, or all if none is named."""
        if not isinstance(reason, str) or not reason.strip():
            raise ValueError("say why the rewrite is deliberate: reason='...'")
        if unknown := set(kinds) - REWRITES:
            raise ValueError(f"{unknown.pop()!r} is not a kind of rewrite; choose from {', '.join(sorted(REWRITES))}")
        self._allowed |= set(kinds) or REWRITES

    @property
    def incidents(self) -> list[Incident]:
        """All so far, including those that fail no test: deliberate rewrites, loops and cache misses."""
        return self._judge().history_incidents()

    def check(self, *, require_calls: bool = True) -> None:
        """Raises HistoryRewritten or HistoryUnseen."""
        __tracebackhide__ = True
        judge = self._judge()
        if diffs := self._diffs(judge):
            advice = 'If that is deliberate, make the call inside `with turnprint.expected("why"):`.'
            raise HistoryRewritten(f"{diffs}\n{advice}")
        if self._allowed == REWRITES:
            return
        if losses := self._captured.losses:
            raise HistoryUnseen(f"{count(len(losses), 'call')} could not be checked: {', '.join(sorted(set(losses)))}")
        if require_calls and not judge.calls:
            raise HistoryUnseen(
                "no model call was seen. Mock the client's HTTP transport, not its methods, "
                "or pass each request to turnprint.record()."
            )

    def diffs(self) -> str:
        """The rewrites so far that would fail the test, as text. Empty if there is none."""
        return self._diffs(self._judge())

    def _diffs(self, judge: OfflineJudge) -> str:
        refused = REWRITES - self._allowed
        found = [
            incident for incident in judge.history_incidents() if incident.kind in refused and not incident.expected
        ]
        if not found:
            return ""
        kinds = ", ".join(sorted({incident.kind for incident in found}))
        headline = f"history was not append-only: {kinds} ({count(judge.calls, 'call')} checked)\n"
        return "\n".join([headline, *Report(judge.texts).incidents(found)])

    def _judge(self) -> OfflineJudge:
        judge = OfflineJudge()
        judge.add(self._captured.events())
        return judge


@contextlib.contextmanager
def watch(task_id: str = "") -> Iterator[History]:
    """Checks nothing by itself. Calls that are in no task of their own share one."""
    with memory.capture() as captured, tasks.task(task_id):
        yield History(captured)


@contextlib.contextmanager
def append_only() -> Iterator[History]:
    """Raises HistoryRewritten at the end of the block, unless every call only added to its conversation."""
    __tracebackhide__ = True
    with watch() as history:
        try:
            yield history
        except Exception as error:
            # A rewrite may be why it failed: providers refuse a tool result that has lost its call.
            if not isinstance(error, HistoryRewritten) and (diffs := history.diffs()):
                error.add_note(f"\nBefore this error, {diffs}")
            raise
        history.check()
