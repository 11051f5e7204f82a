"""What an emitter sends. Times are seconds since the epoch, and durations are seconds."""

from typing import Annotated, Literal

import msgspec

HASH_DIGITS = 16
MAX_MESSAGES = 20_000
MAX_BLOCKS = 2_000
MAX_INLINE_TEXT = 100_000  # characters; with JSON's escapes an event then still fits a Kafka record
MAX_TASK_ID = 1_000

TaskId = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TASK_ID)]
Time = Annotated[float, msgspec.Meta(ge=0, lt=4_102_444_800)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Hash = Annotated[str, msgspec.Meta(min_length=HASH_DIGITS, max_length=HASH_DIGITS)]
# Hashes joined into one string, so that comparing two long histories is one startswith().
Hashes = Annotated[str, msgspec.Meta(max_length=HASH_DIGITS * MAX_MESSAGES)]

Role = Literal["system", "user", "assistant", "tool", "tools"]
BlockKind = Literal["text", "tool_call", "tool_result", "thinking", "media", "compaction", "tool", "other"]


def split_hashes(hashes: str) -> list[str]:
    return [hashes[start : start + HASH_DIGITS] for start in range(0, len(hashes), HASH_DIGITS)]


class Part(msgspec.Struct, omit_defaults=True, gc=False):
    """A value inside an event."""


class BaseEvent(msgspec.Struct, tag_field="event", omit_defaults=True, kw_only=True, gc=False):
    # The format's version. An event of a later one fails to decode, and is kept as a dead letter.
    v: Literal[1] = 1


class Block(Part):
    """One piece of a message, the same for every wire format."""

    kind: BlockKind
    digest: str  # of the content by meaning, without name, call_id and signature
    size: Count = 0  # characters of the text, whether or not it was captured
    text: str = ""  # the words, a tool call's arguments, or JSON; empty when only hashes are captured
    name: str = ""  # a tool's name, a media type, or the type of an unknown block
    call_id: str = ""  # pairs a tool call with its result
    signature: str = ""  # digest of the provider's signature or encrypted reasoning


class Message(BaseEvent, tag="message"):
    """A message's content, sent once for each task, ahead of the first call that names it.

    A call's tool definitions travel as one message with the role "tools" and a block for each tool.
    """

    task_id: TaskId
    hash: Hash  # as the provider's cache sees the message
    meaning: Hash  # ignores call ids, signatures and the spelling of arguments
    role: Role
    blocks: Annotated[list[Block], msgspec.Meta(max_length=MAX_BLOCKS)]
    time: Time
    event_id: str = ""  # the call that brought it
    masked: list[str] = []  # the kinds of secret that were masked in it


class Overflow(BaseEvent, tag="overflow"):
    """Text that did not fit its message. A block's text goes on with its parts, in order."""

    task_id: TaskId
    hash: Hash
    block: Count
    part: Count
    text: str
    time: Time


class Usage(Part):
    """Tokens as the provider reported them. `input` includes the cached ones, whatever the provider's habit."""

    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0


class LayerChange(Part):
    """What a @turnprint.layer function did on the way to a call, as the digests of blocks."""

    name: str
    site: str
    removed: list[str] = []
    added: list[str] = []
    moved: bool = False


class Call(BaseEvent, tag="call"):
    """One request to a model, and its reply."""

    id: str
    task_id: TaskId
    time: Time  # when the request was sent
    history: Hashes  # one for each element of the request's array
    format: str = ""
    fingerprint: str = ""
    seq: Count = 0  # orders calls that end at the same time
    previous: str = ""  # the call that this emitter recorded before in this task; shows a gap
    system: Hashes = ""  # the system prompt, from inside the array or beside it
    lead: Count = 0  # how many of the array's first elements are the system prompt
    tools: Hashes = ""
    replies: list[Hashes] = []  # one for each candidate
    finish: str = ""  # why the reply ended; "incomplete" for a stream that broke off
    model: str = ""
    provider: str = ""  # the URL's host
    settings: dict[str, str] = {}  # digests of the other fields that the prompt cache depends on
    cache_ttl: float | None = None  # None unless the provider caches this prompt
    usage: Usage | None = None
    latency: float | None = None
    status: Count = 200  # 0 when no answer came
    error: str = ""
    response_id: str = ""
    continues: str = ""  # history that the provider holds: "response:ID", "conversation:ID" or "cache:ID"
    task_inferred: bool = False  # from a trace or the conversation, so one chat may span several tasks
    service: str = ""
    pipeline: str = ""
    stage: str = ""
    site: str = ""  # file:line in the user's code
    layers: list[LayerChange] = []
    expected: str = ""  # the reason given to turnprint.expected()
    after_expected: bool = False  # the first call after that block, not one inside it

    @property
    def turn_count(self) -> int:
        return len(self.history) // HASH_DIGITS

    @property
    def order(self) -> tuple[float, int, str]:
        """Calls are judged in the order in which they ended, which is the order in which they are sent."""
        return self.time + (self.latency or 0.0), self.seq, self.id


class Task(BaseEvent, tag="task"):
    """The start of a task that has a goal."""

    id: str
    task_id: TaskId
    time: Time
    goal: str = ""
    service: str = ""
    pipeline: str = ""


class Decision(BaseEvent, tag="decision"):
    """What a TaskGuard or a Router decided inside a task."""

    id: str
    task_id: TaskId
    time: Time
    source: Literal["guard", "router"]
    outcome: str  # the guard's action or "pass"; the router's role
    model: str = ""
    scores: dict[str, float] = {}
    flagged: list[str] = []  # the guard kinds that it found
    service: str = ""
    stage: str = ""


class Loss(BaseEvent, tag="loss"):
    """Events that an emitter had to give up."""

    id: str
    time: Time
    reason: str
    count: Count
    service: str = ""
