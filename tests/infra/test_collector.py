"""The collector's answers, over real HTTP, in front of a sink that keeps what it is given."""

import asyncio
import gzip
import json
import random
import socket
import threading
from contextlib import contextmanager

import pytest
import zstandard
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from support.processes import eventually, http
from turnprint.collector import admission, routes
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_schemas.codec import MAX_UNPACKED_BYTES, pack
from turnprint_schemas.events import Call, Loss, Message, Task
from turnprint_schemas.settings.server import CollectorSettings

TOKEN = "a-token-of-enough-length"
TASK = Task(id="1", task_id="t", time=1.0)
BATCH = next(pack([TASK]))
ROW = {"task_id": "t", "request": {"messages": [{"role": "user", "content": "card 4111 1111 1111 1111"}]}}


class Served:
    """The collector's client, and its sink."""

    def __init__(self):
        self.healthy, self.open = True, threading.Event()
        self.events, self.dead_letters = [], []
        self.open.set()

    async def submit(self, events, dead_letters=()):
        while not self.open.is_set():
            await asyncio.sleep(0.01)
        if not self.healthy:
            raise RuntimeError("the password hunter2 is wrong")
        self.events += events
        self.dead_letters += dead_letters

    def post(self, route, body, **headers):
        headers = {"Authorization": f"Bearer {TOKEN}", **{name.replace("_", "-"): v for name, v in headers.items()}}
        status, answer = http(f"{self.url}/v1/{route}", body, headers)
        return status, json.loads(answer) if answer.startswith(b"{") else answer

    def metrics(self):
        return http(f"{self.url}/metrics")[1].decode()

    def send_head(self, length):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        head = f"POST /v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
        head += f"Content-Length: {length}\r\n\r\n"
        connection.sendall(head.encode())
        return connection


@contextmanager
def serve(**options):
    served = Served()
    served.collector = routes.Collector(CollectorSettings(token=TOKEN, **options), served, Privacy(Masker()))
    loop, runner = asyncio.new_event_loop(), web.AppRunner(served.collector.application())
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    served.port = runner.addresses[0][1]
    served.url = f"http://127.0.0.1:{served.port}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield served
    finally:
        served.open.set()
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture
def served():
    with serve() as served:
        yield served


def test_a_batch_is_answered_only_once_the_sink_holds_it(served):
    served.open.clear()
    answers = []
    request = threading.Thread(target=lambda: answers.append(served.post("events", BATCH)))
    request.start()
    eventually(lambda: "turnprint_waiting_bytes 0.0" not in served.metrics())
    assert not answers
    served.open.set()
    request.join()
    assert answers == [(200, {"events": 1, "dead_letters": 0})]
    assert served.events == [TASK]


def test_a_failing_sink_means_try_again_and_its_words_stay_in_the_log(served, caplog):
    served.healthy = False
    status, answer = served.post("events", BATCH)
    assert status == 503
    assert "hunter2" not in answer["error"] and "hunter2" in caplog.text
    assert http(f"{served.url}/health")[0] == 503


def test_a_sink_that_hangs_means_try_again(served, monkeypatch):
    monkeypatch.setattr(routes, "HOLD_SECONDS", 0.05)
    served.open.clear()
    assert served.post("events", BATCH)[0] == 503


@pytest.mark.parametrize("route", ["events", "recordings", "traces", "logs"])
@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"])
def test_nothing_is_taken_without_the_token(served, route, authorization):
    assert served.post(route, BATCH, Authorization=authorization)[0] == 401
    assert not served.events


def test_broken_and_future_events_become_dead_letters_and_the_rest_is_kept(served):
    lines = [b"{broken", zstandard.decompress(BATCH), b'{"event":"task","v":2,"id":"2","task_id":"t","time":1}']
    assert served.post("events", zstandard.compress(b"\n".join(lines))) == (200, {"events": 1, "dead_letters": 2})
    assert served.post("events", BATCH[:-3]) == (200, {"events": 0, "dead_letters": 1})
    assert [letter.payload for letter in served.dead_letters] == [lines[0], lines[2], BATCH[:-3]]


def test_an_empty_batch_is_fine_and_plain_json_is_pointed_to_its_route(served):
    assert served.post("events", zstandard.compress(b""))[0] == 200
    status, answer = served.post("events", json.dumps(ROW).encode())
    assert status == 400 and "/v1/recordings" in answer["error"]


def test_rows_are_masked_and_a_bad_one_is_named_while_the_others_are_kept(served):
    body = gzip.compress(f"\ufeff{json.dumps(ROW)}\r\n\r\nnot json\r\n".encode())
    status, answer = served.post("recordings", body, Content_Encoding="gzip")
    assert (status, answer["rows"], answer["bad_rows"], answer["problems"][0]["line"]) == (422, 1, 1, 3)
    assert [type(event) for event in served.events] == [Message, Call]
    assert "4111 1111" not in repr(served.events)


def test_otlp_spans_become_calls(served):
    messages = [{"role": "user", "parts": [{"type": "text", "content": "Hello"}]}]
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}
    span = {
        "traceId": "1" * 32,
        "spanId": "2" * 16,
        "startTimeUnixNano": "1700000000000000000",
        "endTimeUnixNano": "1700000001000000000",
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    assert served.post("traces", body, Content_Type="application/json")[0] == 200
    assert [type(event) for event in served.events] == [Message, Call]
    assert served.post("logs", b"\xff\xff\xff", Content_Type="application/x-protobuf")[0] == 400


def test_a_body_that_is_declared_too_large_is_refused_before_it_is_sent(served):
    with served.send_head(admission.MAX_BODY_BYTES + 1) as connection:
        assert b" 413 " in connection.recv(100)


def test_a_body_that_inflates_past_the_limit_is_refused(served):
    bomb = zstandard.compress(bytes(admission.MAX_BODY_BYTES + 1))
    assert served.post("recordings", bomb, Content_Encoding="zstd")[0] == 413
    assert "turnprint_waiting_bytes 0.0" in served.metrics()


@pytest.mark.parametrize("declares_size", [True, False])
def test_a_batch_that_unpacks_past_the_limit_is_refused(served, declares_size):
    bomb = zstandard.ZstdCompressor(write_content_size=declares_size).compress(bytes(MAX_UNPACKED_BYTES + 1))
    status, answer = served.post("events", bomb)
    assert status in (400, 413) and str(MAX_UNPACKED_BYTES) in answer["error"]


def test_an_event_that_no_kafka_record_could_hold_is_refused(served):
    huge = Task(id="2", task_id="t", time=1.0, goal=random.Random(0).randbytes(1_500_000).hex())
    assert served.post("events", next(pack([huge])))[0] == 413
    assert not served.events


def test_too_many_rows_are_refused_whole(served, monkeypatch):
    monkeypatch.setattr(routes, "MAX_ROWS", 2)
    assert served.post("recordings", json.dumps([ROW] * 3).encode())[0] == 413
    assert not served.events
    assert served.post("recordings", json.dumps([ROW] * 2).encode())[0] == 200


def test_a_body_that_stops_coming_is_given_up(served, monkeypatch):
    monkeypatch.setattr(admission, "BODY_SILENCE_SECONDS", 0.05)
    with served.send_head(10) as connection:
        assert b" 408 " in connection.recv(100)


def test_memory_for_waiting_requests_is_bounded(served, monkeypatch):
    monkeypatch.setattr(admission, "MAX_WAITING_BYTES", 1000)
    with served.send_head(2000) as connection:
        connection.sendall(bytes(990))
        eventually(lambda: "turnprint_waiting_bytes 990" in served.metrics())
        assert served.post("events", BATCH)[0] == 503
    eventually(lambda: served.post("events", BATCH)[0] == 200)


def test_the_rate_is_limited_and_strangers_do_not_use_it_up():
    with serve(max_requests_per_second=1) as served:
        served.post("events", BATCH, Authorization="")
        assert served.post("events", BATCH)[0] == 200
        eventually(lambda: served.post("events", BATCH)[0] == 429)
        eventually(lambda: served.post("events", BATCH)[0] == 200)


def test_metrics_count_what_was_held(served):
    served.post("events", next(pack([TASK, Loss(id="l", time=1.0, reason="spool full", count=7)])))
    assert {
        'turnprint_events_total{event="task"} 1.0',
        "turnprint_lost_events_total 7.0",
        'turnprint_requests_total{route="events",status="200"} 1.0',
    } <= set(served.metrics().splitlines())


def test_no_body_is_a_server_error(served):
    @settings(max_examples=200)
    @given(
        st.sampled_from(["events", "recordings", "traces", "logs"]),
        st.binary(max_size=60) | st.text(max_size=60).map(str.encode) | st.just(b"[" * 100_000),
        st.sampled_from([bytes, zstandard.compress, gzip.compress]),
        st.sampled_from(["identity", "gzip", "zstd"]),
        st.sampled_from(["application/json", "application/x-protobuf", "text/plain; charset=x", ""]),
    )
    def check(route, body, wrap, encoding, content_type):
        status, _ = served.post(route, wrap(body), Content_Encoding=encoding, Content_Type=content_type)
        assert status in (200, 400, 422)

    check()
