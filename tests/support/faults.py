"""The fault suite: harm a loaded `turnprint up`, and compare its store with that of an undisturbed one."""

import itertools
import os
import random
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

import psutil
from clickhouse_connect.driver.exceptions import ClickHouseError

from support.fault_load import Sender
from support.processes import Process, eventually, is_alive
from support.up import Up
from turnprint_infra.child import Child, turnprint_command
from turnprint_infra.health import answers
from turnprint_infra.home import read_identity
from turnprint_schemas.connection import StoreError
from turnprint_schemas.settings.server import TopicSettings

SECONDS_PER_FAULT = 4
OUTAGES = ("store away", "store frozen")  # Kafka takes the load meanwhile
# Scores are left out: their last digits depend on which texts shared a forward pass.
VIEWS = {
    "calls": "SELECT * EXCEPT stored FROM calls",
    "call_log": "SELECT * FROM call_log",
    "messages": "SELECT * EXCEPT stored FROM messages",
    "stages": "SELECT * EXCEPT stored FROM stages",
    "incidents": "SELECT * EXCEPT (stored, summary) FROM incidents",
    "summaries": "SELECT incident_id, summary FROM incidents WHERE kind NOT IN ('injection', 'jailbreak', 'harm')",
    "guard_scores": "SELECT task_id, hash, channel FROM guard_scores",
    "dead_letters": "SELECT reason, payload FROM dead_letters",
}


def contents(up):
    """Each view's rows with how often they occur, or None while the store is away."""
    with suppress(ClickHouseError, StoreError):
        return {name: Counter(up.client.raw_query(query).splitlines()) for name, query in VIEWS.items()}
    return None


def differences(found, wanted):
    if found is None:
        return "the store does not answer"
    return "\n".join(
        f"{name}: {rows.total()} {how}, such as {min(rows)[:600]!r}"
        for name in VIEWS
        for how, rows in (("missing", wanted[name] - found[name]), ("surplus", found[name] - wanted[name]))
        if rows
    )


def undisturbed(load, home, guard, patience=300):
    with Up(home, *([] if guard else ["--no-guard"])) as up:
        Sender(load.in_bulk, up, pause=0).run()
        if guard:
            unscored = "SELECT count() FROM messages WHERE role = 'user' AND (task_id, hash) NOT IN"
            eventually(lambda: up.rows(f"{unscored} (SELECT task_id, hash FROM guard_scores)") == [(0,)], patience)
        before = None
        while (now := contents(up)) != before:  # some judging is put off to the next tick
            before = now
            time.sleep(2.5)
    assert {name: now[name].total() for name in load.expected} == load.expected
    return now


class Faults:
    """Each fault returns once the harm is over. `up` mends what it can by itself."""

    def __init__(self, up, sender, chance, outage):
        self.up, self.sender, self.chance, self.outage = up, sender, chance, outage
        self.workers = []

    def available(self, guard, can_fill):
        kafka = self.up.running.kafka
        children = ["collector", "store", *["guard"] * guard, *(["worker", "broker"] if kafka else [])]
        faults = {f"kill -9 the {name}": partial(self.kill, name) for name in children}
        faults |= {"store away": self.store_away, "store frozen": self.store_frozen, "kill -9 up": self.kill_up}
        if kafka:
            faults |= {"add a worker": self.add_worker, "remove a worker": self.remove_worker, "replay": self.replay}
        if can_fill:
            faults["disk full"] = self.fill_disk
        return faults

    def kill(self, name):
        victim = self._child(name)
        if self.chance.random() < 0.7:  # in the middle of a batch
            self.sender.in_flight.wait(1)
            time.sleep(self.chance.uniform(0, 0.03))
        with suppress(psutil.NoSuchProcess):
            victim.kill()

    def store_away(self):
        self._child("store")
        with _frozen(psutil.Process(self.up.popen.pid)):  # or it would start another
            self.kill("store")
            time.sleep(self.outage)

    def store_frozen(self):
        with _frozen(self._child("store")):
            time.sleep(self.outage)

    def kill_up(self):
        children = self.up.processes()
        self.up.popen.kill()
        self.up.popen.wait()
        eventually(lambda: not any(map(is_alive, children)))
        self.up.start()

    def add_worker(self):
        environment = {**self.up.environment, "TURNPRINT_KAFKA": self.up.running.kafka}
        with open(self.up.home.parent / "workers.output", "a") as output:
            self.workers.append(Process(Child("worker", turnprint_command("worker"), environment), output).start())

    def remove_worker(self):
        if not self.workers:
            self.add_worker()
            time.sleep(4)
        self.chance.choice([Process.stop, Process.kill])(self.workers.pop(0))

    def replay(self):
        """Deletes the workers' offsets, which Kafka allows only while their group is empty."""
        from turnprint_infra.topics import admin_client
        from turnprint_processors.runners.worker import GROUP

        admin = admin_client(TopicSettings(kafka=self.up.running.kafka), 60)
        worker = self._child("worker")
        with _frozen(psutil.Process(self.up.popen.pid)):
            while self.workers:
                self.workers.pop().stop()
            with suppress(psutil.NoSuchProcess):
                worker.terminate()
            eventually(lambda: not is_alive(worker) and _delete_group(admin, GROUP), 120)
        admin.close()

    def fill_disk(self):
        ballast = self.up.home.parent / "ballast"
        full_since = None
        with open(ballast, "wb", buffering=0) as file:
            while not full_since or time.monotonic() < full_since + self.outage:  # takes what merges set free, too
                try:
                    file.write(bytes(2**20))
                except OSError:
                    full_since = full_since or time.monotonic()
                    time.sleep(0.05)
        ballast.unlink()

    def _child(self, name):
        return eventually(lambda: self.up.child(name), 120, f"no {name} is running")


def _delete_group(admin, group):
    from kafka.errors import KafkaError

    with suppress(KafkaError):
        admin.delete_groups([group])
        return group not in [found["group_id"] for found in admin.list_groups()]
    return False


def disturbed(load, wanted, home, *, seed, kafka, guard, outage, can_fill=False, patience=120, say=print):
    """Returns how often each fault struck, and how the store differs from `wanted` in the end."""
    chance = random.Random(seed)
    options = [*(["--kafka=local"] if kafka else []), *([] if guard else ["--no-guard"])]
    struck = Counter()
    with Up(home, *options) as up:
        sender = Sender(load.batches, up)
        sender.allowed = 0
        faults = Faults(up, sender, chance, outage)
        kinds = faults.available(guard, can_fill)
        sender.start()
        try:
            for name, point, end in _plan(kinds, load, chance, outage if kafka else SECONDS_PER_FAULT):
                eventually(lambda: _at_work(up), patience, lambda: f"no recovery\n{up.output}")
                sender.allowed = end
                eventually(lambda point=point: sender.sent >= point, patience, lambda: f"no recovery\n{up.output}")
                say(f"batch {sender.sent} of {len(load.batches)}: {name}")
                kinds[name]()
                struck[name] += 1
            eventually(lambda: not sender.is_alive(), patience + load.seconds, lambda: up.output)
            deadline = time.monotonic() + patience
            while (found := contents(up)) != wanted and time.monotonic() < deadline:
                time.sleep(2)
            if kafka and found == wanted:  # a replay that is still under way must change nothing either
                eventually(lambda: _caught_up(up), patience)
                found = contents(up)
        finally:
            sender.given_up = True
            for worker in faults.workers:
                worker.kill()
    return struck, differences(found, wanted)


def _plan(kinds, load, chance, outage_seconds):
    """Each kind once, and kills for the rest of the time. Each has a stretch of the load, and strikes early in it."""
    seconds = {name: outage_seconds if name in OUTAGES else SECONDS_PER_FAULT for name in kinds}
    kills = [name for name in kinds if name.startswith("kill -9 the")]
    spare = max(0, int(load.seconds - sum(seconds.values())) // SECONDS_PER_FAULT)
    names = [*kinds, *chance.choices(kills, k=spare)]
    chance.shuffle(names)
    elapsed = list(itertools.accumulate(seconds[name] for name in names))
    ends = [round(len(load.batches) * moment / elapsed[-1]) for moment in elapsed]
    for name, (start, end) in zip(names, itertools.pairwise([0, *ends]), strict=True):
        yield name, start + chance.randint(1, max(1, min(10, (end - start) // 2))), end


def _at_work(up):
    """A fault that strikes a process which is still starting proves little."""
    worker = f"http://127.0.0.1:{read_identity(TopicSettings(home=str(up.home))).ports['worker']}"
    return all(answers(f"{url}/health") for url in [up.running.collector_url, *[worker] * bool(up.running.kafka)])


def _caught_up(up):
    from kafka import KafkaConsumer, TopicPartition
    from turnprint_infra.topics import TOPICS
    from turnprint_processors.runners.worker import GROUP

    consumer = KafkaConsumer(bootstrap_servers=up.running.kafka, group_id=GROUP, enable_auto_commit=False)
    try:
        places = [TopicPartition(topic, n) for topic in TOPICS for n in consumer.partitions_for_topic(topic)]
        return all((consumer.committed(place) or 0) == end for place, end in consumer.end_offsets(places).items())
    finally:
        consumer.close()


@contextmanager
def small_volume(folder, megabytes=400):
    """Mounts a tmpfs on the folder, and gives whether that was allowed."""
    folder.mkdir(parents=True, exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    mounted = os.geteuid() == 0 and subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def _frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()
