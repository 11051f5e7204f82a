"""Damages well-formed input, which gets deeper into a parser than random bytes do."""

import copy
import json

ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**63, 10**30, 1e308, -1e308, float("nan")),
    *("", " ", "0", "{", "[]", "text", "\ud83d", "\x00", "é" * 3_000, "tool_use", "assistant", "data: {"),
    *([], [[]], [None], [1], ["text"], [{}], {}, {"type": None}, {"type": []}, {"role": {}}, {"text": {"text": 1}}),
]


def damaged(value, random):
    """A copy with a few of its values, at any depth, replaced, removed, repeated or swapped."""
    root = [copy.deepcopy(value)]
    for _ in range(random.randint(1, 3)):
        places = list(_places(root))
        holder, key = random.choice(places[1:] or places)
        other, other_key = random.choice(places)
        action = random.randrange(6)
        if action == 0 and holder is not root:
            del holder[key]
        elif action == 1:
            holder[key] = [holder[key], copy.deepcopy(holder[key])]
        elif action == 2:
            holder[key] = copy.deepcopy(other[other_key])
        elif action == 3 and isinstance(holder[key], str):
            holder[key] = garbled(holder[key].encode(errors="replace"), random).decode(errors="replace")
        else:
            holder[key] = copy.deepcopy(random.choice(ODD_VALUES))
    return root[0]


def garbled(data, random):
    """A copy with a few stretches of bytes cut, repeated or overwritten."""
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        end = min(len(data), start + random.choice([0, 1, 2, 8, 50, len(data)]))
        odd = json.dumps(random.choice(ODD_VALUES)).encode()
        filler = [b"", data[start:end] * 2, random.randbytes(end - start), odd, b"\n", b"\\", b'"', b"&a *a !!int : "]
        data = data[:start] + random.choice(filler) + data[end:]
    return data


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
