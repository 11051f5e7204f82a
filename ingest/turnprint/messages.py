"""From a message in the common model to the masked and hashed event."""

from msgspec.structs import replace

from turnprint.formats.model import Piece, Turn
from turnprint.formats.request import LimitExceeded
from turnprint.masking import masked_kinds
from turnprint.privacy import Privacy
from turnprint_schemas.diff import gist
from turnprint_schemas.events import MAX_BLOCKS, MAX_INLINE_TEXT, Block, Message, Overflow

MAX_NAME = 128


def hashed_message(turn: Turn, privacy: Privacy) -> Message:
    """The message, not yet given a task or a time."""
    spoken = turn.role == "assistant"
    pieces = _joined(turn.pieces) if spoken else turn.pieces
    if len(pieces) > MAX_BLOCKS:
        raise LimitExceeded(f"a message has {len(pieces):,} blocks; the limit is {MAX_BLOCKS:,}")
    blocks: list[Block] = []
    masked: set[str] = set()
    exact: list[str] = [turn.role]
    meaning: list[str] = [turn.role]
    for piece in pieces:
        text = privacy.mask(piece.text)
        if text != piece.text:
            masked.update(masked_kinds(text) or ["custom"])
        if piece.meaning is None:
            sense = gist(text) if spoken else text
        else:
            sense = piece.meaning if piece.kind == "media" else privacy.mask(piece.meaning)
        digest = privacy.digest(sense)
        signature = piece.signature and privacy.digest(piece.signature)
        name, call_id = piece.name[:MAX_NAME], piece.call_id[:MAX_NAME]
        blocks.append(
            Block(piece.kind, digest, len(text), text if privacy.captures_text else "", name, call_id, signature)
        )
        meaning += piece.kind, digest, name
        exact += piece.kind, digest, name, call_id, signature, "" if sense is text else text
    hash_, meaning_ = privacy.digest("\0".join(exact)), privacy.digest("\0".join(meaning))
    return Message("", hash_, meaning_, turn.role, blocks, 0.0, masked=sorted(masked))


def _joined(pieces: list[Piece]) -> list[Piece]:
    """A reply's text comes in as many parts as it had chunks or citations, and goes back in any number."""
    runs: list[list[Piece]] = []
    for piece in pieces:
        last = runs[-1][-1] if runs else None
        unsigned_thought = piece.kind == "thinking" and last is not None and not last.signature
        if last and last.kind == piece.kind and (piece.kind == "text" or unsigned_thought):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return [
        replace(run[0], text="".join(p.text for p in run), signature="".join(p.signature for p in run))
        if run[1:]
        else run[0]
        for run in runs
    ]


def message_events(message: Message, task_id: str, time: float, call_id: str) -> list[Message | Overflow]:
    """The message as it is sent for a task: long text goes ahead of it in parts that fit a Kafka record."""
    events: list[Message | Overflow] = []
    blocks = []
    room = MAX_INLINE_TEXT
    for index, block in enumerate(message.blocks):
        starts = range(room, len(block.text), MAX_INLINE_TEXT)
        for part, start in enumerate(starts):
            events.append(
                Overflow(task_id, message.hash, index, part, block.text[start : start + MAX_INLINE_TEXT], time)
            )
        blocks.append(replace(block, text=block.text[:room]) if starts else block)
        room = max(0, room - len(block.text))
    return [*events, replace(message, task_id=task_id, time=time, event_id=call_id, blocks=blocks)]
