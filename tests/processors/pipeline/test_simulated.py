"""Whole pipelines. benchmarks/pipeline.py runs every fault in every shape, on more seeds."""

import pytest

from support.pipelines import FAULTS, SHAPES, Simulation
from turnprint_processors.pipeline.recording import judge_recording


def test_healthy_pipelines_raise_under_one_alarm_in_ten_thousand_runs():
    simulations = [Simulation(shape) for shape in SHAPES.values()]
    alarms = [incident.summary for each in simulations for incident in judge_recording(each.runs)]
    assert len(alarms) < sum(len(each.runs) for each in simulations) / 10_000, alarms


@pytest.mark.parametrize(
    ("shape", "fault"),
    [
        *(("plain", fault) for fault in FAULTS),
        ("daily rhythm", "creep"),
        ("two-peaked sizes", "creep"),
        ("low volume", "overload"),
        ("replicas", "slow resource"),
        ("fan-out", "hang"),
        ("clock skew", "overload"),
        ("strict review", "loop"),
        ("no queue lengths", "overload"),
    ],
)
def test_a_fault_is_found_where_it_was_planted(shape, fault):
    simulation = Simulation(SHAPES[shape], fault)
    assert any(map(simulation.is_found_in, judge_recording(simulation.runs)))
