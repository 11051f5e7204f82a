"""Makes events of what the host's threads queued. One thread only."""

import os
import sys
from collections.abc import Callable

from cachetools import LRUCache

from turnprint import emitter
from turnprint.calls import CallEncoder, LimitExceeded, NotAModelCall
from turnprint.conversations import Conversations
from turnprint.exchanges import to_exchange
from turnprint.harmless import harmless, say_once
from turnprint.privacy import Privacy
from turnprint.recording import Recording
from turnprint.tasks import encodable
from turnprint_schemas.codec import Event

_MAX_TASKS = 10_000


class EventBuilder:
    def __init__(self, privacy: Privacy, lose: Callable[[str], None], service: str = "", pipeline: str = "") -> None:
        """`lose` is told the reason for each item that gives no events although it should."""
        self._privacy = privacy
        self._lose = lose
        self._defaults = {"service": encodable(service or program_name()), "pipeline": encodable(pipeline)}
        self._encoder = CallEncoder(privacy)
        self._conversations = Conversations()
        self._last_calls: LRUCache[str, str] = LRUCache(_MAX_TASKS)

    def events(self, item: emitter.Item) -> list[Event]:
        """Never raises."""
        with harmless:
            return self._call(item) if isinstance(item, Recording) else [self._complete(item(self._privacy))]
        self._give_up(item, "internal_error")
        self.forget()
        return []

    def forget(self) -> None:
        """After events were lost: texts are sent again."""
        self._encoder.forget()

    def mark_gap(self, task_id: str = "") -> None:
        """After a call was lost: its task's next call, or every task's, names a predecessor that never comes."""
        lost = emitter.new_id()
        for each in [task_id] if task_id else list(self._last_calls):
            self._last_calls[each] = lost

    def _call(self, recording: Recording) -> list[Event]:
        if recording.request is None:
            self._give_up(recording, "unreadable_request")
            return []
        try:
            digested = self._encoder.digest(to_exchange(recording))
        except NotAModelCall as error:
            if recording.by_hand:
                say_once("record", f"record() at {recording.site} was not given a request to a model: {error}")
                self._give_up(recording, "unreadable_request")
            return []
        except LimitExceeded as error:
            say_once("limit", f"a call at {recording.site} was not recorded: {error}")
            self._give_up(recording, "too_large")
            return []
        call = digested.call
        if not (call.model or call.replies or recording.by_hand):  # other services have messages too
            return []
        call.task_id = call.task_id or self._conversations.task_of(digested)
        call.task_inferred = not recording.scope.task_id
        call.service = self._defaults["service"]
        call.pipeline = call.pipeline or self._defaults["pipeline"]
        call.previous = self._last_calls.get(call.task_id, "")
        self._last_calls[call.task_id] = call.id
        return self._encoder.events(digested)

    def _complete(self, event: Event) -> Event:
        for name in event.__struct_fields__:
            value = getattr(event, name)
            if isinstance(value, str):
                setattr(event, name, encodable(value) or self._defaults.get(name, ""))
        return event

    def _give_up(self, item: emitter.Item, reason: str) -> None:
        self._lose(reason)
        if isinstance(item, Recording):
            self.mark_gap(item.task_id)


def program_name() -> str:
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    name = spec.name.removesuffix(".__main__") if spec else os.path.basename(sys.argv[0] if sys.argv else "")
    return "python" if name in ("", "-", "-c") else name.removesuffix(".py")
