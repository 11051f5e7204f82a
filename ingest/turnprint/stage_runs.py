"""One run of a stage, from the event that starts it to the event that ends it."""

import time
import weakref

from msgspec.structs import replace

from turnprint import context, emitter, stage_values
from turnprint.harmless import harmless
from turnprint.privacy import Privacy
from turnprint.stage_values import private_key, private_reference, private_text
from turnprint_schemas.stage_events import MAX_ARTIFACT_TEXT, MAX_DURATION, MAX_GOAL_TEXT, MAX_LISTED, MAX_NOTE, Stage

_running: "weakref.WeakValueDictionary[str, StageRun]" = weakref.WeakValueDictionary()


class StageRun:
    """Collects what the stage reports. No method raises, and each does nothing while the SDK is off."""

    def __init__(self, start: Stage | None = None, goal: str = "", effect_key: str = "") -> None:
        self._event = start and replace(start, finished=True, live=False, goal=goal, effect_key=effect_key, effects=[])
        self._waits: dict[str, float] = {}
        self._began = time.perf_counter()
        self.id, self.task_id = (start.id, start.task_id) if start else ("", "")
        if start:
            _running[start.id] = self
            emitter.emit(lambda privacy: start)

    def artifact(self, value: object = None, *, size: int | None = None) -> None:
        """What the stage hands on: text, bytes, JSON data or a model object; or only its `size` in bytes."""
        with harmless:
            if event := self._event:
                text, measured = stage_values.measure(value)
                event.artifact = text
                event.artifact_bytes = measured if size is None else stage_values.count_of("size", size)

    def validated(self, ok: object, reason: object = "") -> None:
        """The validator's verdict on the artifact."""
        with harmless:
            if event := self._event:
                event.valid, event.reason = bool(ok), str(reason or "")

    def effect(self, key: object) -> None:
        """Says that the side effect with this idempotency key has happened, whatever becomes of the run."""
        with harmless:
            if (event := self._event) and key is not None:
                if len(event.effects) < MAX_LISTED:
                    event.effects.append(str(key))
                else:
                    stage_values.complain("the number of a run's effects", f"at most {MAX_LISTED}", MAX_LISTED + 1)

    def checkpoint(self, reference: object) -> None:
        """Where the state after this run was saved, such as a path or an id."""
        with harmless:
            if event := self._event:
                event.checkpoint = "" if reference is None else str(reference)

    def waited(self, resource: str, seconds: float) -> None:
        """Adds a wait for a shared resource that was timed elsewhere."""
        with harmless:
            name = stage_values.name_of(resource)
            wait = 0.0 if seconds == 0 else stage_values.seconds_of("a wait", seconds)
            if wait is not None and (name in self._waits or len(self._waits) < MAX_LISTED):
                self._waits[name] = self._waits.get(name, 0.0) + wait

    def finish(self, error: BaseException | str | None = None) -> None:
        """Ends a run that was begun with start(). A second call does nothing."""
        with harmless:
            event, self._event = self._event, None
            if event is None:
                return
            _running.pop(event.id, None)
            latency = event.latency = min(time.perf_counter() - self._began, MAX_DURATION)
            if self._waits:
                # Waits in parallel can add up to more than the run took.
                waits = {name: min(seconds, latency) for name, seconds in self._waits.copy().items()}
                event.resource = max(waits, key=waits.__getitem__)
                event.resource_wait, event.other_waits = waits.pop(event.resource), waits
            failure = type(error).__name__ if isinstance(error, BaseException) else "error" if error else ""
            with harmless:
                event.error = "" if error is None else str(error)
            size = len(event.artifact) + len(event.error) + len(event.reason)
            emitter.emit(lambda privacy: _private(event, failure, privacy), size)


def current_stage() -> StageRun:
    """The innermost run, as for a decorated function. Outside any, it is one that records nothing."""
    return _running.get(context.current().stage_id) or StageRun()


def _private(event: Stage, failure: str, privacy: Privacy) -> Stage:
    return replace(
        event,
        artifact=private_text(privacy, event.artifact, MAX_ARTIFACT_TEXT),
        goal=private_text(privacy, event.goal, MAX_GOAL_TEXT),
        reason=private_text(privacy, event.reason, MAX_NOTE),
        error=": ".join(filter(None, [failure, private_text(privacy, event.error, MAX_NOTE)]))[:MAX_NOTE],
        effect_key=private_key(privacy, event.effect_key),
        effects=[private_key(privacy, key) for key in event.effects],
        checkpoint=private_reference(privacy, event.checkpoint),
    )
