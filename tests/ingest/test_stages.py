import asyncio
import collections
import contextlib
import dataclasses
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnprint import context, harmless, stage_values
from turnprint.masking import Masker
from turnprint.memory import capture
from turnprint.privacy import Privacy
from turnprint.stages import current_stage, resource, stage, watch_queue
from turnprint.tasks import task
from turnprint_schemas import codec
from turnprint_schemas.stage_events import MAX_ARTIFACT_TEXT, QueueSample, Stage

CARD = "4111 1111 1111 1111"


@pytest.fixture
def captured():
    errors = harmless.harmless.errors
    with capture() as captured:
        yield captured
    assert harmless.harmless.errors == errors


def finished(captured):
    """Through the wire format, which checks every bound."""
    events = []
    for batch in codec.pack(captured.events()):
        decoded, dead = codec.unpack(batch)
        assert not dead
        events += decoded
    return [event for event in events if isinstance(event, Stage) and event.finished]


def test_a_run_is_visible_from_its_start_and_whole_at_its_end(captured):
    inbox = queue.Queue(maxsize=8)
    inbox.put("next")
    options = {"queue": inbox, "timeout": timedelta(minutes=1), "max_rounds": 3, "attempt": 2, "seq": 0}
    with task("t", goal="Write a report", pipeline="reports"), stage("draft", **options) as run:
        start = captured.events()[-1]
        run.artifact("naïve")
        run.validated(False, "too short")
        run.effect("mail/7")
        run.checkpoint("s3://drafts/7")
    assert (start.finished, start.live, start.timeout, start.queue_length) == (False, True, 60, 1)
    [end] = finished(captured)
    assert (end.id, end.task_id, end.pipeline, end.goal, end.live) == (
        start.id,
        "t",
        "reports",
        "Write a report",
        False,
    )
    assert (end.artifact, end.artifact_bytes, end.valid, end.reason) == ("naïve", 6, False, "too short")
    assert (end.queue_capacity, end.max_rounds, end.attempt, end.seq) == (8, 3, 2, 0)
    assert (end.effects, end.checkpoint, start.effects) == (["mail/7"], "s3://drafts/7", [])
    assert "test_stages.py" in end.site


def test_an_exception_is_recorded_and_goes_on(captured):
    with pytest.raises(KeyError), stage("fetch"):
        raise KeyError(CARD)
    assert finished(captured)[0].error == "KeyError: '[masked:card]'"


def test_nested_and_parallel_runs_know_their_parent(captured):
    @stage("part")
    async def part(number):
        await asyncio.sleep(0.001 * (3 - number))
        current_stage().artifact(str(number))

    async def whole():
        async with stage("whole") as run:
            await asyncio.gather(*map(part, range(3)))
            assert current_stage() is run
            assert not context.current_task_id()

    asyncio.run(whole())
    *parts, outer = finished(captured)
    assert sorted(run.artifact for run in parts) == ["0", "1", "2"]
    assert {(run.parent, run.task_id) for run in parts} == {(outer.id, outer.task_id)}


def test_one_decorator_serves_many_threads(captured):
    together = threading.Barrier(4)

    @stage("work")
    def work(number):
        together.wait()
        current_stage().artifact(size=number)
        if number % 2:
            raise ValueError(number)

    with ThreadPoolExecutor(4) as pool:
        for number in range(4):
            pool.submit(work, number)
    errors = {run.artifact_bytes: run.error for run in finished(captured)}
    assert errors == {0: "", 1: "ValueError: 1", 2: "", 3: "ValueError: 3"}


def test_a_generator_closed_early_has_not_failed(captured):
    @stage("stream")
    def numbers():
        yield from range(9)

    with contextlib.closing(numbers()) as stream:
        next(stream)
        assert not current_stage().id
    assert finished(captured)[0].error == ""


def test_an_exit_stack_ends_the_run(captured):
    with contextlib.ExitStack() as stack:
        stack.enter_context(stage("held"))
    assert len(finished(captured)) == 1
    assert not current_stage().id


def test_callbacks_start_and_finish_a_run_on_different_threads(captured):
    run = stage("node").start(task_id="graph-1")
    thread = threading.Thread(target=run.finish, args=["gave up"])
    thread.start()
    thread.join()
    run.finish()
    assert [(end.task_id, end.error) for end in finished(captured)] == [("graph-1", "error: gave up")]


@dataclasses.dataclass
class Plan:
    steps: list


class Model:
    def model_dump(self):
        return {"a": 1}


@pytest.mark.parametrize(
    ("value", "text", "size"),
    [
        (b"plain", "plain", 5),
        (b"\x89PNG\0\0", "", 6),
        ({"k": [1]}, '{"k":[1]}', 9),
        (Plan(["go"]), '{"steps":["go"]}', 16),
        (Model(), '{"a":1}', 7),
        ({(1, 2): "x"}, '{"(1, 2)":"x"}', 14),
        (None, "", 0),
        ("\ud800", "?", 1),
    ],
)
def test_artifacts_of_every_kind(captured, value, text, size):
    with stage("make") as run:
        run.artifact(value)
    [end] = finished(captured)
    assert (end.artifact, end.artifact_bytes) == (text, size)


@pytest.mark.parametrize("inbox", [[1, 2], collections.deque([1, 2]), 2, lambda: 2])
def test_queues_of_every_kind(captured, inbox):
    with stage("take", queue=inbox):
        pass
    assert finished(captured)[0].queue_length == 2


@pytest.mark.parametrize("bad", [-1, float("nan"), float("inf"), 10**30, "soon", object()])
def test_a_bad_number_is_named_and_left_out(captured, caplog, monkeypatch, bad):
    monkeypatch.setattr(harmless, "_said", set())
    with stage("work", timeout=bad, max_rounds=bad, attempt=bad, seq=bad, capacity=bad) as run:
        run.artifact(size=bad)
        run.waited("lock", bad)
    [end] = finished(captured)
    assert {end.timeout, end.max_rounds, end.attempt, end.seq, end.artifact_bytes, end.resource_wait} == {None}
    assert "timeout must be a positive number of seconds" in caplog.text


def test_the_largest_run_fits_a_batch(captured):
    huge = "\x01" * 1_000_000
    with pytest.raises(ValueError), task("t", goal=huge), stage(huge, effect_key=huge) as run:
        run.artifact(huge)
        run.validated(False, huge)
        run.checkpoint(huge)
        for number in range(100):
            run.effect(f"{number}{huge[:190]}")
            run.waited(f"{number}{huge}", 1)
        raise ValueError(huge)
    [end] = finished(captured)
    assert (len(end.artifact), end.artifact_bytes) == (MAX_ARTIFACT_TEXT, 1_000_000)
    assert len(codec._encoder.encode(end)) < codec.MAX_BATCH_BYTES


@given(st.integers(0, 40), st.integers(0, 1000))
def test_a_cut_never_shows_part_of_a_secret(offset, count):
    text = stage_values.private_text(Privacy(Masker()), "x" * offset + f" {CARD} and" * count, 5_000)
    assert "41" not in text
    assert len(text) <= 5_000


def test_hashes_only_sends_no_text_and_keeps_keys_apart():
    with capture(Privacy(Masker(), b"key")) as captured:
        for key in ("private-1", "private-1", "private-2"):
            with contextlib.suppress(OSError), task("t", goal="private"), stage("pay", effect_key=key) as run:
                run.artifact("private")
                run.validated(True, "private")
                run.checkpoint("private")
                raise OSError("private")
    first, second, third = finished(captured)
    assert "private" not in repr(captured.events())
    assert (first.error, first.artifact_bytes) == ("OSError", 7)
    assert first.effect_key == second.effect_key != third.effect_key


def test_keys_that_mask_alike_stay_different(captured):
    for key in (CARD, "5555 5555 5555 4444", CARD):
        with stage("pay", effect_key=key):
            pass
    first, second, third = (run.effect_key for run in finished(captured))
    assert first == third != second
    assert first not in (CARD, Privacy(Masker()).digest(CARD))


def test_waits_add_up_by_resource(captured):
    with stage("search"):
        for _ in range(2):
            with resource("api"):
                time.sleep(0.01)
        current_stage().waited("lock", 0)
    with resource("approver"):
        pass
    search, alone = finished(captured)
    assert (search.resource, search.other_waits) == ("api", {"lock": 0})
    assert 0.02 <= search.resource_wait <= search.latency
    assert alone.stage == alone.resource == "approver"


def test_a_watched_queue_is_measured_without_a_consumer(captured):
    inbox = collections.deque([1, 2, 3], maxlen=5)
    with watch_queue("draft", inbox, interval=0.01, pipeline="reports"):
        while not captured.events():
            time.sleep(0.01)
    sample = captured.events()[0]
    assert isinstance(sample, QueueSample)
    assert (sample.pipeline, sample.stage, sample.length, sample.capacity) == ("reports", "draft", 3, 5)


def test_everything_works_while_the_sdk_is_off():
    with stage("quiet", queue=lambda: 1 / 0) as run, resource("lock"):
        run.artifact("text")
    assert run.id == ""
