"""What the server side costs: `turnprint up --no-guard`, embedded or through Kafka, beside Phoenix.

python benchmarks/throughput.py                      # embedded
python benchmarks/throughput.py --modes embedded kafka --phoenix /tmp/phoenix/bin/python
python benchmarks/throughput.py --only cpu --scale 10
python benchmarks/throughput.py --only memory        # a million tasks

For Phoenix: python -m venv /tmp/phoenix && /tmp/phoenix/bin/pip install -r benchmarks/requirements-phoenix.txt
CPU is that of every process under `up`, until the store has finished merging. Kafka's broker is counted apart.
"""

import argparse
import itertools
import math
import os
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import psutil

import throughput_loads as loads
import throughput_phoenix
from support.processes import eventually
from support.up import Up
from turnprint.delivery.outbox import LINGER
from turnprint.senders.http import HttpSender
from turnprint.senders.kafka import KafkaSender
from turnprint_schemas.settings.kafka import KafkaSettings

SENDERS = 16
STEPS_PER_SEND = 800  # which a sender cuts into batches of under a megabyte, as the SDK does
RATE = 500  # calls a second, for the latency
SEND_SECONDS = LINGER  # as the SDK sends
Figures = dict[str, float]

ROWS = {
    "long": ("Calls per CPU-second: conversations of 100 calls", "{:,.0f}", 1),
    "long with broker": ("the same, counting Kafka's broker", "{:,.0f}", 1),
    "short": ("Calls per CPU-second: tasks of 3 calls", "{:,.0f}", 1),
    "stages": ("Stage runs (a start and an end) per CPU-second", "{:,.0f}", 1),
    "paced": (f"Calls per CPU-second at a steady {RATE} a second, with 10 queries a second", "{:,.0f}", 1),
    "disk": ("MB of disk per conversation", "{:.2f}", 1e-6),
    "latency p50": (f"Seconds from a call to its incident, at {RATE} a second: median", "{:.2f}", 1),
    "latency p95": ("the same, 95th percentile", "{:.2f}", 1),
    "ready": ("Seconds until ready", "{:.1f}", 1),
    "idle": ("Percent of a core when idle", "{:.1f}", 100),
    "idle with broker": ("the same, counting Kafka's broker", "{:.1f}", 100),
}


def sender(up: Up) -> closing:
    running = up.running
    if running.kafka:
        return closing(KafkaSender(KafkaSettings(kafka=running.kafka)))
    return closing(HttpSender(running.collector_url, running.token))


def by_role(up: Up, measure: Callable[[psutil.Process], float]) -> Counter:
    found = Counter(up=measure(psutil.Process(up.popen.pid)))
    for name in ("collector", "worker", "store", "dashboard", "broker"):
        if process := up.child(name):
            found[name] = measure(process)
    return found


def cpu(up: Up) -> Counter:
    return by_role(up, lambda process: sum(process.cpu_times()[:2]))


def ours(figures: Counter) -> float:
    return figures.total() - figures["broker"]


def send(up: Up, steps: Callable[[int], Iterator[loads.Step]]) -> int:
    """From several senders, each as fast as it is answered. Returns the number of steps."""

    def one(prepared: list[loads.Step]) -> int:
        source, sent = iter(prepared), 0
        with sender(up) as link:
            while some := list(itertools.islice(source, STEPS_PER_SEND)):
                link.send([event for step in some for event in step])
                sent += len(some)
        return sent

    with ThreadPoolExecutor(SENDERS) as pool:
        return sum(pool.map(one, [list(steps(number)) for number in range(SENDERS)]))


def count(up: Up) -> int:
    return up.rows("SELECT (SELECT count() FROM call_log) + (SELECT count() FROM stage_log WHERE finished)")[0][0]


def wait_until_stored(up: Up, total: int) -> None:
    while count(up) < total:
        time.sleep(1)
    eventually(lambda: time.sleep(0.5) or up.rows("SELECT count() FROM system.merges") == [(0,)], 600)


def disk(up: Up) -> int:
    size = 0
    for folder, folders, files in os.walk(up.home / "store"):  # merges remove parts meanwhile
        for name in folders + files:
            with suppress(FileNotFoundError):
                size += Path(folder, name).stat().st_blocks * 512
    return size


def measure_cpu(up: Up, scale: float) -> Figures:
    send(up, lambda number: loads.long_conversations(f"warm-up {number}", 100))
    wait_until_stored(up, 100 * SENDERS)
    figures = {}
    kinds = {"long": loads.long_conversations, "short": loads.short_tasks, "stages": loads.stage_runs}
    for name, load in kinds.items():
        before, stored = cpu(up), count(up)
        sent = send(up, lambda number, name=name, load=load: load(f"{name} {number}", int(1600 * scale)))
        wait_until_stored(up, stored + sent)
        spent = cpu(up) - before
        shares = ", ".join(f"{role} {seconds / sent * 1e6:.0f}" for role, seconds in spent.most_common(3))
        print(f"{name}: {sent:,} sent; microseconds of CPU for each: {shares}", file=sys.stderr)
        figures[name] = sent / ours(spent)
        if name == "long":
            figures |= {"long with broker": sent / spent.total()} if up.running.kafka else {}
            outdated = "SELECT count() FROM system.parts WHERE NOT active"
            eventually(lambda outdated=outdated: time.sleep(1) or up.rows(outdated) == [(0,)], 120)
            figures["disk"] = disk(up) / (SENDERS + sent / 100)
    return figures


def measure_latency(up: Up, seconds: float = 10) -> Figures:
    """Every send ends a task with a rewrite. The call is dated to the start of the time that its batch waited."""
    made: dict[str, float] = {}
    delays: dict[str, float] = {}
    background = loads.long_conversations("paced", 10**9)
    rounds = int(seconds / SEND_SECONDS)

    def pace() -> None:
        start, events = time.monotonic(), []
        with sender(up) as link:
            for number in range(rounds):
                made[f"bug-{number}"] = began = start + number * SEND_SECONDS
                others = itertools.islice(background, int(RATE * SEND_SECONDS) - 2)
                events += itertools.chain(*loads.task(f"bug-{number}", 2, rewritten=True), *others)
                time.sleep(max(0, began + SEND_SECONDS - time.monotonic()))
                # Like the SDK, it sends all that is due at once when it has fallen behind.
                if time.monotonic() < began + 2 * SEND_SECONDS or number == rounds - 1:
                    link.send(events)
                    events = []

    before = cpu(up)
    (pacer := threading.Thread(target=pace)).start()
    while len(delays) < rounds:
        for (task_id,) in up.rows("SELECT task_id FROM incident_rows WHERE task_id LIKE 'bug-%'"):
            delays.setdefault(task_id, time.monotonic() - made[task_id])
        time.sleep(0.1)
    pacer.join()
    ordered = sorted(delays.values())
    return {
        "paced": RATE * seconds / ours(cpu(up) - before),
        "latency p50": statistics.median(ordered),
        "latency p95": ordered[math.ceil(0.95 * rounds) - 1],
    }


def measure_idle(up: Up, seconds: float = 10) -> Figures:
    time.sleep(3)
    before = cpu(up)
    time.sleep(seconds)
    spent = cpu(up) - before
    print("idle:", ", ".join(f"{role} {used / seconds:.1%}" for role, used in spent.most_common()), file=sys.stderr)
    return {"idle": ours(spent) / seconds} | ({"idle with broker": spent.total() / seconds} if up.running.kafka else {})


def report_memory(up: Up, tasks: int) -> None:
    print("| Tasks of one call | Processor, MB | Store, MB | Tasks per CPU-second |\n|--:|--:|--:|--:|")
    sent = count(up)
    for tenth in range(10):
        before = cpu(up)
        more = send(up, lambda number, tenth=tenth: loads.short_tasks(f"{tenth} {number}", tasks // 10 // SENDERS, 1))
        wait_until_stored(up, sent := sent + more)
        rss = by_role(up, lambda process: process.memory_info().rss / 1e6)
        speed = more / ours(cpu(up) - before)
        print(f"| {sent:,} | {rss['worker'] or rss['collector']:.0f} | {rss['store']:.0f} | {speed:,.0f} |", flush=True)


def measure(mode: str, folder: Path, only: list[str], scale: float) -> Figures:
    options = ["--no-guard", *(["--kafka=local"] if mode == "kafka" else [])]
    started = time.monotonic()
    with Up(folder / mode, *options) as up:
        figures = {"ready": time.monotonic() - started}
        figures |= measure_cpu(up, scale) if "cpu" in only else {}
        figures |= measure_latency(up) if "latency" in only else {}
        figures |= measure_idle(up) if "idle" in only else {}
        if "memory" in only:
            report_memory(up, int(1_000_000 * scale))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--modes", nargs="*", choices=["embedded", "kafka"], default=["embedded"])
    parts = ["cpu", "latency", "idle", "memory"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts[:3])
    parser.add_argument("--scale", type=float, default=1, help="times the usual 25,600 calls, or the million tasks")
    parser.add_argument("--phoenix", metavar="PYTHON", help="the interpreter of an environment that has Phoenix")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        columns = {f"Turnprint, {mode}": measure(mode, Path(folder), args.only, args.scale) for mode in args.modes}
        if args.phoenix:
            columns["Phoenix"] = throughput_phoenix.measure(args.phoenix, Path(folder, "phoenix"), conversations=5)
    print(f"\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, (title, style, unit) in ROWS.items():
        cells = [style.format(figures[name] * unit) if name in figures else "" for figures in columns.values()]
        if any(cells):
            print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
