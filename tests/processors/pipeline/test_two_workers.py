"""Two Faust workers on a real broker, one of which is replaced halfway, against `turnprint check`."""

import json
import os
import subprocess

import msgspec
from msgspec.structs import replace

from support.pipelines import FAULTS, Shape, Simulation
from support.processes import Process, eventually
from turnprint_infra.child import Child, turnprint_command

FIELDS = ("task_id", "kind", "severity", "summary")


def write(path, runs):
    path.write_bytes(msgspec.json.Encoder().encode_lines(runs))
    return str(path)


def test_the_workers_find_what_check_finds(kafka, store_url, client, tmp_path):
    runs = [
        replace(run, pipeline=fault, task_id=f"{fault}/{run.task_id}")
        for fault in FAULTS
        for run in Simulation(Shape(tasks=400), fault).runs
    ]
    environment = {"TURNPRINT_KAFKA": kafka, "TURNPRINT_CLICKHOUSE": store_url, "TURNPRINT_KAFKA_PARTITIONS": "4"}

    def turnprint(*arguments):
        done = subprocess.run(turnprint_command(*arguments), env=os.environ | environment, capture_output=True)
        assert done.returncode == (arguments[0] == "check"), done.stderr
        return done.stdout

    def stored():
        return sorted(client.query(f"SELECT {', '.join(FIELDS)} FROM incidents").result_rows)

    worker = Child("worker", turnprint_command("worker"), environment)
    with Process(worker) as first, Process(worker):
        lines = turnprint("check", "--json", write(tmp_path / "all.jsonl", runs)).splitlines()
        wanted = sorted(tuple(json.loads(line)[field] for field in FIELDS) for line in lines)
        assert {kind for _, kind, _, _ in wanted} == {*FAULTS.values(), "queue_growth"}

        turnprint("import", write(tmp_path / "some.jsonl", runs[::3]))  # the rest will be late
        eventually(lambda: client.command("SELECT uniq(worker) FROM consumer_lag") == 2, 120)
        first.stop()
        first.start()
        turnprint("import", str(tmp_path / "all.jsonl"))
        eventually(lambda: stored() == wanted, 120, lambda: set(stored()) ^ set(wanted))
