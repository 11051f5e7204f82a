"""A short seeded round of the fault suite. benchmarks/faults.py runs it for longer, and with the guard throughout."""

import pytest

from support.fault_load import Load
from support.faults import disturbed, small_volume, undisturbed
from support.kafka import need_kafka

SEED = 1


@pytest.fixture(scope="module")
def load():
    return Load(SEED, seconds=10, calls_per_second=240)


@pytest.fixture(scope="module")
def wanted(load, tmp_path_factory):
    rows = undisturbed(load, tmp_path_factory.mktemp("undisturbed") / "home", guard=False)
    for kind in ("dropped", "cross_task_leak", "duplicate_effect", "validator_rejects"):
        assert any(f"\t{kind}\t".encode() in row for row in rows["incidents"]), kind
    return rows


@pytest.mark.parametrize("kafka", [False, True], ids=["embedded", "kafka"])
def test_after_faults_the_store_equals_an_undisturbed_one(load, wanted, kafka, tmp_path):
    if kafka:
        need_kafka()
    with small_volume(tmp_path / "volume") as mounted:
        home = tmp_path / "volume" / "home"
        _, difference = disturbed(load, wanted, home, seed=SEED, kafka=kafka, guard=False, outage=2, can_fill=mounted)
    assert not difference
