import base64
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import turnprint
from support.stories import encoder
from turnprint.calls import Exchange, LimitExceeded, NotAModelCall
from turnprint_schemas.codec import pack, unpack
from turnprint_schemas.events import MAX_MESSAGES, Message, Overflow

CARD = "4111 1111 1111 1111"
texts = st.text(st.characters(codec="utf-8"))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
any_json = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3))


def defined(messages):
    return hashlib.sha256(json.dumps(messages, sort_keys=True, ensure_ascii=False).encode()).hexdigest()[:12]


def exchange(messages, task_id="task", url="https://api.openai.com/v1/chat/completions", **body):
    request = json.dumps({"model": "m", "messages": messages} if messages else body).encode()
    return Exchange(id="c", task_id=task_id, time=1.0, url=url, request=request)


def said(content):
    return {"role": "user", "content": content}


def events(calls, messages, **options):
    return calls.events(calls.digest(exchange(messages, **options)))


@given(any_json)
def test_fingerprint_equals_its_definition(value):
    assert turnprint.fingerprint(value) == defined(value)


@given(st.lists(any_json, min_size=1, max_size=5), st.lists(st.integers(1, 5), max_size=5))
def test_the_stored_fingerprint_equals_it_as_a_history_grows_and_shrinks(contents, lengths):
    calls, messages = encoder(), [said(content) for content in contents]
    for length in [*lengths, len(messages)]:
        digested = calls.digest(exchange(messages[:length]))
        if not any(message.masked for message in digested.messages):
            assert digested.call.fingerprint == defined(messages[:length])


def test_each_text_is_sent_once_for_a_task_and_again_after_a_loss():
    def texts_sent(messages, **options):
        return [event.blocks[0].text for event in events(calls, messages, **options) if isinstance(event, Message)]

    calls = encoder()
    assert texts_sent([said("a"), said("a")]) == ["a"]
    assert texts_sent([said("a"), said("b")]) == ["b"]
    assert texts_sent([said("a")], task_id="other") == ["a"]
    calls.forget()
    assert texts_sent([said("a"), said("b")]) == ["a", "b"]


def test_nothing_that_is_sent_depends_on_a_masked_secret():
    def sent(card):
        call = {"id": "1", "function": {"name": "pay", "arguments": json.dumps({"card": card})}}
        return events(encoder(), [said(f"My card is {card}."), {"role": "assistant", "tool_calls": [call]}])

    assert sent(CARD) == sent("5555 5555 5555 4444")
    assert sent(CARD)[0].masked == ["card"]


def test_with_a_key_no_text_is_sent_and_hashes_depend_on_the_key():
    first, second = (events(encoder(key), [said("a private matter")]) for key in (b"one", b"two"))
    assert "private" not in repr(first)
    assert first[0].blocks[0].size == len("a private matter")
    assert len({first[-1].fingerprint, second[-1].fingerprint, defined([said("a private matter")])}) == 3
    assert first[0].blocks[0].digest != second[0].blocks[0].digest


def test_an_image_counts_by_its_hash_and_is_not_sent():
    def image(data):
        url = f"data:image/png;base64,{base64.b64encode(data * 1000).decode()}"
        return events(encoder(), [said([{"type": "image_url", "image_url": {"url": url}}])])[0]

    assert image(b"one").hash != image(b"two").hash
    assert [(block.kind, block.text) for block in image(b"one").blocks] == [("media", "")]


def test_unknown_blocks_and_fields_are_hashed_and_kept():
    [message, _] = events(encoder(), [said([{"type": "hologram", "depth": 3}]) | {"mood": "calm"}])
    assert [(block.name, block.text) for block in message.blocks] == [
        ("hologram", '{"depth":3}'),
        ("fields", '{"mood":"calm"}'),
    ]


def test_a_long_text_travels_whole_in_records_that_fit_kafka():
    text = "".join(f"\x01{number}é" for number in range(300_000))
    batches = list(pack(events(encoder(), [said(text)])))
    received = [event for batch in batches for event in unpack(batch)[0]]
    [message] = [event for event in received if isinstance(event, Message)]
    assert message.blocks[0].text + "".join(e.text for e in received if isinstance(e, Overflow)) == text
    assert max(map(len, batches)) < 2**20


def test_half_a_surrogate_pair_does_not_lose_the_call():
    assert events(encoder(), [said("cut \ud83d")])[0].blocks[0].text == "cut ?"


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://api.openai.com/v1/embeddings", {"model": "m", "input": "text"}),
        ("https://gateway.example/vectors", {"model": "m", "input": ["text"]}),
        ("https://api.anthropic.com/v1/messages/count_tokens", {"model": "m", "messages": [said("a")]}),
        ("https://mail.example/send", {"messages": [{"to": "someone", "text": "hello"}]}),
        ("https://shop.example/basket", {"contents": ["apples"]}),
    ],
)
def test_other_requests_are_no_model_calls(url, body):
    request = Exchange(id="c", task_id="t", time=0, url=url, request=json.dumps(body).encode())
    with pytest.raises(NotAModelCall):
        encoder().digest(request)


def test_limits_are_refused_by_name():
    with pytest.raises(LimitExceeded, match="20,001 messages"):
        encoder().digest(exchange([said("a")] * (MAX_MESSAGES + 1)))
    deep = b'{"messages":[{"role":"user","content":%s}]}' % (b"[" * 100_000 + b"]" * 100_000)
    with pytest.raises(LimitExceeded, match="nested"):
        encoder().digest(Exchange(id="c", task_id="t", time=0, request=deep))
