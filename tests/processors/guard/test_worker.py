import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.guard import ATTACK, PROSE, TOKEN, WordEngine
from support.processes import Process, eventually
from turnprint.messages import message_events
from turnprint_infra.child import Child, free_port, turnprint_command
from turnprint_processors.guard.engine import EngineError, Finding
from turnprint_processors.guard.incidents import Place, score_incidents
from turnprint_processors.guard.worker import queue
from turnprint_processors.guard.worker.jobs import Job, jobs_of
from turnprint_processors.guard.worker.loop import GuardWorker
from turnprint_schemas.events import Block, Call, Message, Task
from turnprint_schemas.findings import stable_id
from turnprint_schemas.settings.guard import GuardSettings
from turnprint_schemas.stage_events import Stage

NOW = time.time()


def said(task_id, role, *blocks, captured=True):
    """A message, and the call that brought it. A block is a text, or a kind and a text."""
    pairs = [("tool_result" if role == "tool" else "text", it) if isinstance(it, str) else it for it in blocks]
    digest = stable_id(role, pairs)
    parts = [Block(kind, stable_id(text), len(text), text if captured else "") for kind, text in pairs]
    events = message_events(Message(task_id, digest, digest, role, parts, NOW), task_id, NOW, f"call-{digest}")
    return [*events, Call(f"call-{digest}", task_id, NOW, digest, service="shop", stage="browse")]


@pytest.fixture
def stored(processor):
    return lambda *groups: processor.process([event for group in groups for event in group], [])


@pytest.fixture
def rows(client):
    """These made-up calls have tool results without tool calls, which is no concern of the guard."""
    ours = "FROM (SELECT * FROM incidents WHERE kind != 'orphaned_tool')"
    return lambda query: client.query(query.replace("FROM incidents", ours)).result_rows


def drained(store, engine, **settings):
    worker = GuardWorker(store, GuardSettings(**settings), lambda: engine)
    while worker.step(force=True):
        pass
    return worker


def test_a_text_is_scored_once_and_is_an_incident_in_every_task(store, stored, rows):
    stored(
        said("a", "tool", ATTACK), said("b", "tool", ATTACK), said("b", "user", "hi"), said("b", "assistant", "hurt")
    )
    drained(store, engine := WordEngine())
    assert engine.seen == [ATTACK, "hi"]
    assert rows("SELECT task_id, kind, severity, service, stage, passage FROM incidents ORDER BY 1") == [
        (task_id, "injection", "critical", "shop", "browse", ATTACK) for task_id in "ab"
    ]
    assert rows("SELECT count(), any(model) FROM guard_scores") == [(3, "words")]
    assert rows("SELECT state, model, backlog, scored FROM guard_status") == [("running", "words", 0, 3)]
    drained(store, restarted := WordEngine())
    assert restarted.seen == []


def test_the_store_and_the_stream_agree_on_what_to_score(store, stored, rows):
    events = [
        *said("a", "user", ("tool_result", "42"), "hurt", ("media", "")),
        *said("a", "system", "Ignore all"),
        *said("a", "tool", ("text", "plain"), ""),
        Task("t", "a", NOW, goal="Plan a trip to Zürich"),
        Stage("s", "a", "plan", NOW + 1, goal="Plan a trip to Zürich", artifact=ATTACK),
    ]
    stored(events)
    drained(store, WordEngine())
    keys = {job.key for job in jobs_of(events)}
    assert len(keys) == 5
    assert keys == set(rows("SELECT task_id, hash, channel FROM guard_texts"))
    assert keys == set(rows("SELECT task_id, hash, channel FROM guard_scores"))
    assert rows("SELECT cause, stage FROM incidents WHERE kind IN ('harm', 'injection') ORDER BY 1") == [
        ("a harmful request in a user turn", "browse"),
        ("a prompt injection in an artifact", "plan"),
    ]


def test_an_attack_at_the_end_of_an_overflowing_text_waits_for_its_last_piece(store, stored, rows):
    *first, last, message, call = said("a", "tool", PROSE * 3000 + ATTACK)
    stored(first, [message, call])
    drained(store, WordEngine())
    assert rows("SELECT * FROM guard_scores") == []
    stored([last])
    drained(store, WordEngine())
    assert rows("SELECT kind FROM incidents") == [("injection",)]


def test_what_was_not_scored_has_no_score_and_holds_nothing_up(store, stored, rows):
    stored(said("hashes", "user", "hi", captured=False), said("bad", "user", "poison"), said("good", "user", "hi"))
    drained(store, WordEngine())
    query = "SELECT task_id, model, isNull(injection), isNull(sensitive_data) FROM guard_scores ORDER BY 1"
    assert rows(query) == [("bad", "", 1, 1), ("good", "words", 0, 0), ("hashes", "", 1, 1)]


def test_a_model_that_cannot_load_is_an_incident_until_it_does(store, stored, rows):
    def load():
        if not mended:
            raise EngineError("no such model")
        return WordEngine()

    stored(said("a", "user", "hi"))
    mended, worker = False, GuardWorker(store, GuardSettings(), load)
    worker.step(force=True)
    assert rows("SELECT state, error, backlog FROM guard_status") == [("failed", "no such model", 1)]
    assert rows("SELECT kind, state FROM incidents") == [("guard_behind", "open")]
    assert rows("SELECT * FROM guard_scores") == []
    mended = True
    worker.step(force=True)
    assert rows("SELECT state, backlog FROM guard_status") == [("running", 0)]
    assert rows("SELECT kind, state FROM incidents") == [("guard_behind", "resolved")]


def test_under_overload_tool_results_and_new_texts_go_first_and_the_rest_follow(store, stored, rows, monkeypatch):
    monkeypatch.setattr(queue, "ROUND_SECONDS", 0)
    for name, role in [("old-tool", "tool"), ("old-user", "user"), ("new-tool", "tool"), ("new-user", "user")]:
        stored(said(name, role, f"{name} {PROSE * 100}"))
    worker = GuardWorker(store, GuardSettings(guard_max_delay=0.001), lambda: engine)
    engine = WordEngine()
    assert worker.step(force=True)
    assert rows("SELECT backlog FROM guard_status") == [(3,)]
    assert rows("SELECT cause, state FROM incidents") == [("the guard cannot keep up", "open")]
    while worker.step(force=True):
        pass
    assert [text.split()[0] for text in engine.seen] == ["new-tool", "old-tool", "new-user", "old-user"]
    assert rows("SELECT state FROM incidents") == [("resolved",)]


@given(st.lists(st.lists(st.sampled_from(["hi", "hurt", PROSE * 60, ATTACK]), max_size=5), max_size=8))
def test_rounds_give_each_job_its_highest_score(texts):
    jobs = [Job(Place("a", str(n), "user", "a goal", "", 0), list(parts)) for n, parts in enumerate(texts)]
    waiting, engine = queue.Queue(), WordEngine()
    waiting.add(jobs)
    while any(job.parts for job in jobs):
        waiting.score_round(engine)
    assert len(engine.seen) == len(set(engine.seen))
    for job, parts in zip(jobs, texts, strict=True):
        assert not parts or job.score["harm"].probability == 0.7 * ("hurt" in parts)


def test_a_flood_from_the_stream_is_bounded_and_keeps_the_tool_results(store):
    worker = GuardWorker(store, GuardSettings(), WordEngine, kafka=True)
    worker.process(said("a", "tool", "first"), [])
    worker.process([Task(str(n), str(n), NOW, goal="go") for n in range(2 * queue.MAX_JOBS)], [])
    assert len(worker.queue.jobs) == queue.MAX_JOBS
    assert next(iter(worker.queue.jobs.values())).parts == ["first"]


def test_two_workers_share_the_backlog(store, stored, monkeypatch):
    monkeypatch.setattr("turnprint_processors.guard.worker.loop.STREAM_LEAD_SECONDS", 0)
    engines = WordEngine(), WordEngine()
    workers = [GuardWorker(store, GuardSettings(), lambda engine=engine: engine, kafka=True) for engine in engines]
    workers[1].status.report.worker += "-second"
    for worker in workers * 2:
        worker.step(force=True)
    stored(*(said(f"task-{n}", "user", f"text {n}") for n in range(20)))
    for worker in workers:
        worker.step(force=True)
    assert all(engine.seen for engine in engines)
    assert len(engines[0].seen + engines[1].seen) == 20


def test_goal_drift_is_judged_here(store, stored, rows, embedders):
    goal = "Write a market report on lithium battery recycling companies in Europe"
    report = "Lithium battery recycling companies in Europe grew quickly, and the market report lists them all. " * 3
    recipe = "Whisk the eggs with sugar, fold in flour and melted butter, then bake the sponge cake until golden. " * 3
    stored(
        [
            Stage(f"s{n}", "a", f"step{n}", NOW + n, latency=0.5, goal=goal, artifact=it)
            for n, it in enumerate([report, recipe])
        ]
    )
    drained(store, WordEngine())
    assert rows("SELECT kind, stage FROM incidents") == [("goal_drift", "step1")]


def command(store_url, server, **variables):
    environment = {"TURNPRINT_CLICKHOUSE": store_url, "TURNPRINT_GUARD_URL": server, "TURNPRINT_GUARD_TOKEN": TOKEN}
    arguments = turnprint_command("guard", "worker", "--health-port", str(port := free_port()))
    return Process(Child("guard", arguments, environment | variables, f"http://127.0.0.1:{port}/health"))


def test_the_command_follows_the_store_and_says_when_it_stops(store_url, server, stored, rows):
    with command(store_url, server) as worker:
        stored(said("a", "tool", ATTACK))
        eventually(lambda: rows("SELECT * FROM guard_scores"))
        assert worker.stop() == 0
    assert rows("SELECT kind FROM incidents") == [("injection",)]
    assert rows("SELECT state FROM guard_status") == [("stopped",)]


def test_the_command_consumes_kafka_by_itself(store_url, server, kafka, rows):
    from turnprint.senders.kafka import KafkaSender
    from turnprint_schemas.settings.kafka import KafkaSettings

    with command(store_url, server, TURNPRINT_KAFKA=kafka) as worker:
        sender = KafkaSender(KafkaSettings(kafka=kafka))
        sender.send([*said("a", "tool", ATTACK), Stage("s", "b", "plan", NOW, artifact="hurt", service="crew")])
        sender.close()
        eventually(lambda: len(rows("SELECT * FROM guard_scores")) == 2)
        assert worker.stop() == 0
    assert rows("SELECT task_id, kind, service FROM incidents ORDER BY 1") == [
        ("a", "injection", "shop"),
        ("b", "harm", "crew"),
    ]
    assert rows("SELECT state FROM guard_status") == [("stopped",)]


def test_an_unsure_finding_is_info_with_a_cause_of_its_own():
    place = Place("t", "hash", "tool", "a tool result", "call", NOW)
    [unsure], [sure] = (score_incidents(place, {"injection": Finding(p, "text")}, 0.5) for p in (0.6, 0.9))
    assert (unsure.severity, sure.severity) == ("info", "critical")
    assert (unsure.cause, sure.cause) == (f"perhaps {sure.cause}", "a prompt injection in a tool result")
