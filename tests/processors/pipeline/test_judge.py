"""The same incidents, however the events arrive."""

import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from support.pipelines import EPOCH, FAULTS, Shape, Simulation, delivered
from turnprint_processors.pipeline import baselines, timeline
from turnprint_processors.pipeline.judge import PipelineJudge
from turnprint_processors.pipeline.recording import judge_recording
from turnprint_schemas.stage_events import Stage


class Worker:
    """A judge, with what the store would hold for it."""

    def __init__(self):
        self.judge, self.checkpoint, self.events, self.incidents = PipelineJudge("simulated"), b"", {}, {}

    def write(self, incidents):
        self.incidents |= {incident.id: incident for incident in incidents}
        self.checkpoint = self.judge.take_checkpoint() or self.checkpoint

    def add(self, events):
        new = [event for event in events if event.end > self.judge.horizon or event.id not in self.events]
        self.events |= {event.id: event for event in new if event.finished or event.id not in self.events}
        self.write(self.judge.add(new))

    def tick(self, now):
        self.write(self.judge.tick(now))

    def restart(self):
        self.judge = PipelineJudge("simulated", self.checkpoint)
        events = [event for event in self.events.values() if event.end >= self.judge.horizon or not event.finished]
        incidents = [it for it in self.incidents.values() if it.time >= self.judge.horizon or it.kind == "stalled"]
        self.write(self.judge.refill(events, incidents))

    def standing(self):
        self.write(self.judge.settle())
        return sorted(
            (it for it in self.incidents.values() if it.state != "withdrawn"), key=lambda it: (it.time, it.id)
        )


@pytest.fixture
def short_memory(monkeypatch):
    for name, value in {"KEPT_EVENTS": 900, "CHECKPOINT_EVENTS": 400, "SNAPSHOT_EVENTS": 100}.items():
        monkeypatch.setattr(timeline, name, value)


@functools.cache
def recording(fault):
    runs = Simulation(Shape(tasks=600, skew=3), fault, until=440).runs
    return runs, judge_recording(runs)


@settings(max_examples=20)
@given(
    fault=st.sampled_from(list(FAULTS)),
    seed=st.integers(),
    lateness=st.sampled_from([0, 20, 500]),
    kills=st.sets(st.integers(0, 25), max_size=4),
)
def test_late_and_repeated_events_and_restarts_change_nothing(short_memory, fault, seed, lateness, kills):
    runs, wanted = recording(fault)
    worker = Worker()
    for number, batch in enumerate(delivered(runs, seed, lateness)):
        worker.add(batch)
        if number in kills:
            worker.restart()
    assert worker.checkpoint
    assert worker.standing() == wanted


def test_the_recordings_hold_conditions_that_open_and_resolve():
    assert {(it.kind, it.state) for it in recording("slower")[1]} >= {("latency_drift", "resolved")}


def test_any_order_within_the_memory_gives_the_same():
    runs, wanted = recording("rejects")
    worker = Worker()
    for batch in delivered(runs[::-1], 0, 2000):
        worker.add(batch)
    assert wanted
    assert worker.standing() == wanted


def test_a_replay_from_the_start_changes_nothing(short_memory):
    runs, wanted = recording("slower")
    worker = Worker()
    for _ in range(2):
        for batch in delivered(runs, 0, 0):
            worker.add(batch)
        worker.restart()
    assert worker.standing() == wanted


def test_an_old_recording_is_judged_by_itself_in_a_busy_pipeline(short_memory):
    runs, wanted = recording("rejects")
    worker = Worker()
    worker.add([replace(run, id=f"new-{run.id}", time=run.time + 1e7) for run in Simulation().runs])
    for batch in delivered(runs, 0, 0, twice=0):
        worker.add(batch)
        worker.tick(EPOCH + 2e7)
    assert worker.standing() == wanted


def test_a_host_with_a_slow_clock_costs_a_bounded_share(monkeypatch):
    judged = []
    judge_one = baselines.Baselines.judge
    monkeypatch.setattr(baselines.Baselines, "judge", lambda *arguments: judged.append(judge_one(*arguments)))
    runs = [replace(run, time=run.time - 3000 * (number % 2)) for number, run in enumerate(Simulation().runs)]
    judge = PipelineJudge("simulated")
    for start in range(0, len(runs), 10):
        judge.add(runs[start : start + 10])
    assert len(judged) < 3 * len(runs)


def test_memory_is_bounded_whatever_the_names(short_memory, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_TASKS", 100)
    monkeypatch.setattr(baselines, "MAX_STAGES", 50)
    judge, sizes = PipelineJudge("simulated"), []
    for batch in range(16):
        names = [f"{batch}-{number}" for number in range(500)]
        judge.add([Stage(id=name, task_id=name, stage=name, time=EPOCH + batch, latency=0.5) for name in names])
        sizes.append(judge.size)
    assert max(sizes[8:]) < 1.2 * max(sizes[:8])


def test_an_unreadable_checkpoint_starts_afresh():
    runs, wanted = recording("collapse")
    assert PipelineJudge("simulated", b"of another version").add(runs) == wanted


def started(**fields):
    return Stage(
        **{"id": "r", "task_id": "t", "stage": "draft", "time": EPOCH, "finished": False, "live": True} | fields
    )


@pytest.mark.parametrize("skew", [-600, 0, 600])
def test_a_live_run_stalls_with_no_further_event_whatever_its_clock(skew):
    worker = Worker()
    worker.add([started(timeout=60, time=EPOCH + skew)])
    worker.tick(EPOCH)
    worker.tick(EPOCH + 60)
    assert worker.standing() == []
    worker.tick(EPOCH + 70)
    worker.restart()
    assert [(it.kind, it.state) for it in worker.standing()] == [("stalled", "open")]


@pytest.mark.parametrize(("latency", "states"), [(30, []), (90, ["resolved"])])
def test_its_end_resolves_a_true_stall_and_withdraws_one_that_an_outage_made(latency, states):
    worker, end = Worker(), started(timeout=60, finished=True, live=False, latency=latency)
    worker.add([started(timeout=60)])
    worker.tick(EPOCH)
    worker.tick(EPOCH + 100)
    worker.restart()
    worker.add([end, started(timeout=60)])
    worker.tick(EPOCH + 9000)
    assert [it.state for it in worker.standing()] == states
    assert worker.standing() == judge_recording([end])


def test_without_a_timeout_the_innermost_run_stalls_far_past_its_usual_time():
    worker = Worker()
    for stage in ("agent", "tool"):
        worker.add(
            [Stage(id=f"{stage}{n}", task_id=f"t{n}", stage=stage, time=EPOCH - n, latency=2) for n in range(40)]
        )
    worker.add([started(stage="agent"), started(id="inner", stage="tool", parent="r")])
    for seconds in (0, 10, 60, 600):
        worker.tick(EPOCH + seconds)
        assert [it.stage for it in worker.standing()] == ["tool"] * (seconds >= 60)


def test_the_wall_clock_does_not_touch_a_recording():
    runs, _ = recording("slower")
    runs = [*runs[:2600], replace(runs[2600], latency=None, finished=False)]
    worker = Worker()
    worker.add(runs)
    for days in (100, 101):
        worker.tick(EPOCH + days * 86_400)
    assert worker.standing() == judge_recording(runs)
    assert {(it.kind, it.state) for it in worker.standing()} == {
        (kind, "open") for kind in ("latency_drift", "queue_growth", "bottleneck")
    }
