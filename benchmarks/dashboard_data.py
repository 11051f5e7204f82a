"""Fills a store for the dashboard's benchmark: a month of traffic, generated inside ClickHouse, and one long task."""

import json
import time

from turnprint.calls import CallEncoder, Exchange
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_processors.processor import Processor

CALLS_PER_TASK = 10
TASKS_PER_INSERT = 20_000
LONG_TASK = "long-task"
MONTH = 30 * 86_400

# Ids are random, as users' are, so a span of time is spread over all of a table that is ordered by task.
_COMMON = """
WITH intDiv(number, {each}) AS t, number % {each} AS k, lower(hex(sipHash128(t))) AS task,
    {start} + t * {pace} + k * 2 AS at, concat('service-', toString(t % 5)) AS serv,
    concat('pipeline-', toString(t % 3)) AS pipe, ['research', 'draft', 'review'] AS names,
    (n -> leftPad(lower(hex(cityHash64(t, toUInt64(n)))), 16, '0')) AS h, cityHash64(number) AS dice
"""
# Each table's rows per task, and its columns.
_TABLES = {
    "call_rows": (
        CALLS_PER_TASK,
        """task AS task_id, h(100 + k) AS id, at AS time, 'openai-chat' AS format, left(h(200 + k), 12) AS fingerprint,
        arrayStringConcat(arrayMap(n -> h(n), range(2 * k + 1))) AS history, h(0) AS system, 1 AS lead,
        [h(2 * k + 1)] AS replies, concat('model-', toString(t % 4)) AS model, true AS has_usage,
        (1000 + 500 * k, dice % 300, 500 * k, 0) AS usage, (dice % 1000) / 700 AS latency, (dice % 100) / 1e4 AS cost,
        if(dice % 200 = 0, 429, 200) AS status, serv AS service, pipe AS pipeline, names[1 + intDiv(k, 4)] AS stage,
        'agent.py:41' AS site, k + 1 AS `number`, h(100) AS conversation_id, if(k = 0, '', h(99 + k)) AS parent_id,
        if(k = 0, 'start', 'continues') AS relation""",
    ),
    "message_rows": (
        2 * CALLS_PER_TASK,
        """task AS task_id, h(k) AS hash, h(k) AS meaning, multiIf(k = 0, 'system', k % 2, 'assistant', 'user') AS role,
        [concat('Order ', toString(dice), repeat(' was looked up, and is on its way.', 6))] AS texts,
        [('text', h(k), length(texts[1]), '', '', '')] AS blocks, at AS time, h(100 + intDiv(k, 2)) AS event_id""",
    ),
    "guard_score_rows": (
        CALLS_PER_TASK,
        """task AS task_id, h(2 * k) AS hash, 'user' AS channel, h(100 + k) AS event_id, at AS time, 'guard' AS model,
        pow((dice % 1000) / 1000, 40) AS injection, injection / 2 AS jailbreak, injection / 3 AS harm,
        0 AS sensitive_data""",
    ),
    "stage_rows": (
        3,
        """task AS task_id, h(300 + k) AS id, names[k + 1] AS stage, at + 6 * k AS time,
        serv AS service, pipe AS pipeline, dice % 9 AS queue_length, 2000 + dice % 500 AS artifact_bytes,
        dice % 50 != 0 AS valid, 5 + (dice % 100) / 50 AS latency""",
    ),
    # One task in five has an incident, of one of 200 causes.
    "incident_rows": (
        1,
        """task AS task_id, h(400) AS id,
        ['dropped', 'edited', 'cache_miss', 'injection', 'livelock'][1 + dice % 5] AS kind,
        if(kind = 'dropped', 'critical', 'warning') AS severity, at AS time, h(105) AS event_id,
        concat('Call 6 lost message 2 in trim_history, in ', task) AS summary, 'open' AS state, serv AS service,
        concat('Messages are changed in layer_', toString(intDiv(dice, 5) % 8)) AS cause, pipe AS pipeline,
        [('edited', 2, 2, h(2), h(4))] AS changes, if(kind = 'cache_miss', 2000, 0) AS tokens, tokens / 1e6 AS cost""",
    ),
}


def fill(client, calls):
    tasks = calls // CALLS_PER_TASK
    start = time.time() - MONTH
    for first in range(0, tasks, TASKS_PER_INSERT):
        for table, (each, columns) in _TABLES.items():
            numbers = f"numbers({first * each}, {min(TASKS_PER_INSERT, tasks - first) * each})"
            some = "WHERE cityHash64(t, 1) % 5 = 0" if table == "incident_rows" else ""
            common = _COMMON.format(each=each, start=start, pace=MONTH / tasks).replace("number", "source.number")
            select = f"{common} SELECT {columns} FROM {numbers} AS source {some}"
            names = ", ".join(f"`{row[0]}`" for row in client.query(f"DESCRIBE ({select})").result_rows)
            client.command(f"INSERT INTO {table} ({names}) {select}")


def add_long_task(store, calls=2000):
    """One conversation, through the real encoder and detectors. Every 50th call cuts an old message short."""
    encoder, processor = CallEncoder(Privacy(Masker())), Processor(store)
    messages, events = [{"role": "system", "content": "You fix bugs."}], []
    start = time.time() - 2 * calls
    for n in range(calls):
        messages.append({"role": "user", "content": f"Step {n}: " + "the log goes on. " * 20})
        if n % 50 == 49:
            messages[-41] = {"role": "user", "content": f"Step {n - 20}: (left out)"}
        reply = {"role": "assistant", "content": f"Done with step {n}."}
        usage = {"prompt_tokens": 100 * n, "completion_tokens": 9}
        request = json.dumps({"model": "gpt-4.1", "messages": messages}).encode()
        response = json.dumps({"choices": [{"message": reply}], "usage": usage}).encode()
        exchange = Exchange(
            id=f"call-{n}", task_id=LONG_TASK, time=start + 2 * n, request=request, response=response, latency=1.0
        )
        events += encoder.events(encoder.digest(exchange))
        messages.append(reply)
        if n % 200 == 199 or n == calls - 1:
            processor.process(events)
            events = []


def wait_for_merges(client):
    """Until the store is as quiet as one that took a month to fill. Nothing is merged that it would not merge."""
    quiet = 0
    while quiet < 3:
        time.sleep(1)
        quiet = 0 if client.command("SELECT count() FROM system.merges") else quiet + 1
