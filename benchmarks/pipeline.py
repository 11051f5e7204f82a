"""The pipeline detectors: false alarms, delay until detection, speed and, given recordings, goal_drift.

python benchmarks/pipeline.py [--seeds N] [--recordings FOLDER]
"""

import argparse
import functools
import random
import sys
import time
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from turnprint.readers import read_file
from turnprint_processors.pipeline.goal_drift import MIN_CHARACTERS, goal_drift
from turnprint_processors.pipeline.judge import PipelineJudge
from turnprint_processors.pipeline.recording import judge_recording

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.pipelines import FAULTS, SHAPES, Shape, Simulation, delivered

FIRST_SEED = 100  # the detectors were tuned on lower ones
SWAPS_PER_TASK = 40


def table(header, rows):
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def false_alarms(seeds):
    all_runs = all_alarms = 0
    for name, shape in SHAPES.items():
        runs, alarms = 0, Counter()
        for seed in seeds:
            simulation = Simulation(shape, None, seed)
            runs += len(simulation.runs)
            alarms.update(incident.kind for incident in judge_recording(simulation.runs))
        all_runs, all_alarms = all_runs + runs, all_alarms + alarms.total()
        yield name, f"{runs:,}", ", ".join(f"{count} {kind}" for kind, count in alarms.items()) or 0
    yield "all", f"{all_runs:,}", f"{all_alarms}, or {all_alarms / all_runs * 10_000:.2f} in 10,000"


def delays(seeds):
    for fault, kind in FAULTS.items():
        found, missed = [], Counter()
        for name, shape in SHAPES.items():
            for seed in seeds:
                simulation = Simulation(shape, fault, seed)
                if first := next(filter(simulation.is_found_in, judge_recording(simulation.runs)), None):
                    found.append(simulation.runs_until(first))
                else:
                    missed[name] += 1
        where = ", ".join(f"{name} ({count})" for name, count in missed.items())
        yield fault, f"`{kind}`", f"{len(found)}/{len(found) + missed.total()}", f"{median(found):.0f}", where


def speed():
    runs = Simulation(Shape(tasks=12_000)).runs
    for name, lateness in [("in order", 0), ("up to 200 places late", 200), ("up to 10,000 places late", 10_000)]:
        batches, judge = list(delivered(runs, 0, lateness, twice=0)), PipelineJudge("simulated")
        start = time.process_time()
        for batch in batches:
            judge.add(batch)
            judge.take_checkpoint()
        judge.settle()
        yield name, f"{len(runs) / (time.process_time() - start):,.0f}", f"{judge.size / 1e6:.0f}"


def swapped_artifacts(folder):
    from turnprint_processors.guard.embedder import embed

    vector = functools.cache(lambda text: embed([text])[0].tolist())
    for path in sorted(folder.glob("*.stages.jsonl*")):
        by_task = defaultdict(list)
        for _, events in read_file(path):
            by_task[events[0].task_id] += events
        for half, name in enumerate(["tuning", "other"]):
            tasks = [runs for runs in by_task.values() if zlib.crc32(runs[0].goal.encode()) % 2 == half]
            yield (
                path.name.split(".")[0],
                name,
                *_swaps(tasks, lambda texts: [*map(vector, texts)]),
                _swaps(tasks, None)[0],
            )


def _swaps(tasks, embed):
    """Another task's artifact replaces one; tasks with the same goal do not count as others."""
    choose, named = random.Random(0).choice, []
    long = [run for runs in tasks for run in runs if len(run.artifact) >= MIN_CHARACTERS]
    for runs in tasks:
        for _ in range(SWAPS_PER_TASK):
            target = choose([run for run in runs if len(run.artifact) >= MIN_CHARACTERS])
            artifact = choose([run for run in long if run.goal != target.goal]).artifact
            swapped = [replace(run, artifact=artifact) if run is target else run for run in runs]
            named.append(any(incident.event_id == target.id for incident in goal_drift(swapped, embed)))
    flagged = sum(len(goal_drift(runs, embed)) for runs in tasks)
    return f"{sum(named) / len(named):.0%} of {len(named)}", f"{flagged} of {sum(map(len, tasks))} ({len(long)} long)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=1, help="for each fault and shape; three times as many healthy")
    parser.add_argument("--recordings", type=Path, help="a folder with *.stages.jsonl[.gz] files that have goals")
    args = parser.parse_args()
    table(["Events arrive", "Events per CPU-second", "MB held"], speed())
    table(["Healthy pipeline", "Runs", "False alarms"], false_alarms(range(FIRST_SEED, FIRST_SEED + 3 * args.seeds)))
    header = ["Fault", "Kind", "Found", "Median delay in the stage's runs", "Missed in"]
    table(header, delays(range(FIRST_SEED, FIRST_SEED + args.seeds)))
    if args.recordings:
        header = ["Log", "Half", "Swaps named", "Untouched boundaries flagged", "Swaps named by words alone"]
        table(header, swapped_artifacts(args.recordings))


if __name__ == "__main__":
    main()
