"""One suite for every HTTP library that is hooked."""

import asyncio
import contextlib
import gc
import gzip
import importlib
import json
import time

import pytest

from support.provider import Answer
from support.recorded import HELLO, calls, reply, texts

REQUEST = {"model": "m", "messages": HELLO}
STREAMED = {**REQUEST, "stream": True}


@contextlib.asynccontextmanager
async def httpx_sync(url, body, name="httpx"):
    with importlib.import_module(name).Client() as client, client.stream("POST", url, json=body) as response:
        yield as_async(response.iter_bytes())
    assert response.elapsed.total_seconds() > 0


@contextlib.asynccontextmanager
async def httpx_async(url, body, name="httpx"):
    async with importlib.import_module(name).AsyncClient() as client, client.stream("POST", url, json=body) as response:
        yield response.aiter_bytes()
    assert response.elapsed.total_seconds() > 0


def httpx2_sync(url, body):
    return httpx_sync(url, body, "httpx2")


def httpx2_async(url, body):
    return httpx_async(url, body, "httpx2")


@contextlib.asynccontextmanager
async def requests_(url, body):
    import requests

    with requests.post(url, json=body, stream=True) as response:
        yield as_async(response.iter_content(None))


@contextlib.asynccontextmanager
async def aiohttp_(url, body):
    import aiohttp

    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        yield response.content.iter_any()


async def as_async(chunks):
    for chunk in chunks:
        yield chunk


@pytest.fixture(params=[httpx_sync, httpx_async, httpx2_sync, httpx2_async, requests_, aiohttp_])
def post(request):
    return request.param


@pytest.fixture
def url(provider):
    return f"{provider.url}/v1/chat/completions"


def read_all(post, url, body):
    async def read():
        async with post(url, body) as chunks:
            return b"".join([chunk async for chunk in chunks])

    return asyncio.run(read())


@pytest.mark.parametrize("body", [REQUEST, STREAMED], ids=["whole", "streamed"])
@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"])
def test_the_host_gets_every_byte_and_so_do_we(provider, captured, post, url, body, compressed):
    provider.script.append(Answer("word " * 300 + "end", gzip=compressed))

    assert read_all(post, url, body) == provider.responses[0]
    [call] = calls(captured)
    assert (reply(captured, call), call.finish) == ("word " * 300 + "end", "stop")


@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"])
def test_a_chunk_is_passed_on_before_the_next_has_come(provider, captured, post, url, compressed):
    async def abandon():
        async with post(url, STREAMED) as chunks:
            assert b"one" in await anext(chunks)
            read_at = time.time()
            await asyncio.sleep(0.1)
            return read_at

    provider.script.append(Answer("one two three", hold_after=1, gzip=compressed))
    read_at = asyncio.run(abandon())

    [call] = calls(captured)
    assert (reply(captured, call), call.finish, call.error) == ("one", "incomplete", "")
    assert call.time + call.latency < read_at + 0.05, "the latency ends at the last byte, and not at the close"


def test_a_stream_that_breaks_raises_in_the_host_and_is_recorded(provider, captured, post, url):
    async def read():
        async with post(url, STREAMED) as chunks:
            await anext(chunks)
            provider.go_on.set()
            async for _ in chunks:
                pass

    provider.script.append(Answer("one two three", hold_after=1, break_after=1))
    with pytest.raises(Exception, match=r"(?i)incomplete|prematurely|not completed"):
        asyncio.run(read())

    [call] = calls(captured)
    assert (reply(captured, call), call.status, call.finish) == ("one", 200, "incomplete")
    assert call.error


def test_a_refused_connection_is_recorded_without_the_query(captured, post, closed_url):
    with pytest.raises(Exception, match=r"(?i)connect"):
        read_all(post, f"{closed_url}/v1/chat/completions?key=in-the-query", REQUEST)

    [call] = calls(captured)
    assert (call.status, call.replies) == (0, [])
    assert "onnect" in call.error
    assert "in-the-query" not in repr(captured.events())


def test_a_cancelled_call_is_recorded(captured):
    import httpx

    async def never(request):
        await asyncio.Event().wait()

    async def ask():
        client = httpx.AsyncClient(transport=httpx.MockTransport(never))
        await asyncio.wait_for(client.post("http://model.test/chat/completions", json=REQUEST), 0.01)

    with pytest.raises(TimeoutError):
        asyncio.run(ask())
    assert [(call.status, call.error) for call in calls(captured)] == [(0, "CancelledError")]


def test_urllib3s_own_retries_are_calls_too(provider, captured, url):
    import urllib3

    provider.script.append(Answer(status=503))
    retries = urllib3.Retry(status_forcelist=[503], allowed_methods=["POST"])
    response = urllib3.PoolManager().request("POST", url, json=REQUEST, retries=retries)

    assert response.data == provider.responses[0]
    assert [(call.status, reply(captured, call)) for call in calls(captured)] == [(503, ""), (200, "Reply number 2.")]


def test_a_client_inside_another_makes_one_call(provider, captured, url):
    import httpx
    import requests

    def through_requests(request):
        return httpx.Response(200, content=requests.post(url, json=json.loads(request.content)).content)

    httpx.Client(transport=httpx.MockTransport(through_requests)).post(url, json=REQUEST)
    assert len(calls(captured)) == 1


def test_a_compressed_request_is_read(captured, url):
    import httpx

    httpx.post(url, content=gzip.compress(json.dumps(REQUEST).encode()), headers={"content-encoding": "gzip"})
    assert [texts(captured, call.history) for call in calls(captured)] == [["Hello there"]]


def test_a_request_given_as_a_stream_is_left_to_the_host_and_counted(provider, captured, url):
    import httpx

    body = json.dumps(REQUEST).encode()
    httpx.post(
        url, content=iter([body]), headers={"content-type": "application/json", "content-length": str(len(body))}
    )

    assert provider.requests == [body]
    assert (captured.events(), captured.losses) == ([], ["unreadable_request"])


def test_a_response_that_is_never_read_or_closed_is_recorded_when_it_is_collected(captured, url):
    import httpx
    import requests

    with httpx.Client() as client:
        client.send(client.build_request("POST", url, json=STREAMED), stream=True)
    requests.post(url, json=STREAMED, stream=True)
    gc.collect()

    assert [call.status for call in calls(captured)] == [200, 200]


def test_a_flush_does_not_cut_a_stream_that_is_yet_to_be_read(captured, url):
    import httpx

    with httpx.stream("POST", url, json=STREAMED) as response:
        assert calls(captured) == []
        response.read()
    assert [call.finish for call in calls(captured)] == ["stop"]
