"""The events that throughput.py sends.

Encoding a call costs the SDK more than storing it costs the server, so a few tasks are encoded and then copied under
other ids and hashes. Several tasks run at once, and their events are interleaved.
"""

import functools
import itertools
import json
import random
import time
from collections.abc import Iterator

from msgspec.structs import replace

from turnprint.calls import CallEncoder, Exchange
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_schemas.codec import Event
from turnprint_schemas.events import Call, Message
from turnprint_schemas.stage_events import Stage
from workload import URL, conversation

_HEX = "0123456789abcdef"
_ORIGINALS = 4

Step = list[Event]  # a call with its new messages, or a run's start and end


@functools.cache
def _original(seed: int, calls: int, characters: int, rewritten: bool) -> list[Step]:
    encoder, steps = CallEncoder(Privacy(Masker())), []
    for number, (request, response) in enumerate(conversation(seed, calls)):
        for message in (*request["messages"], response["choices"][0]["message"]):
            message["content"] = message["content"][:characters] if message["role"] != "system" else message["content"]
        if rewritten and number == calls - 1:
            request = {**request, "messages": [{"role": "system", "content": "Be brief."}, *request["messages"][1:]]}
        bodies = {"request": json.dumps(request).encode(), "response": json.dumps(response).encode()}
        exchange = Exchange(id="", task_id="original", time=0, url=URL, latency=0.5, service="bench", **bodies)
        steps.append(encoder.events(encoder.digest(exchange)))
    return steps


def task(task_id: str, calls: int, characters: int = 10_000, rewritten: bool = False) -> Iterator[Step]:
    """Each step has the time at which it is asked for. With `rewritten`, the last one changes the system prompt."""
    chance = random.Random(task_id)
    digits = str.maketrans(_HEX, "".join(chance.sample(_HEX, 16)))
    for number, step in enumerate(_original(chance.randrange(_ORIGINALS), calls, characters, rewritten)):
        now, id = time.time(), f"{task_id[-12:]}-{number}"
        events: Step = []
        for event in step:
            if isinstance(event, Message):
                blocks = [replace(block, digest=block.digest.translate(digits)) for block in event.blocks]
                hashes = {"hash": event.hash.translate(digits), "meaning": event.meaning.translate(digits)}
                events.append(replace(event, task_id=task_id, time=now, event_id=id, blocks=blocks, **hashes))
            elif isinstance(event, Call):
                names = ("history", "system", "tools", "fingerprint")
                hashes = {name: getattr(event, name).translate(digits) for name in names}
                replies = [reply.translate(digits) for reply in event.replies]
                place = {"seq": number, "previous": f"{task_id[-12:]}-{number - 1}" if number else ""}
                events.append(replace(event, id=id, task_id=task_id, time=now, replies=replies, **hashes, **place))
        yield events


def interleaved(tasks: Iterator[Iterator[Step]], at_once: int) -> Iterator[Step]:
    while running := list(itertools.islice(tasks, at_once)):
        for steps in itertools.zip_longest(*running):
            yield from filter(None, steps)


def _task_ids(name: str) -> Iterator[str]:
    """Random, as users' are: ids that ascend would flatter the store's index."""
    chance = random.Random(name)
    return (f"{chance.getrandbits(128):032x}" for _ in itertools.count())


def long_conversations(name: str, calls: int, length: int = 100) -> Iterator[Step]:
    ids = itertools.islice(_task_ids(name), max(1, calls // length))
    return interleaved((task(task_id, length) for task_id in ids), at_once=8)


def short_tasks(name: str, calls: int, length: int = 3) -> Iterator[Step]:
    """The same system prompt, and messages of 500 characters."""
    ids = itertools.islice(_task_ids(name), calls // length)
    return interleaved((task(task_id, length, 500) for task_id in ids), at_once=20)


def stage_runs(name: str, runs: int) -> Iterator[Step]:
    """A healthy pipeline of four stages."""
    chance, now = random.Random(name), time.time() - runs / 100
    for task_id in itertools.islice(_task_ids(name), runs // 4):
        for stage in ("plan", "research", "draft", "review"):
            now += 0.01
            known = {"id": f"{task_id[-12:]}-{stage}", "task_id": task_id, "stage": stage, "pipeline": name}
            start = Stage(**known, time=now, queue_length=chance.randrange(3), finished=False, live=True)
            result = {"latency": chance.uniform(0.004, 0.008), "artifact_bytes": chance.randrange(900, 1800)}
            yield [start, replace(start, finished=True, live=False, valid=True, **result)]
