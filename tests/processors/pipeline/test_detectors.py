"""Each detector, on a short story."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnprint_processors.pipeline.recording import judge_recording
from turnprint_schemas.stage_events import QueueSample, Stage


class Story:
    """Runs follow each other, each in a task of its own unless one is named."""

    def __init__(self):
        self.events, self.now, self.random = [], 1.8e9, random.Random(0)

    def run(self, stage="draft", task=None, latency=1.0, **fields):
        name = str(len(self.events))
        fields = {"time": self.now, **fields}
        self.events.append(Stage(id=name, task_id=task or f"task-{name}", stage=stage, latency=latency, **fields))
        self.now += latency if latency and 0 < latency < 1e6 else 1
        return self.events[-1]

    def watch(self, lengths, stage="draft", **fields):
        for length in lengths:
            self.now += 0.5
            self.events.append(
                QueueSample(id=str(len(self.events)), stage=stage, time=self.now, length=length, **fields)
            )

    def about(self, value, spread=0.3):
        return value * self.random.lognormvariate(0, spread)

    def sizes(self, sizes, **fields):
        return [self.run(artifact_bytes=round(self.about(size)), **fields) for size in sizes]

    def found(self, *fields):
        fields = fields or ("kind", "stage")
        return [tuple(getattr(incident, field) for field in fields) for incident in judge_recording(self.events)]

    def summary(self):
        [(summary,)] = self.found("summary")
        return summary


@pytest.fixture
def story():
    return Story()


def test_a_queue_with_a_dead_consumer_says_when_it_overflows(story):
    story.watch(range(60), capacity=200)
    assert story.summary() == (
        "The queue before draft keeps growing: from 4 to 52 in 24 s. "
        "At this rate it overflows its capacity of 200 in 74.2 s."
    )


def test_a_lasting_rise_is_one_incident_that_resolves_and_can_come_back(story):
    story.watch([*range(300), *[300] * 200])
    assert story.found("state") == [("open",)]
    story.watch([*range(300, 0, -1), *range(100)])
    assert story.found("state") == [("resolved",), ("open",)]


@pytest.mark.parametrize("lengths", [[0] * 100 + list(range(500, 0, -1)), [400] * 500, [0, 90] * 300])
def test_a_burst_a_standing_queue_and_a_jumpy_one_are_not_growth(story, lengths):
    story.watch(lengths)
    assert story.found() == []


def test_of_full_queues_in_a_row_the_last_is_the_bottleneck(story):
    for number in range(200):
        for stage, length in [("fetch", 4), ("parse", 4), ("store", 0)]:
            story.run(stage, f"t{number}", queue_length=length, queue_capacity=5)
    assert story.found() == [("bottleneck", "parse")]


def test_stages_that_wait_for_one_resource_make_one_incident_and_are_not_blamed(story):
    for wait in [0.01] * 200 + [8] * 100 + [0.01] * 100:
        for stage in ("search", "check"):
            seconds = story.about(wait)
            story.run(stage, latency=story.about(2) + seconds, resource="api", resource_wait=seconds)
    assert story.found("kind", "stage", "resource", "state") == [("bottleneck", "", "api", "resolved")]


def test_a_person_who_is_always_slow_is_no_incident(story):
    for _ in range(500):
        wait = story.about(60, 0.8)
        story.run(latency=1 + wait, resource="approver", resource_wait=wait)
    assert story.found() == []


def test_sizes_are_not_judged_before_there_is_a_baseline(story):
    story.sizes([5000] * 20 + [10])
    assert story.found() == []


def test_an_empty_artifact_is_a_collapse_each_time(story):
    story.sizes([5000] * 300 + ([0] + [5000] * 20) * 3)
    assert story.found("cause") == [("The artifact of draft collapsed",)] * 3


def test_a_rare_second_size_is_learned(story):
    story.sizes(([5000] * 49 + [50]) * 40)
    assert len(story.found()) <= 2


def test_a_size_is_judged_against_its_input_and_later_stages_are_not_blamed(story):
    for number in range(301):
        size = 500_000 if number == 300 else story.about(20_000, 1.5)
        for stage, share in [("fetch", 1), ("summarise", 0.005 if number == 300 else 0.1), ("translate", 1.2)]:
            size = story.about(size * share, 0.15)
            story.run(stage, f"t{number}", artifact_bytes=round(size))
    assert story.found("kind", "stage", "task_id") == [("artifact_size", "summarise", "t300")]
    assert "for an input of" in story.summary()


def test_drift_is_blamed_on_the_stage_where_it_starts(story):
    for number in range(900):
        size = story.about(5_000, 0.4) * max(1, (number / 300) ** 1.5)
        story.run("draft", f"t{number}", artifact_bytes=round(size))
        story.run("polish", f"t{number}", artifact_bytes=round(story.about(size, 0.05)))
    assert story.found() == [("artifact_drift", "draft")]


def test_a_new_level_that_lasts_becomes_the_usual_one(story):
    story.sizes([4000] * 300 + [2000] * 100)
    assert story.found("cause", "state") == [("The artifacts of draft are shrinking", "open")]
    story.sizes([2000] * 900)
    assert story.found("state") == [("resolved",)]


def test_the_nested_stage_that_slows_is_blamed_and_getting_faster_is_fine(story):
    for number in range(400):
        start, slow = story.now, number >= 250
        parent = str(len(story.events) + 2)
        story.run("tool", f"t{number}", story.about(6 if slow else 2), parent=parent)
        story.run("cache", f"t{number}", story.about(0.2 if slow else 1), parent=parent)
        story.run("agent", f"t{number}", story.now - start + 0.5, time=start)
    assert story.found() == [("latency_drift", "tool")]


def test_rejections_are_blamed_on_the_stage_where_they_start(story):
    for number in range(900):
        ok = story.random.random() > (0.4 if 300 <= number < 500 else 0.02)
        story.run("draft", f"t{number}", valid=ok)
        story.run("publish", f"t{number}", valid=ok)
    assert story.found("kind", "stage", "state") == [("validator_rejects", "draft", "resolved")]


def test_a_strict_validator_is_usual_but_one_that_passes_nothing_is_not(story):
    for _ in range(600):
        story.run("strict", valid=story.random.random() < 0.4)
        story.run("broken", valid=False)
    assert story.found() == [("validator_rejects", "broken")]


def test_a_run_far_past_its_usual_time_stalled_and_the_one_around_it_did_not(story):
    for number, seconds in enumerate([2] * 50 + [300]):
        start, parent = story.now, str(len(story.events) + 1)
        story.run("tool", f"t{number}", seconds, parent=parent)
        story.run("agent", f"t{number}", seconds + 1, time=start)
    assert story.found("summary", "state") == [("tool took 5 min; 2 s is usual.", "resolved")]


def test_a_recorded_run_that_never_finished_needs_no_baseline(story):
    story.run(latency=None)  # only its end is unknown
    story.run(latency=None, finished=False, timeout=600)
    assert story.found("kind", "event_id", "state") == [("stalled", "1", "open")]


def test_rounds_past_their_limit_are_one_incident(story):
    for _ in range(6):
        story.run("draft", "t")
        story.run("review", "t", max_rounds=3)
    assert story.summary() == "The task went through review 4 times; its limit is 3."


def test_a_loop_is_found_even_when_many_tasks_loop_together(story):
    for number in range(400):
        for stage in ("draft", "review") * (1 + number % 3):
            story.run(stage, f"t{number}")
    for _, number, stage in itertools.product(range(12), range(20), ("draft", "review")):
        story.run(stage, f"loop{number}")
    assert sorted(story.found("kind", "task_id")) == sorted(("livelock", f"loop{number}") for number in range(20))


def test_a_wide_fan_out_and_many_parts_are_no_loop(story):
    for number in range(100):
        story.run("search", f"t{number}")
    start = story.now
    for number in range(50):
        story.run("search", "wide", time=start)
        story.run("send", "long", seq=number, max_rounds=1)
    assert story.found() == []


@pytest.mark.parametrize(
    ("first", "second", "repeated"),
    [
        ({"effect_key": "k"}, {"effect_key": "k"}, True),
        ({"effect_key": "k", "error": "Timeout"}, {"effect_key": "k"}, False),
        ({"effects": ["k"], "error": "crashed afterwards"}, {"effect_key": "k"}, True),
        ({"effect_key": "k"}, {"effect_key": "k", "stage": "another"}, False),
        ({"effect_key": "k", "effects": ["k"]}, {"effects": ["j", "j"]}, True),
        ({"effect_key": "[masked:card]"}, {"effect_key": "[masked:card]"}, False),
    ],
)
def test_a_key_succeeds_once(story, first, second, repeated):
    story.run(**first)
    story.run(**second)
    assert story.found("kind", "event_id") == [("duplicate_effect", "1")] * repeated


@pytest.mark.parametrize(
    ("parts", "late"),
    [
        ([0, 2, 1], [1]),
        ([3, 1, 2], [1, 2]),
        ([0, 1, 1, 2], []),
        ([0, 1, 2, 1], []),
        ([0, 1, 2, 0, 1, 2], []),
        ([0, 1, 2, 0, 2, 1], [1]),
        ([0, 5, 2**50], []),
        ([1000, 3000, 2000], [2000]),
        ([*range(100), *range(100)], []),
    ],
)
def test_parts_in_order_retried_or_sent_in_a_new_round(story, parts, late):
    for seq in parts:
        story.run("send", "t", seq=seq)
    assert [parts[int(run)] for (run,) in story.found("event_id")] == late


def test_parallel_parts_may_end_in_any_order(story):
    start = story.now
    for seq, seconds in enumerate([9, 2, 5]):
        story.run("send", "t", seconds, seq=seq, time=start - seq / 1000)
    assert story.found() == []


def test_parts_from_hosts_whose_clocks_agree_are_judged(story):
    for number in range(40):
        for host, seq in zip("aba", [0, 2, 1] if number == 39 else [0, 1, 2], strict=True):
            story.run("send", f"t{number}", seq=seq, host=host)
    assert story.found("kind", "task_id") == [("out_of_order", "t39")]


NUMBERS = ["latency", "artifact_bytes", "queue_length", "resource_wait", "timeout", "max_rounds"]


@given(st.sampled_from(NUMBERS), st.sampled_from([-1, -1e9, math.nan, math.inf, 10**18]))
def test_absurd_numbers_neither_alarm_nor_poison(field, value):
    story = Story()
    for number in range(80):
        story.run(**{"artifact_bytes": 5000, "resource": "api", **({field: value} if number % 2 else {})})
    story.run(artifact_bytes=10)
    assert story.found("kind", "event_id") == [("artifact_size", "80")]
