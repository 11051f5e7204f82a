import pytest
from msgspec.structs import replace

from support.pipelines import Simulation, delivered
from support.stored_traffic import START, offline_incidents, rows, run, stored_incidents
from turnprint_processors.pipeline import timeline
from turnprint_processors.processor import Processor
from turnprint_processors.store.pipeline_judges import PipelineJudges
from turnprint_processors.store.writes import Writes


@pytest.fixture
def short_memory(monkeypatch):
    for name, value in {"KEPT_EVENTS": 600, "CHECKPOINT_EVENTS": 200, "SNAPSHOT_EVENTS": 50}.items():
        monkeypatch.setattr(timeline, name, value)


@pytest.mark.parametrize("fault", ["slower", "rejects"])
def test_baselines_outlive_restarts_and_a_replay_from_the_start(store, client, short_memory, fault):
    runs = Simulation(fault=fault).runs
    batches = list(delivered(runs, seed=1, lateness=40))
    for number, batch in enumerate(batches):
        if number % 6 == 0:
            processor = Processor(store)
        processor.process(batch)
    processor.settle()
    assert rows(client, "SELECT count() FROM checkpoint_rows FINAL WHERE horizon > 0") == [(1,)]
    assert stored_incidents(client) == offline_incidents(runs) != set()
    (processor := Processor(store)).process(runs)
    processor.settle()
    assert stored_incidents(client) == offline_incidents(runs)
    assert rows(client, "SELECT (SELECT count() FROM stages), (SELECT count() FROM stage_log)") == [(len(runs),) * 2]


@pytest.mark.parametrize("step", [1, -1])
def test_a_finished_run_replaces_its_start_whichever_comes_first(processor, client, step):
    for event in [run("s", latency=None, finished=False, live=True), run("s", latency=2.5)][::step]:
        processor.process([event])
    for view in ("stages", "stage_log"):
        assert rows(client, f"SELECT finished, latency FROM {view}") == [(True, 2.5)]


def test_a_run_that_hangs_is_seen_after_a_restart_by_its_pipelines_owner_alone(store, processor, client):
    processor.process([run("s", latency=None, finished=False, live=True, timeout=10)])
    for owns, wanted in ((False, []), (True, [("stalled", "open")])):
        restarted = Processor(store, lambda pipeline, owns=owns: owns)
        for seconds in (0, 1, 60):
            restarted.tick(START + seconds)
        assert rows(client, "SELECT kind, state FROM incidents") == wanted
    Processor(store).process([run("s", latency=70, timeout=10)])
    assert rows(client, "SELECT kind, state FROM incidents") == [("stalled", "resolved")]


def test_an_evicted_pipeline_is_refilled(store, client):
    judges = PipelineJudges(store, lambda pipeline: True, cache_bytes=1)
    for number in range(2):
        for name in ("a", "b"):
            event = replace(run(f"{name}{number}", task_id=name, time=START + number, effect_key="k"), pipeline=name)
            judges.judge({name: [event]}, writes := Writes())
            writes.commit(store)
    assert rows(client, "SELECT pipeline, kind FROM incidents ORDER BY 1") == [(n, "duplicate_effect") for n in "ab"]
