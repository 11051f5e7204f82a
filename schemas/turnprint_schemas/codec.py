"""A batch of events as it lies in the spool, in a request to the collector and in a Kafka record.

It is one zstd frame of JSON Lines.
"""

import io
from collections.abc import Iterable, Iterator

import msgspec
import zstandard

from turnprint_schemas.events import Call, Decision, Loss, Message, Overflow, Task
from turnprint_schemas.findings import DeadLetter
from turnprint_schemas.stage_events import QueueSample, Stage

Event = Call | Message | Overflow | Task | Decision | Loss | Stage | QueueSample

EVENTS_TOPIC = "turnprint.events"
STAGES_TOPIC = "turnprint.stages"
MAX_BATCH_BYTES = 900_000  # before compression, so that any batch fits a Kafka record
MAX_RECORD_BYTES = 1_040_000  # what a broker takes by default, less the record's own header
MAX_UNPACKED_BYTES = 16 * 2**20
MAX_DEAD_LETTERS = 10_000  # from one batch

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def route(event: Event) -> tuple[str, str]:
    """The event's topic and partition key. Baselines span tasks, so a pipeline's stages stay together."""
    if isinstance(event, Stage | QueueSample):
        return STAGES_TOPIC, event.pipeline
    return EVENTS_TOPIC, event.id if isinstance(event, Loss) else event.task_id


def pack(events: Iterable[Event], limit: int = MAX_BATCH_BYTES) -> Iterator[bytes]:
    """As few batches as hold the events, in order."""
    lines: list[bytes] = []
    size = 0
    for event in events:
        line = _encoder.encode(event)
        if lines and size + len(line) >= limit:
            yield _compress(lines)
            lines, size = [], 0
        lines.append(line)
        size += len(line) + 1
    if lines:
        yield _compress(lines)


def unpack(batch: bytes) -> tuple[list[Event], list[DeadLetter]]:
    """The batch's events, and what could not be decoded. Never raises."""
    try:
        if zstandard.frame_content_size(batch) > MAX_UNPACKED_BYTES:
            return [], [DeadLetter(f"the batch unpacks to more than {MAX_UNPACKED_BYTES} bytes", batch)]
        lines = zstandard.decompress(batch, max_output_size=MAX_UNPACKED_BYTES)
    except zstandard.ZstdError as error:
        return [], [DeadLetter(f"not a zstd frame: {error}", batch)]
    events: list[Event] = []
    dead: list[DeadLetter] = []
    reader = io.BytesIO(lines)
    for line in reader:
        try:
            if line != b"\n":
                events.append(_decoder.decode(line))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            dead.append(DeadLetter(str(error), line.rstrip(b"\n")))
            if len(dead) == MAX_DEAD_LETTERS and (rest := reader.read()):
                dead.append(DeadLetter(f"the rest of a batch with {MAX_DEAD_LETTERS:,} broken events", rest))
    return events, dead


def _compress(lines: list[bytes]) -> bytes:
    return zstandard.compress(b"\n".join(lines), 1)
