"""The traffic that the benchmarks share: one agent's conversation of 100 calls, in OpenAI's chat format.

A 4 kB system prompt, then messages of 2.5 kB of prose that does not repeat; three turns in four call a tool.
Call n sends 2n messages, and the whole conversation holds about 0.52 MB of distinct text.
"""

import functools
import itertools
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pydoc_data.topics import topics

MODEL = "gpt-4o"
URL = "https://api.openai.com/v1/chat/completions"
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "search",
            "description": "Searches the manuals.",
            "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
        },
    }
]
_OTHER_SCRIPTS = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдéфгхийклмнöпщрстüв文字語本")


@functools.cache
def _followers() -> dict[str, list[str]]:
    """Which word may follow which, learned from Python's own manual, so that the prose compresses like English."""
    words = re.findall(r"(?<!\S)[A-Za-z][a-z]*[.,:]?(?!\S)", " ".join(topics.values()))
    followers = defaultdict(list)
    for word, following in itertools.pairwise([*words, words[0]]):
        followers[word].append(following)
    return followers


def prose(rng: random.Random, size: int, ascii_only: bool = True) -> str:
    """About `size` bytes."""
    followers, words, length = _followers(), ["The"], 0
    while length < size:
        words.append(rng.choice(followers[words[-1]]))
        length += len(words[-1]) + 1
    text = " ".join(words)
    return text if ascii_only else text.translate(_OTHER_SCRIPTS).encode()[:size].decode(errors="ignore")


def conversation(seed: int = 0, calls: int = 100, ascii_only: bool = True) -> Iterator[tuple[dict, dict]]:
    """Each call's request and response."""
    rng = random.Random(seed)
    messages = [
        {"role": "system", "content": prose(random.Random("system"), 4000, ascii_only)},
        {"role": "user", "content": prose(rng, 2500, ascii_only)},
    ]
    for number in range(calls):
        reply = {"role": "assistant", "content": prose(rng, 2500, ascii_only)}
        following = {"role": "user", "content": prose(rng, 2500, ascii_only)}
        if number % 4 != 3:
            call_id = f"call_{rng.getrandbits(96):024x}"
            function = {"name": "search", "arguments": json.dumps({"query": prose(rng, 60, ascii_only)})}
            reply["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
            following |= {"role": "tool", "tool_call_id": call_id}
        tokens = 1000 + 625 * (len(messages) - 1)
        response = {
            "id": f"chatcmpl-{rng.getrandbits(96):024x}",
            "object": "chat.completion",
            "created": 1_700_000_000,
            "model": MODEL,
            "choices": [{"index": 0, "message": reply, "finish_reason": "tool_calls" if number % 4 != 3 else "stop"}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 625, "total_tokens": tokens + 625},
        }
        yield {"model": MODEL, "messages": messages, "tools": TOOLS}, response
        messages = [*messages, reply, following]


def event_stream(response: dict, piece: int = 25) -> list[bytes]:
    """A response as the chunks of a stream, with `piece` characters in each."""
    choice = response["choices"][0]
    text, calls = choice["message"]["content"], choice["message"].get("tool_calls", [])
    deltas = [{"role": "assistant"}, *({"content": text[at : at + piece]} for at in range(0, len(text), piece))]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    head = {key: response[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    chunks.append({**head, "choices": [], "usage": response["usage"]})
    return [f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode() for chunk in chunks] + [b"data: [DONE]\n\n"]
