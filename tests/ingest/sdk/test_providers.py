"""Each provider's own SDK, against a local provider: sync and async, streamed and not."""

import asyncio

import pytest

from support.provider import Answer
from support.recorded import HELLO, calls, reply, texts


def openai_client(provider, asynchronous=False, **options):
    import openai

    return (openai.AsyncOpenAI if asynchronous else openai.OpenAI)(base_url=provider.url, api_key="x", **options)


def openai_chat(provider, asynchronous, stream):
    return openai_client(provider, asynchronous).chat.completions.create(model="gpt-4o", messages=HELLO, stream=stream)


def openai_responses(provider, asynchronous, stream):
    return openai_client(provider, asynchronous).responses.create(model="gpt-4o", input=HELLO, stream=stream)


def anthropic_messages(provider, asynchronous, stream):
    import anthropic

    client = (anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic)(base_url=provider.url, api_key="x")
    return client.messages.create(model="claude", max_tokens=9, messages=HELLO, stream=stream)


def gemini(provider, asynchronous, stream):
    from google import genai

    provider.client = genai.Client(api_key="x", http_options={"base_url": provider.url})  # closes when collected
    models = provider.client.aio.models if asynchronous else provider.client.models
    return (models.generate_content_stream if stream else models.generate_content)(model="g", contents="Hello there")


def bedrock(provider, asynchronous, stream):
    import boto3

    keys = {"aws_access_key_id": "x", "aws_secret_access_key": "x", "region_name": "us-east-1"}
    client = boto3.client("bedrock-runtime", endpoint_url=provider.url, **keys)
    request = {"modelId": "amazon.nova-lite-v1:0", "messages": [{"role": "user", "content": [{"text": "Hello there"}]}]}
    return client.converse_stream(**request)["stream"] if stream else client.converse(**request)


FORMATS = {
    openai_chat: "openai-chat",
    openai_responses: "openai-responses",
    anthropic_messages: "anthropic",
    gemini: "gemini",
    bedrock: "bedrock-converse",
}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("ask", "asynchronous"),
    [(ask, asynchronous) for ask in FORMATS for asynchronous in (False, True) if not (ask is bedrock and asynchronous)],
)
def test_a_call_is_recorded_once_with_its_reply(provider, captured, ask, asynchronous, stream):
    async def ask_and_read():
        answer = await ask(provider, True, stream)
        assert [chunk async for chunk in answer] if stream else answer
        if ask is gemini:
            await provider.client.aio.aclose()

    provider.script.append(Answer("Grüße, 世界, and more."))
    if asynchronous:
        asyncio.run(ask_and_read())
    else:
        answer = ask(provider, False, stream)
        assert list(answer) if stream else answer

    [call] = calls(captured)
    assert call.format == FORMATS[ask]
    assert texts(captured, call.history) == ["Hello there"]
    assert reply(captured, call) == "Grüße, 世界, and more."
    assert (call.status, call.error, call.usage.input, call.usage.output) == (200, "", 11, 3)
    assert call.finish not in ("", "incomplete")
    assert "test_providers.py:" in call.site


def test_each_attempt_of_a_retried_call_is_recorded_in_one_task(provider, captured):
    provider.script += [Answer("Slow down", status=429), Answer("Down", status=500)]
    openai_client(provider).chat.completions.create(model="gpt-4o", messages=HELLO)

    first, second, third = calls(captured)
    assert [call.status for call in (first, second, third)] == [429, 500, 200]
    assert "Slow down" in first.error
    assert (second.previous, third.previous) == (first.id, second.id)
    assert first.task_id == third.task_id


@pytest.mark.parametrize("ask", FORMATS)
def test_a_stream_that_is_dropped_halfway_keeps_what_was_read(provider, captured, ask):
    provider.script.append(Answer("one two three four five six", hold_after=5))
    chunks = iter(ask(provider, False, True))
    while "two" not in str(next(chunks)):
        pass

    [call] = calls(captured)
    assert reply(captured, call).startswith("one two")
    assert call.finish == "incomplete"


def test_what_is_not_a_model_call_is_not_recorded(provider, captured):
    import httpx

    provider.script += [Answer("Accepted", status=202) for _ in range(8)]
    httpx.post(f"{provider.url}/v1/embeddings", json={"model": "m", "input": "text"})
    httpx.post(f"{provider.url}/v1/messages/count_tokens", json={"model": "m", "messages": HELLO})
    httpx.post(f"{provider.url}/channels/1/messages", json={"content": "a chat between people"})
    httpx.post(f"{provider.url}/v1/threads/1/messages", json={"role": "user", "content": "for later"})
    httpx.post(f"{provider.url}/v3/mail/messages", files={"attachment": b"bytes"})
    httpx.post(f"{provider.url}/sms/messages", json={"messages": [{"to": "+15550100", "text": "Your code is 12"}]})
    httpx.post(f"{provider.url}/queue/messages", json={"messages": ["a job", "another job"]})
    httpx.post(f"{provider.url}/function/invoke", json={"input": "an ordinary service"})

    assert len(provider.requests) == 8
    assert (captured.events(), captured.losses) == ([], [])
