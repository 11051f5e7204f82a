import contextlib
import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from support.store import empty, snapshot
from support.stored_traffic import START, events_of, offline_incidents, rows, run, stored_incidents, traffic, trimmed
from support.stories import Story, says, user
from turnprint_processors.history.judge import TaskJudge
from turnprint_processors.pipeline.judge import PipelineJudge
from turnprint_processors.processor import Processor
from turnprint_processors.store.known_tasks import KnownTasks
from turnprint_processors.store.task_judges import TaskJudges
from turnprint_processors.store.writes import Writes
from turnprint_schemas.codec import unpack
from turnprint_schemas.connection import StoreError
from turnprint_schemas.events import Call, Decision, Loss
from turnprint_schemas.stage_events import QueueSample

TRAFFIC = traffic()
TIMED = (Decision, QueueSample)  # their rows always have a time


@pytest.fixture
def undisturbed(store):
    Processor(store).process(TRAFFIC)
    wanted = snapshot(store.client)
    empty(store.client)
    return wanted


@contextlib.contextmanager
def statements(store, monkeypatch, fail_at=None):
    """Lists the store's queries and inserts. The insert numbered `fail_at` happens, and its answer is lost."""
    seen, inserts = [], itertools.count(1)

    def watched(method):
        def call(*arguments, **options):
            answer = method(*arguments, **options)
            seen.append(arguments or options["table"])
            if not arguments and next(inserts) == fail_at:
                raise StoreError("the store went away")
            return answer

        return call

    with monkeypatch.context() as patch:
        for name in ("raw_insert", "raw_query"):
            patch.setattr(store.client, name, watched(getattr(store.client, name)))
        yield seen


def test_it_stores_the_incidents_that_check_finds(processor, client):
    processor.process(TRAFFIC)
    assert stored_incidents(client) == offline_incidents(TRAFFIC)
    kinds = {kind for (kind,) in rows(client, "SELECT kind FROM incidents")}
    assert kinds == {"dropped", "cross_task_leak", "cache_miss", "duplicate_effect", "injection"}
    assert rows(client, "SELECT reason, count FROM losses") == [("spool full", 4)]


def test_no_order_batching_repeat_or_restart_changes_a_row(store, undisturbed):
    @settings(max_examples=3)
    @given(st.integers())
    def check(seed):
        empty(store.client)
        chance, processor = random.Random(seed), Processor(store)
        events = TRAFFIC + chance.sample(TRAFFIC, 10)
        chance.shuffle(events)
        while events:
            size = chance.randint(1, 20)
            processor.process(events[:size])
            del events[:size]
            if chance.random() < 0.3:
                processor = Processor(store)
        processor.settle()
        assert snapshot(store.client) == undisturbed

    check()


@pytest.mark.parametrize("restarted", [False, True])
def test_a_failure_after_any_insert_is_mended_by_redelivery(store, undisturbed, monkeypatch, restarted):
    first, second = TRAFFIC[1::3], [event for number, event in enumerate(TRAFFIC) if number % 3 != 1]
    for step in itertools.count(1 + restarted, 2):
        processor = Processor(store)
        processor.process(first)
        with statements(store, monkeypatch, fail_at=step) as seen, contextlib.suppress(StoreError):
            processor.process(second)
            break
        processor = Processor(store) if restarted else processor
        processor.process(second[:9])  # as Kafka may cut it differently
        processor.process(second[9:])
        assert snapshot(store.client) == undisturbed, seen[-1]
        empty(store.client)
    assert step > 8


def test_a_second_import_with_other_times_changes_nothing(store, processor):
    untimed = [replace(event, timed=False) if hasattr(event, "timed") else event for event in TRAFFIC]
    processor.process(untimed)
    wanted = snapshot(store.client)
    for again in (processor, Processor(store)):
        again.process([replace(event, time=event.time + 999) for event in untimed if type(event) not in TIMED])
        assert snapshot(store.client) == wanted


def test_a_call_that_missed_the_log_reaches_it_when_it_comes_again(store, processor, client):
    events = events_of(trimmed())
    processor.process(events)
    client.command("TRUNCATE TABLE call_log_rows")
    restarted = Processor(store)
    for event in events:
        restarted.process([event])
    assert rows(client, "SELECT count() FROM call_log") == [(3,)]


@pytest.mark.parametrize("restarted", [False, True])
def test_a_late_call_withdraws_an_incident(store, processor, client, restarted):
    turns = [user("Name a colour."), says("Green."), user("Another."), says("Blue.")]
    story = Story().call(turns[:1], turns[1])
    story.call(turns[:1], says("Red, as a second try.")).call([turns[0], says("Red, as a second try."), turns[2]])
    events = [replace(event, previous="") if isinstance(event, Call) else event for event in events_of(story)]
    late = next(event for event in events if isinstance(event, Call) and event.id == "c2")
    processor.process([event for event in events if event is not late])
    assert rows(client, "SELECT kind FROM incidents") == [("reply_altered",)]
    (Processor(store) if restarted else processor).process([late])
    assert rows(client, "SELECT kind FROM incidents") == []
    assert rows(client, "SELECT number, parent_id FROM calls WHERE call_id = 'c3'") == [(3, "c2")]


def test_a_cache_that_holds_nothing_gives_the_same_rows(store, client):
    judges = TaskJudges(store, cache_bytes=2)
    stories = [trimmed(f"task-{number}") for number in range(3)]
    for turn in range(3):
        judges.judge({story.task_id: story.sent[turn] for story in stories}, writes := Writes())
        writes.commit(store)
    assert stored_incidents(client) == offline_incidents(events_of(*stories)) != set()


def test_a_batch_costs_the_same_few_statements_whatever_its_size(store, processor, monkeypatch):
    processor.process(events_of(trimmed()))
    with statements(store, monkeypatch) as seen:
        processor.process(events_of(*(trimmed(f"task-{number}") for number in range(200))))
    assert len(seen) <= 6


def test_stored_tasks_are_told_from_new_ones_with_and_without_the_filter(store, processor, monkeypatch):
    names = ["plain", "naïve 文字", "x" * 300]
    processor.process(events_of(*map(trimmed, names)))
    known = KnownTasks(store)
    assert known.claim(["plain", "new"]) == {"plain"}
    processor.process(events_of(trimmed("new")))
    assert known.claim([*names, "new", "newer"]) == {*names, "new"}
    with statements(store, monkeypatch) as seen:
        assert known.claim([f"task-{number}" for number in range(100)]) == set()
    assert seen == []


def test_an_idle_tick_asks_nothing(store, processor, monkeypatch):
    processor.process(TRAFFIC)
    processor.tick(START)
    with statements(store, monkeypatch) as seen:
        processor.tick(START + 1)
    assert seen == []


@pytest.mark.parametrize("known", [False, True])
def test_an_event_that_breaks_a_detector_is_a_dead_letter_and_costs_no_other(processor, client, monkeypatch, known):
    def failing_on(poison, add):
        def guarded(self, events):
            found = add(self, events := list(events))
            if any(getattr(event, "id", "") == poison for event in events):
                raise ZeroDivisionError("a detector's bug")
            return found

        return guarded

    monkeypatch.setattr(TaskJudge, "add", failing_on("c2", TaskJudge.add))
    monkeypatch.setattr(PipelineJudge, "add", failing_on("s2", PipelineJudge.add))
    story = trimmed()
    early = [*story.sent[0], run("s1", effect_key="k")]
    if known:
        processor.process(early)
    processor.process([*early, *events_of(story), run("s2"), run("s3", time=START + 5, effect_key="k")])
    assert rows(client, "SELECT call_id FROM calls ORDER BY 1") == [("c1",), ("c3",)]
    assert rows(client, "SELECT run_id FROM stages ORDER BY 1") == [("s1",), ("s3",)]
    assert ("duplicate_effect",) in rows(client, "SELECT kind FROM incidents")
    dead = rows(
        client, "SELECT task_id, reason LIKE '%ZeroDivision%', JSONExtractString(payload, 'id') FROM dead_letters"
    )
    assert sorted(dead) == [("staged", 1, "s2"), ("trimmed", 1, "c2")]


def test_a_row_that_clickhouse_refuses_is_a_dead_letter_and_costs_no_other(processor, client):
    losses = [Loss(id=str(n), time=START, reason="r", count="many" if n == 5 else 1) for n in range(9)]
    processor.process(losses)
    assert rows(client, "SELECT sum(count) FROM losses") == [(8,)]
    [(reason, payload)] = rows(client, "SELECT reason, payload FROM dead_letters")
    assert reason.startswith("loss_rows refused the row") and '"many"' in payload


def test_an_event_that_cannot_be_encoded_costs_no_other(store, client):
    events = [*events_of(trimmed()), Loss(id="half", time=START, reason="\ud83d", count=1), run("next")]
    Processor(store).process(events)
    assert rows(client, "SELECT calls, incidents FROM tasks WHERE task_id = 'trimmed'") == [(3, 1)]
    assert rows(client, "SELECT payload LIKE '%half%' FROM dead_letters") == [(1,)]


def test_undecodable_bytes_are_kept_once_with_the_reason(processor, client):
    for _ in range(2):
        processor.process(*unpack(b"\xff\x00 not a batch"))
    [(reason, payload)] = rows(client, "SELECT reason, hex(payload) FROM dead_letters")
    assert "not a zstd frame" in reason and bytes.fromhex(payload) == b"\xff\x00 not a batch"
