import itertools

import pytest

from support.stories import Story, says, user
from turnprint_schemas.events import Call, Usage
from turnprint_schemas.stage_events import QueueSample, Stage

EPOCH = 1_800_000_000
numbers = itertools.count()


def run(task, stage, start, latency=10, **fields):
    number = next(numbers)
    fields = {"pipeline": "reports", "order": number, **fields}
    return Stage(id=f"r{number}", task_id=task, stage=stage, time=EPOCH + start, latency=latency, **fields)


def call(task, stage, start):
    fields = {"model": "gpt-4o", "provider": "api.openai.com", "usage": Usage(input=1000, output=100)}
    return Call(id=f"c{next(numbers)}", task_id=task, stage=stage, time=EPOCH + start, history="", **fields)


def select(client, query):
    return list(client.query(query).named_results())


@pytest.fixture
def reports(processor):
    processor.process(
        [
            run("a", "draft", 0, queue_length=4, artifact_bytes=100, resource="api", resource_wait=5),
            run("a", "review", 10, valid=True),
            run("b", "draft", 5, artifact_bytes=300),
            run("b", "review", 20, valid=False),
            run("c", "draft", 20, error="Timeout"),
            run("c", "draft", 30, queue_length=2, attempt=2),
            run("c", "review", 40),
            run("d", "review", 45, None, finished=False, live=True),
            QueueSample(id="q", pipeline="reports", stage="review", time=EPOCH + 46, length=7),
        ]
    )


def test_figures_for_each_stage(reports, client):
    draft, review = select(client, "SELECT * FROM pipeline_stages ORDER BY position")
    wanted = {"stage": "draft", "runs": 4, "tasks": 3, "throughput": 0.1, "latency_p95": 10, "busy_workers": 1}
    wanted |= {"peak_workers": 2, "utilisation": 0.5, "wait_share": 0.125, "queue_length": 2, "success_rate": 0.75}
    assert wanted.items() <= draft.items()
    assert draft["artifact_bytes_p50"] == 200
    assert (review["unfinished"], review["peak_workers"], review["queue_length"]) == (1, 1, 7)
    assert (review["success_rate"], review["latency_p50"]) == (pytest.approx(2 / 3), 10)


def test_reliability_is_predicted_beside_observed(reports, client):
    [row] = select(client, "SELECT * FROM pipeline_reliability")
    assert (row["stages"], row["tasks"]) == (2, 3)
    rates = row["predicted"], row["observed"], row["observed_after_retries"]
    assert rates == pytest.approx((0.75 * 2 / 3, 1 / 3, 2 / 3))


def test_a_window_of_time(reports, client):
    window = f"(since = {EPOCH + 30}, until = {EPOCH + 44})"
    assert [row["runs"] for row in select(client, f"SELECT runs FROM pipeline_stages_between{window}")] == [1, 1]
    assert select(client, f"SELECT observed FROM pipeline_reliability_between{window}") == [{"observed": 1}]


def test_runs_without_times_have_no_rates(processor, client):
    processor.process([run("a", "speak", number, None, timed=False) for number in range(3)])
    [row] = select(client, "SELECT throughput, latency_p50, utilisation, queue_length FROM pipeline_stages")
    assert set(row.values()) == {None}


def test_a_path_names_the_fault_the_checkpoint_and_the_waste(processor, client):
    processor.process(
        [
            run("t", "research", 0, checkpoint="one"),
            run("t", "draft", 10, valid=False, reason="too long", checkpoint="bad"),
            call("t", "draft", 11),
            run("t", "draft", 20, valid=True, checkpoint="two"),
            call("t", "draft", 21),
            call("t", "draft", 22),
            run("t", "publish", 30, None, finished=False, timeout=5),
            run("t", "notify", 40, checkpoint="after the fault"),
            call("t", "notify", 41),
        ]
    )
    [row] = select(client, "SELECT * FROM task_paths WHERE task_id = 't'")
    assert row["path"] == ["research", "draft", "draft", "publish", "notify"]
    assert (row["first_bad_stage"], row["first_bad_reason"]) == ("draft", "rejected: too long")
    assert (row["last_checkpoint"], row["checkpoint_stage"]) == ("two", "draft")
    assert (row["repeated_runs"], row["repeated_seconds"], row["repeated_tokens"]) == (1, 10, 2200)
    assert row["repeated_cost"] == pytest.approx(2 * select(client, "SELECT cost FROM calls")[0]["cost"])


def test_parallel_runs_and_parts_are_no_repeats_but_a_silent_fault_is_a_fault(processor, client):
    parts = [run("t", "send", 20 + 10 * place, seq=seq) for place, seq in enumerate([0, 2, 1])]
    processor.process([run("t", "search", 0), run("t", "search", 1, checkpoint="kept"), *parts])
    [row] = select(client, "SELECT * FROM task_paths")
    assert (row["repeated_runs"], row["repeated_tokens"], row["last_checkpoint"]) == (0, 0, "kept")
    assert (row["first_bad_stage"], row["first_bad_reason"]) == ("send", "out_of_order")


def test_one_path_does_not_read_the_other_tasks(processor, client):
    processor.process([run(f"task-{number}", "work", number) for number in range(20_000)])
    result = client.query("SELECT * FROM task_paths WHERE task_id = 'task-7'", settings={"max_rows_to_read": 5_000})
    assert result.row_count == 1


@pytest.mark.parametrize(("verdict", "repeats"), [(None, 0), (False, 2)])
def test_a_return_is_repeated_work_only_after_a_fault(processor, client, verdict, repeats):
    stages = [("draft", None), ("review", verdict)] * 2
    processor.process([run("t", stage, 10 * place, valid=valid) for place, (stage, valid) in enumerate(stages)])
    assert select(client, "SELECT repeated_runs FROM task_paths") == [{"repeated_runs": repeats}]


def test_a_run_that_lost_its_instructions_is_the_first_bad_one_and_no_place_to_resume(processor, client):
    turns = [
        user("The budget is 80."),
        says("Understood: at most 80."),
        user("Rims?"),
        says("There are two rims left."),
    ]
    story = Story(task_id="t", clock=EPOCH + 10).tell(turns, stage="research")
    story.call([*turns[2:], user("Go on.")], says("Done."), stage="research")
    runs = [
        run("t", "plan", 0, checkpoint="plan"),
        run("t", "research", 10, checkpoint="notes"),
        run("t", "review", 20, valid=False),
    ]
    processor.process([*itertools.chain(*story.sent), *runs])
    [row] = select(client, "SELECT * FROM task_paths")
    assert (row["first_bad_stage"], row["first_bad_reason"], row["last_checkpoint"]) == ("research", "dropped", "plan")
