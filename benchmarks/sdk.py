"""What the SDK costs an agent, beside its peers. Prints Markdown tables.

    uv venv /tmp/peers && uv pip install -p /tmp/peers -e . -r benchmarks/requirements-sdk.txt
    .venv/bin/python benchmarks/sdk.py --python /tmp/peers/bin/python [--kafka local] [--traffic streamed non-ASCII]

Every observer runs in a process of its own, and sends to a server here that counts the bytes and drops them.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.provider import LocalServer, QuietHandler

PEERS = {
    "Langfuse": "langfuse",
    "Langfuse, gzip off": "langfuse_plain",
    "OpenLLMetry": "openllmetry",
    "OpenInference": "openinference",
    "Logfire": "logfire",
}
LENGTHS = (10, 40, 200)
TARGETS = {"thread": (4, 10, 10), "cpu": (2, 4, 6)}

START = "import time; t = time.perf_counter(); import turnprint; turnprint.init(); print(time.perf_counter() - t)"
MEMORY = """
import resource, sys, turnprint
turnprint.init(url=sys.argv[1])
for number in range(100_000):
    history = history if number % 10 else []
    history += [{"role": "user", "content": f"Question {number}. " * 40}]
    reply = {"role": "assistant", "content": f"Answer {number}. " * 40}
    with turnprint.task(number // 10) if number // 10 % 2 else turnprint.resume(None):
        turnprint.record({"model": "m", "messages": history}, {"choices": [{"message": reply}]})
    history += [reply]
    if number % 200 == 199:
        assert turnprint.flush(60)
    if number % 20_000 == 19_999:
        print(round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
"""


class Counting(QuietHandler):
    def do_POST(self) -> None:
        self.server.owner.received += len(self.body())
        self.respond(200)


def observe(python: str, observer: str, address: str, plan: list, sink: LocalServer) -> Iterator[dict]:
    """The figures of each step of the plan."""
    command = [python, Path(__file__).with_name("sdk_agent.py"), observer, address, json.dumps(plan)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as agent:
        sink.received = 0
        for line in agent.stdout:
            yield {**json.loads(line), "sent": sink.received / 1e6}
            sink.received = 0
            agent.stdin.write("\n")
    if agent.returncode:
        sys.exit(f"{observer} failed")


def print_table(traffic: str, rows: dict[str, list[dict]]) -> None:
    lengths = " / ".join(map(str, LENGTHS))
    print(f"\n| Added ms per call at {lengths} messages, {traffic} | Calling thread | Whole process | MB sent |")
    print("|---|---|---|---|")
    for name, (whole, *steps) in rows.items():
        cells = [" / ".join(f"{step[measure]:.3f}" for step in steps) for measure in TARGETS]
        sent = "" if name.endswith("Kafka") else f"{whole['sent']:.2f}"  # the broker's bytes are not counted
        print(f"| {name} | {' | '.join(cells)} | {sent} |")
    peers = [row[1:] for name, row in rows.items() if name in PEERS]
    for name in [name for name in rows if peers and name not in PEERS]:
        cells = []
        for measure, targets in TARGETS.items():
            best = [min(step[measure] for step in steps) for steps in zip(*peers, strict=True)]
            ours = [step[measure] for step in rows[name][1:]]
            shares = [f"{own / peer:.2f}" for own, peer in zip(ours, best, strict=True)]
            cells.append(f"{' / '.join(shares)} (target {' / '.join(f'{1 / each:.2f}' for each in targets)})")
        print(f"| {name}, as a share of the best peer | {' | '.join(cells)} | |")


@contextlib.contextmanager
def kafka_address(given: str, folder: Path) -> Iterator[str]:
    if given != "local":
        yield given
        return
    from support.kafka import Broker

    with Broker(folder / "kafka") as broker:
        broker.empty_topics()
        yield broker.address


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", help="that of the peers' environment; without it, Turnprint runs alone")
    parser.add_argument("--kafka", default="", help='also send to Kafka: an address, or "local"')
    parser.add_argument("--traffic", nargs="+", default=["plain"], choices=["plain", "streamed", "non-ASCII"])
    parser.add_argument("--calls", type=int, default=80, help="measured calls at each length")
    parser.add_argument("--memory", action="store_true", help="also follow memory over 100,000 calls")
    args = parser.parse_args()
    python = args.python or sys.executable
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(Counting) as sink,
        kafka_address(args.kafka, Path(folder)) as kafka,
    ):
        os.environ.update(TURNPRINT_HOME=folder, TRACELOOP_TELEMETRY="false", LOGFIRE_CREDENTIALS_DIR=folder)
        observers = {"Turnprint, HTTP": ("turnprint", sink.url)}
        observers |= {"Turnprint, Kafka": ("turnprint", kafka)} if kafka else {}
        observers |= {name: (peer, sink.url) for name, peer in PEERS.items() if args.python}
        for traffic in args.traffic:
            plan = [(traffic, 0, 100), *[(traffic, length, args.calls) for length in LENGTHS]]
            print_table(traffic, {name: list(observe(python, *each, plan, sink)) for name, each in observers.items()})
        starts = [float(subprocess.check_output([python, "-c", START])) for _ in range(9)]
        print(f"\n`import turnprint` and `init()`: {statistics.median(starts) * 1000:.0f} ms")
        if args.memory:
            peaks = subprocess.check_output([python, "-c", MEMORY, sink.url], text=True).split()
            print(f"\nPeak memory after each 20,000 of 100,000 calls: {', '.join(peaks)} MB")


if __name__ == "__main__":
    main()
