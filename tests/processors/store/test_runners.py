import asyncio
import signal
from contextlib import ExitStack, closing

import pytest

from support.processes import EmbeddedStore, eventually, http
from support.store import empty, open_store, snapshot, worker
from support.stored_traffic import START, command, events_of, rows, run, traffic, trimmed
from turnprint.senders.kafka import KafkaSender
from turnprint_processors.processor import Processor
from turnprint_processors.runners.embedded import EmbeddedRunner
from turnprint_schemas.connection import StoreError
from turnprint_schemas.settings.kafka import KafkaSettings
from turnprint_schemas.settings.store import StoreSettings


def test_concurrent_requests_share_a_write_and_are_answered_once_stored(store_url, client, monkeypatch):
    sizes, process = [], Processor.process
    monkeypatch.setattr(Processor, "process", lambda *call: sizes.append(len(call[1])) or process(*call))

    async def main():
        await (runner := EmbeddedRunner(StoreSettings(clickhouse=store_url))).start()
        await asyncio.gather(*(runner.submit(events_of(trimmed(f"task-{n}"))) for n in range(20)))
        assert rows(client, "SELECT count(), sum(calls), sum(incidents) FROM tasks") == [(20, 60, 20)]
        last = asyncio.create_task(runner.submit(events_of(trimmed("last"))))
        await asyncio.sleep(0)
        await runner.close()
        await last
        with pytest.raises(StoreError, match="stopping"):
            await runner.submit([])

    asyncio.run(main())
    assert len(sizes) == 2 and rows(client, "SELECT count() FROM tasks") == [(21,)]


def test_the_embedded_runner_refuses_while_the_store_is_away_and_recovers_by_itself(tmp_path):
    story = trimmed()

    async def main(server):
        await (runner := EmbeddedRunner(StoreSettings(clickhouse=server.url))).start()
        await runner.submit(story.sent[0])
        server.kill()
        with pytest.raises(StoreError):
            await runner.submit(story.sent[1])
        assert not runner.healthy
        await asyncio.to_thread(server.start)
        await asyncio.to_thread(eventually, lambda: runner.healthy)
        await runner.submit(story.sent[1] + story.sent[2])
        await runner.close()

    with EmbeddedStore(tmp_path) as server:
        asyncio.run(main(server))
        assert rows(open_store(server.url).client, "SELECT calls, incidents FROM tasks") == [(3, 1)]


def test_two_workers_share_the_partitions_and_give_the_rows_of_one_processor(kafka, store, store_url, client):
    stories = [trimmed(f"task-{n}") for n in range(40)]
    runs = [run(f"r{n}", f"task-{n}", time=START + n, effect_key=f"k{n // 3}") for n in range(9)]
    thirds = [[*(e for story in stories for e in story.sent[n]), *traffic()[n::3], *runs[n::3]] for n in range(3)]
    Processor(store).process([event for third in thirds for event in third])
    wanted = snapshot(client)
    empty(client)

    def holders():
        return rows(client, "SELECT count(), sum(lag) FROM consumer_lag GROUP BY worker")

    with ExitStack() as stack:
        sender = stack.enter_context(closing(KafkaSender(KafkaSettings(kafka=kafka))))
        first = stack.enter_context(worker(store_url, kafka=kafka))
        sender.send(thirds[0])
        sender.send_batch(b"not a batch")
        second = stack.enter_context(worker(store_url, kafka=kafka))
        sender.send(thirds[1])
        eventually(lambda: holders() == [(4, 0), (4, 0)], what=holders)
        assert first.stop() == 0
        sender.send(thirds[2])
        eventually(lambda: snapshot(client) == wanted)
        assert rows(client, "SELECT payload FROM dead_letters") == [("not a batch",)]

        # A write that fails is not acknowledged: the worker waits, says so, and stops when told to all the same.
        client.command("RENAME TABLE call_rows TO elsewhere")
        try:
            sender.send(events_of(trimmed("last")))
            eventually(lambda: b"the store is away" in http(second.child.health_url)[1])
            second.popen.send_signal(signal.SIGINT)
            assert second.popen.wait(30) == 0
        finally:
            client.command("RENAME TABLE elsewhere TO call_rows")
        first.start()
        eventually(lambda: rows(client, "SELECT calls, incidents FROM tasks WHERE task_id = 'last'") == [(3, 1)])


def test_a_worker_without_kafka_says_what_to_set(monkeypatch, capsys):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    code, _, errors = command(monkeypatch, capsys, "worker")
    assert code == 2 and "--kafka ADDRESS" in errors
