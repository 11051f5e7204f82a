"""Whether two calls are one agent's, although their system prompts differ."""

import re

from turnprint_processors.history.nodes import Messages, blocks_of, system_text
from turnprint_schemas.diff import common_prefix, word_diff
from turnprint_schemas.events import Call, Message

_HANDOFF_TOOL = re.compile("transfer_?to|hand_?off", re.IGNORECASE)


def is_the_same_agent(earlier: Call, call: Call, messages: Messages) -> bool:
    """Its system prompt has only gained something, such as a summary, or changed in one place."""
    before, after = system_text(earlier, messages), system_text(call, messages)
    if not before.strip() or not after.strip():
        return bool(call.tools) and call.tools == earlier.tools
    shared = common_prefix(before, after) + common_prefix(before[::-1], after[::-1])
    return shared >= 0.9 * min(len(before), len(after))


def has_other_instructions(earlier: Call, call: Call, messages: Messages) -> bool:
    """The system prompts have little in common. Without their text, any two that differ do."""
    if call.system == earlier.system:
        return False
    before, after = system_text(earlier, messages), system_text(call, messages)
    shared = sum(len(text.strip()) for op, text in word_diff(before, after) if op == "same")
    return 2 * shared <= min(len(before), len(after))


def is_handoff(earlier: Call, call: Call, echo: list[Message], messages: Messages) -> bool:
    """The model asked for another agent, or other instructions come with other tools or another model."""
    if call.system == earlier.system:
        return False
    if any(_HANDOFF_TOOL.search(block.name) for block in blocks_of(echo, "tool_call")):
        before, after = system_text(earlier, messages), system_text(call, messages)
        return re.sub(r"\d", "", before) != re.sub(r"\d", "", after) or not before.strip()
    is_equipped_anew = call.tools != earlier.tools or call.model != earlier.model or call.settings != earlier.settings
    return bool(call.system and earlier.system) and is_equipped_anew and has_other_instructions(earlier, call, messages)
