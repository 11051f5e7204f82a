"""Turnprint's own events as rows, which is what an export holds. They are masked like any other text."""

from typing import TypeVar, get_args

import msgspec
from msgspec.structs import replace

from turnprint.privacy import Privacy
from turnprint.readers import json_text
from turnprint.readers.rows import RowKind
from turnprint.stage_values import private_key, private_reference, private_text
from turnprint_schemas.codec import MAX_BATCH_BYTES, Event
from turnprint_schemas.events import Call, Message, Overflow, Task, split_hashes
from turnprint_schemas.stage_events import MAX_ARTIFACT_TEXT, MAX_GOAL_TEXT, MAX_NOTE, Stage

E = TypeVar("E", bound=Event)

_TAGS = [event.__struct_config__.tag for event in get_args(Event)]
_EVENT: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def is_event(kind: RowKind) -> bool:
    """A user's own stage row may well have an `event` field."""
    return kind.event in _TAGS and kind.start is msgspec.UNSET and isinstance(kind.time, int | float)


def read(text: str, privacy: Privacy) -> Event:
    event = protected(json_text.decode(text, _EVENT), privacy)
    if 4 * len(text) > MAX_BATCH_BYTES and len(msgspec.json.encode(event)) > MAX_BATCH_BYTES:
        raise ValueError(f"the event is larger than {MAX_BATCH_BYTES:,} bytes")
    return event if privacy.captures_text else _rekeyed(event, privacy)


def protected(event: E, privacy: Privacy) -> E:
    """The event with its texts masked, or left out where only hashes are captured."""
    match event:
        case Message():
            return replace(event, blocks=[replace(block, text=privacy.text(block.text)) for block in event.blocks])
        case Overflow():
            return replace(event, text=privacy.text(event.text))
        case Call():
            return replace(event, error=_error(event.error, privacy), expected=privacy.mask(event.expected))
        case Task():
            return replace(event, goal=privacy.text(event.goal))
        case Stage():
            return replace(
                event,
                live=False,  # a recording is over: no end will follow
                artifact=private_text(privacy, event.artifact, MAX_ARTIFACT_TEXT),
                goal=private_text(privacy, event.goal, MAX_GOAL_TEXT),
                reason=private_text(privacy, event.reason, MAX_NOTE),
                error=_error(event.error, privacy),
                checkpoint=private_reference(privacy, event.checkpoint),
                effect_key=private_key(privacy, event.effect_key),
                effects=[private_key(privacy, key) for key in event.effects],
            )
    return event


def _error(error: str, privacy: Privacy) -> str:
    return error and (private_text(privacy, error, 2 * MAX_NOTE) or "error")


def _rekeyed(event: Event, privacy: Privacy) -> Event:
    """The file's hashes may have no key, and a guess could be tested against them."""

    def keyed(hashes: str) -> str:
        return "".join(map(privacy.digest, split_hashes(hashes)))

    match event:
        case Message():
            blocks = [replace(block, digest=keyed(block.digest)) for block in event.blocks]
            return replace(event, hash=keyed(event.hash), meaning=keyed(event.meaning), blocks=blocks)
        case Overflow():
            return replace(event, hash=keyed(event.hash))
        case Call():
            return replace(
                event,
                history=keyed(event.history),
                system=keyed(event.system),
                tools=keyed(event.tools),
                replies=list(map(keyed, event.replies)),
                fingerprint=keyed(event.fingerprint)[: len(event.fingerprint)],
                settings={name: keyed(digest) for name, digest in event.settings.items()},
                layers=[
                    replace(layer, removed=list(map(keyed, layer.removed)), added=list(map(keyed, layer.added)))
                    for layer in event.layers
                ],
            )
    return event
