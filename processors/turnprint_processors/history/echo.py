"""reply_altered: the model's reply, held by its meaning against what the next request says that it was."""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from turnprint_processors.history.comparison import Comparison
from turnprint_processors.history.edits import became, varying_part
from turnprint_processors.history.findings import Finding, listing, paired_changes, quoted
from turnprint_processors.history.nodes import assistant_runs, blocks_of, holds_references, marks_of
from turnprint_processors.history.thinking import ends_turn, reads_old_thinking
from turnprint_schemas.diff import gist
from turnprint_schemas.events import HASH_DIGITS, Block, Message
from turnprint_schemas.findings import SEVERITIES, Change, Severity

Fault = tuple[Severity, str, str]  # with general words, and the detail

_INLINE_THINKING = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?</\1>", re.DOTALL)
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "MAX_TOKENS"}
_CLOSING_TAG = re.compile(r"</\w+>\Z")
_CODE_FENCE = re.compile(r"\A```\w*|```\Z")


def find_altered_reply(comparison: Comparison) -> Iterator[Finding]:
    parent, echo = comparison.parent, comparison.echo
    if not parent.replies or not comparison.added or echo in parent.replies or parent.call.finish == "incomplete":
        return
    marks = marks_of(echo)
    reply = max(parent.replies, key=lambda candidate: len(marks_of(candidate) & marks))
    reply = [message for message in reply if message.role == "assistant"]
    # Another sample, which was not recorded, may be the one that came back.
    may_be_another = not comparison.certain or len(assistant_runs(comparison.added)) > 1
    if holds_references(echo) or (may_be_another and not marks & marks_of(reply)):
        return
    faults = list(_faults(comparison, reply) if echo else _left_out(comparison, reply))
    if faults:
        severity, how, _ = max(faults, key=lambda fault: SEVERITIES.index(fault[0]))
        details = listing([f"{words}{detail and f' ({detail})'}" for _, words, detail in faults])
        what = f"sent the reply to call {parent.number} back {details}" if echo else f"{how} to call {parent.number}"
        cause = f"A reply is sent back {how}" if echo else "A reply is left out of the history"
        yield Finding("reply_altered", severity, what, cause, _changes(comparison, reply))


def _left_out(comparison: Comparison, reply: list[Message]) -> Iterator[Fault]:
    """Asking again with one more message is also how a reply is rejected, or a shared context is put to use."""
    if blocks_of(comparison.added, "tool_result") and blocks_of(reply, "tool_call"):
        yield "warning", "left out the reply", ""
    elif blocks_of(reply, "text", "tool_call") and not comparison.parent.has_child and not comparison.rewritten:
        is_habit = comparison.parent.origin is not None and not assistant_runs(
            comparison.messages.named(comparison.node.turns)
        )
        yield "warning" if is_habit else "info", "left out the reply", ""


def _faults(comparison: Comparison, reply: list[Message]) -> Iterator[Fault]:
    # Some clients put each of several tool calls before its own result.
    spoken = [message for message in comparison.added if message.role == "assistant"]
    yield from _tool_calls(blocks_of(reply, "tool_call"), blocks_of(spoken, "tool_call"))
    made, echoed = blocks_of(reply, "tool_call"), blocks_of(comparison.echo, "tool_call")
    if made and len(echoed) > len(made) and len({call.call_id for call in echoed}) == len(echoed):
        yield "warning", "with a tool call that the model did not make", echoed[-1].name
    history = comparison.parent.call.history
    # A prefill, or a reply that hit its limit and was continued, comes back joined to more text.
    is_a_part = (
        comparison.messages[history[-HASH_DIGITS:]].role == "assistant" or comparison.parent.call.finish in _CUT_OFF
    )
    if not is_a_part:
        yield from _text(blocks_of(reply, "text"), blocks_of(comparison.echo, "text"), blocks_of(spoken, "text"))
    call = comparison.node.call
    is_mid_turn = bool(blocks_of(reply, "tool_call")) or not ends_turn(comparison.added)
    if (is_mid_turn or reads_old_thinking(call.model)) and call.model == comparison.parent.call.model:
        yield from _thinking(reply, spoken, in_gemini=call.format == "gemini")


def _tool_calls(made: list[Block], echoed: list[Block]) -> Iterator[Fault]:
    missing = Counter((call.name, call.digest) for call in made) - Counter((call.name, call.digest) for call in echoed)
    lost = [call for call in made if missing[call.name, call.digest]]
    if not lost:
        return
    known = {(call.name, call.digest) for call in made}
    others = [call for call in echoed if (call.name, call.digest) not in known]
    if not others:
        names = listing([name for name, _ in missing.elements()])
        yield "warning", "without some of its tool calls" if echoed else "without its tool calls", names
    elif lost[0].name != others[0].name:
        yield "warning", "with a tool call renamed", f"{lost[0].name} became {others[0].name}"
    else:
        yield "warning", "with other tool arguments", became(*varying_part(lost[0].text, others[0].text))


def _text(said: list[Block], echoed: list[Block], all_echoed: list[Block]) -> Iterator[Fault]:
    said = [block for block in said if block.text.strip() or (block.size and not block.text)]
    if not {block.digest for block in said} - {block.digest for block in all_echoed}:
        return
    before, after = ("".join(block.text for block in blocks) for blocks in (said, echoed))
    if not before:  # only hashes were captured
        if len(said) == 1 or not echoed:
            yield "warning", "with other text" if echoed else "without its text", ""
    elif _sense(before) == _sense(after):
        return
    elif not after.strip():
        yield "warning", "without its text", quoted(before)
    elif gist(before).startswith(gist(after)):
        yield "warning", "cut short", f"from {len(before):,} to {len(after):,} characters"
    elif gist(after) == 2 * gist(before):
        yield "warning", "with its text twice", ""
    elif gist(before) in gist(after):
        yield "info", "with text added", became(*varying_part(before, after))
    else:
        yield "warning", "with other text", became(*varying_part(before, after))


def _sense(text: str) -> object:
    """Structured output is parsed and written again, inline thinking is taken out, and a stop sequence put back."""
    text = _INLINE_THINKING.sub("", text).strip()
    try:
        value = msgspec.json.decode(_CODE_FENCE.sub("", text))
    except (msgspec.DecodeError, RecursionError):
        return gist(_CLOSING_TAG.sub("", text))
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _thinking(reply: list[Message], echo: list[Message], in_gemini: bool) -> Iterator[Fault]:
    signatures = {block.signature for message in echo for block in message.blocks}
    calls = {(block.name, block.digest) for block in blocks_of(echo, "tool_call")}
    for call in blocks_of(reply, "tool_call"):
        if call.signature and call.signature not in signatures and (call.name, call.digest) in calls:
            yield "warning", "without the signature of its tool call", call.name
            return
    # Gemini's thoughts are summaries for the reader: its reasoning is in the signatures.
    thoughts = [] if in_gemini else blocks_of(reply, "thinking")
    echoed = blocks_of(echo, "thinking")
    words = {block.digest for block in echoed}
    ids = {block.call_id for block in echoed if block.call_id}
    as_text = "".join(block.text for block in blocks_of(echo, "text"))
    for thought in thoughts:
        if thought.call_id in ids or (thought.text and thought.text.strip() in as_text):
            continue
        if not echoed:
            yield "warning" if thought.size or thought.signature else "info", "without its thinking", ""
        elif thought.signature and thought.signature not in signatures:
            yield "warning", "without the signature of its thinking", ""
        elif thought.digest not in words:
            yield "warning", "with other thinking", ""
        else:
            continue
        return


def _changes(comparison: Comparison, reply: list[Message]) -> list[Change]:
    kept = {message.meaning for message in reply} & {message.meaning for message in comparison.echo}
    exact = {message.hash for message in reply} & {message.hash for message in comparison.echo}
    sides = ((reply, comparison.parent.call.turn_count), (comparison.echo, comparison.added_at))
    for same in (kept, exact):  # a lost signature leaves the meaning as it was
        old, new = (
            [(i, m.hash) for i, m in enumerate(side, at) if not {m.meaning, m.hash} & same] for side, at in sides
        )
        if old or new:
            break
    return paired_changes(old, new)
