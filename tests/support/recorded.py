"""Making calls by hand, and reading what was recorded."""

import turnprint
from turnprint_schemas.events import Call, Message, split_hashes

HELLO = [{"role": "user", "content": "Hello there"}]


def chat(messages=HELLO, reply="Hello to you"):
    """Records a call in OpenAI's chat format, and returns the history with its reply."""
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    answer = {"role": "assistant", "content": reply}
    turnprint.record({"model": "m", "messages": messages}, {"choices": [{"message": answer, "finish_reason": "stop"}]})
    return [*messages, answer]


def of_kind(kind, source):
    return [event for event in source.events() if isinstance(event, kind)]


def calls(source):
    return of_kind(Call, source)


def texts(source, hashes):
    """The text of each message that the hashes name."""
    messages = {message.hash: message for message in of_kind(Message, source)}
    return ["".join(block.text for block in messages[each].blocks) for each in split_hashes(hashes)]


def reply(source, call):
    return "".join(texts(source, "".join(call.replies)))
