"""Times the commands on small and large inputs, each as a process of its own, and prints a Markdown table.

python benchmarks/commands.py [--scale N] [--no-store]
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from workload import URL, conversation, prose

TURNPRINT = [sys.executable, "-m", "turnprint_infra"]
START = 1_790_000_000


def call_rows(tasks: int, calls: int, seed: int) -> Iterator[dict]:
    """Every tenth task loses an old message from its last request."""
    for task in range(seed, seed + tasks):
        for number, (request, response) in enumerate(conversation(task, calls)):
            if task % 10 == 0 and number == calls - 1:
                request = {**request, "messages": request["messages"][:1] + request["messages"][2:]}
            row = {"task_id": f"task-{task}", "time": START + task + number, "url": URL}
            yield {**row, "request": request, "response": response}


def stage_rows(count: int) -> Iterator[dict]:
    rng = random.Random(0)
    goal = prose(rng, 100)
    for number in range(count):
        task, start = number // 5, START + 2.0 * number
        row = {"task_id": f"job-{task}", "pipeline": "reports", "stage": f"step-{number % 5}", "goal": goal}
        times = {"start": start, "end": start + rng.lognormvariate(0, 0.3), "queue_length": rng.randrange(4)}
        yield {**row, **times, "artifact_bytes": int(2000 * rng.lognormvariate(0, 0.3)), "valid": rng.random() > 0.02}


def as_lines(rows: Iterable[dict]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


def as_har(rows: Iterable[dict]) -> list[str]:
    entries = [
        {
            "request": {"url": URL, "postData": {"text": json.dumps(row["request"])}},
            "response": {"status": 200, "content": {"text": json.dumps(row["response"])}},
        }
        for row in rows
    ]
    return [json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=2)]


def as_cassette(rows: Iterable[dict]) -> list[str]:
    interactions = [
        {
            "request": {"uri": URL, "body": json.dumps(row["request"])},
            "response": {"body": {"string": json.dumps(row["response"])}},
        }
        for row in rows
    ]
    return [yaml.dump({"interactions": interactions}, Dumper=yaml.CSafeDumper)]


def write_inputs(folder: Path, scale: int) -> None:
    inputs = {
        "small.jsonl": as_lines(call_rows(1, 3, 0)),
        "long.jsonl": as_lines(call_rows(4 * scale, 100, 10)),
        "short.jsonl.gz": as_lines(call_rows(1000 * scale, 3, 10_000)),
        "stages.jsonl": as_lines(stage_rows(50_000 * scale)),
        "long.har": as_har(call_rows(1, 100, 1)),
        "long.yaml": as_cassette(call_rows(1, 100, 2)),
    }
    for name, pieces in inputs.items():
        with gzip.open(folder / name, "wt", 1) if name.endswith(".gz") else open(folder / name, "w") as file:
            file.writelines(pieces)


def measure(what: str, *arguments: object) -> None:
    began = time.perf_counter()
    process = subprocess.Popen([*TURNPRINT, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    with process.stderr:
        said = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode > (arguments[0] == "check"):
        sys.exit(f"turnprint {arguments[0]} exited with {process.returncode}: {said}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"| `{arguments[0]}` | {what} | {wall:.2f} | {cpu:.2f} | {megabytes:.0f} |", flush=True)


def measure_with_store(folder: Path, recordings: dict[str, str]) -> None:
    command = [*TURNPRINT, "up", "--no-guard", "--port=0", "--dashboard-port=0"]
    up = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        if not any(b"is ready" in line for line in up.stdout):
            sys.exit("turnprint up did not start")
        for name, what in recordings.items():
            measure(what, "import", folder / name)
        measure("the short tasks again", "import", folder / "short.jsonl.gz")
        measure("one row", "sql", "SELECT count() FROM calls")
        million = "SELECT number, toString(number), now() FROM numbers(1000000)"
        for style in "tsv", "json", "csv", "table":
            measure(f"a million rows as {style}", "sql", "--format", style, million)
        measure("all", "incidents")
        measure("50 diffs", "incidents", "--diff")
        measure("one task", "export", "task-10", "--output", folder / "one.jsonl")
        measure("everything", "export", "--output", folder / "all.jsonl")
        measure("that export", "check", "--json", folder / "all.jsonl")
        measure("everything", "backup", folder / "backup")
        measure("one task", "forget", "task-10")
        measure("", "retention")
        measure("", "doctor")
    finally:
        up.terminate()
        up.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="makes the large recordings so many times larger")
    parser.add_argument("--no-store", action="store_true", help="only the commands that need no service")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="only write the inputs")
    args = parser.parse_args()
    if args.write:
        return write_inputs(args.write, args.scale)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["TURNPRINT_HOME"] = str(folder / "home")
        for name in "URL", "KAFKA", "CLICKHOUSE", "ALERT_URLS":
            os.environ.pop(f"TURNPRINT_{name}", None)
        # In another process, because a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--write", folder, f"--scale={args.scale}"], check=True)
        rows = {
            "small.jsonl": "3 calls",
            "long.jsonl": f"{4 * args.scale} conversations of 100 calls",
            "short.jsonl.gz": f"{1000 * args.scale:,} tasks of 3 calls, gzip",
            "stages.jsonl": f"{50_000 * args.scale:,} stage runs",
        }
        captures = {"long.har": "a HAR file of 100 calls", "long.yaml": "a cassette of 100 calls"}
        print("| Command | Input | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|---|")
        for name, what in (rows | captures).items():
            measure(f"{what} ({(folder / name).stat().st_size / 1e6:.2f} MB)", "check", folder / name)
        measure("", "schema")
        measure("an empty program", "run", "--", sys.executable, "-c", "")
        if not args.no_store:
            measure_with_store(folder, rows)
    return None


if __name__ == "__main__":
    main()
