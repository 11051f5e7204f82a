"""A simulated pipeline of queues and workers, in many healthy shapes, with a fault planted on request."""

import heapq
import itertools
import math
import random
from collections import deque
from dataclasses import dataclass

from turnprint_schemas.stage_events import Stage

EPOCH = 1_800_000_000.0
DAY = 86_400


@dataclass(frozen=True)
class Shape:
    tasks: int = 900
    stages: int = 4
    workers: int = 3
    gap: float = 10.0  # mean seconds between tasks
    load: float = 0.55  # the busiest stage's
    spread: float = 0.4  # of the logarithms of latencies and sizes
    rhythm: float = 0.0  # how far arrivals swing over a day; latencies and sizes swing half as far
    burst: int = 0  # tasks that arrive at once, every 300
    second_peak: float = 0.0  # the share of artifacts that are 25 times as large
    follows_input: bool = False
    fan_out: int = 1  # the most parallel runs of the second stage
    skew: float = 0.0  # each worker has a host, whose clock is off by up to this
    again: float = 0.1  # the chance that a review sends the task back
    rejected: float = 0.02
    approver: bool = False  # the last stage but one waits for a person
    queues: bool = True  # whether their lengths are reported


SHAPES = {
    "plain": Shape(),
    "daily rhythm": Shape(tasks=2400, gap=150, rhythm=0.6),
    "two-peaked sizes": Shape(second_peak=0.3),
    "low volume": Shape(tasks=400, gap=3600, workers=1, load=0.1),
    "replicas": Shape(tasks=1500, workers=24, gap=0.5, load=0.7),
    "fan-out": Shape(fan_out=6, workers=8),
    "clock skew": Shape(skew=30, workers=4),
    "near capacity": Shape(tasks=1500, load=0.88),
    "large bursts": Shape(tasks=1500, burst=60),
    "long tails": Shape(spread=0.9),
    "sizes follow input": Shape(follows_input=True),
    "strict review": Shape(again=0.4, rejected=0.2),
    "human approver": Shape(approver=True),
    "no queue lengths": Shape(queues=False),
}

# What each fault must raise.
FAULTS = {
    "overload": "bottleneck",
    "slow resource": "bottleneck",
    "slower": "latency_drift",
    "collapse": "artifact_size",
    "explosion": "artifact_size",
    "creep": "artifact_drift",
    "rejects": "validator_rejects",
    "loop": "livelock",
    "repeated effect": "duplicate_effect",
    "swapped parts": "out_of_order",
    "hang": "stalled",
}


class Simulation:
    """`runs` are in the order in which they really ended. The fault is in the stage `culprit`, from `onset` on."""

    def __init__(self, shape=SHAPES["plain"], fault=None, seed=0, until=math.inf):
        self.shape, self.fault, self.random = shape, fault, random.Random(f"{shape}{fault}{seed}")
        self.names = [f"stage-{number}" for number in range(shape.stages)]
        self.last = shape.stages - 1
        self.target = self.last if fault in ("repeated effect", "swapped parts") else 1
        self.culprit, self.onset, self.until = self.names[self.target], shape.tasks // 2, until
        self.runs, self._pending, self._order = [], [], itertools.count()
        self._queues = [deque() for _ in self.names]
        self._free = [list(range(shape.workers)) for _ in self.names]
        self._clocks = [self.random.uniform(-shape.skew, shape.skew) for _ in range(shape.workers)]
        self._sizes = [self.random.choice([500, 3_000, 20_000]) for _ in self.names]
        self._loads = [shape.load * self.random.uniform(0.6, 1) for _ in self.names]
        self._loads[1], self._resource_free = shape.load, 0.0
        now = 0.0
        for number in range(shape.tasks):
            if number % 300 < 300 - shape.burst:
                now += self.random.expovariate((1 + shape.rhythm * self._day(now)) / shape.gap)
            scale = self.random.lognormvariate(0, 1.2) if shape.follows_input else 1.0
            self._at(now, self._arrive, {"number": number, "rounds": 0, "scale": scale}, 0)
        while self._pending:
            now, _, action, arguments = heapq.heappop(self._pending)
            action(now, *arguments)

    def _at(self, time, action, *arguments):
        heapq.heappush(self._pending, (time, next(self._order), action, arguments))

    def _day(self, now):
        return math.sin(2 * math.pi * now / DAY)

    def _fault(self, task, index):
        lasting = self.fault in ("overload", "slow resource", "slower", "creep", "rejects")
        planted = self.onset <= task["number"] < self.until if lasting else task["number"] == self.onset
        return self.fault if planted and index == self.target else None

    def _arrive(self, now, task, index):
        task["left"] = self.random.randint(1, self.shape.fan_out) if index == 1 else 1
        self._queues[index] += [task] * task["left"]
        self._serve(now, index)

    def _serve(self, now, index):
        while self._queues[index] and self._free[index]:
            self._work(now, self._queues[index].popleft(), index, self._free[index].pop(0), 0)

    def _work(self, now, task, index, worker, part):
        shape, fault, rng = self.shape, self._fault(task, index), self.random
        visits = (1 + shape.fan_out) / 2 if index == 1 else 1
        visits /= 1 - shape.again if index in (1, 2) else 1
        between = shape.gap / visits
        swing = 1 + shape.rhythm / 2 * self._day(now)
        load = {"overload": 1.4, "slower": 2.5 * self._loads[index]}.get(fault, self._loads[index])
        load /= 1 if fault == "overload" else (1 + shape.rhythm) * (1 + shape.rhythm / 2)
        seconds = load * shape.workers * between * swing * rng.lognormvariate(-(shape.spread**2) / 2, shape.spread)
        run = Stage(id=f"run-{next(self._order)}", task_id=f"task-{task['number']}", stage=self.names[index], time=0)
        run.pipeline, run.host = "simulated", f"host-{worker}" if shape.skew else ""
        run.time, run.queue_length = (
            EPOCH + now + self._clocks[worker],
            len(self._queues[index]) if shape.queues else None,
        )
        if index == 1:
            held = between * (1.4 if fault == "slow resource" else 0.02)
            run.resource, run.resource_wait = "api", max(0.0, self._resource_free - now)
            self._resource_free = now + run.resource_wait + held
            seconds += run.resource_wait + held
        elif index == self.last - 1 and shape.approver:
            run.resource, run.resource_wait = "approver", 0.9 * seconds
        elif index == self.last:
            order = {"swapped parts": [0, 2, 1], "repeated effect": [0, 1, 1]}.get(fault, [0, 1, 2])
            run.seq, run.effect_key, seconds = order[part], f"{run.task_id}/{order[part]}", seconds / 3
        size = self._sizes[index] * task["scale"] * swing * rng.lognormvariate(0, min(shape.spread, 0.6))
        size *= 25 if rng.random() < shape.second_peak else 1
        creep = 1 + 3 * (task["number"] - self.onset) / (shape.tasks - self.onset)
        run.artifact_bytes = round(size * {"collapse": 1 / 30, "explosion": 30, "creep": creep}.get(fault, 1))
        run.valid = rng.random() > shape.rejected + (0.25 if fault == "rejects" else 0)
        if fault == "hang" and task.setdefault("hung", run) is run:
            run.finished, run.artifact_bytes, run.valid = False, None, None
            self.runs.append(run)
            self._free[index].append(worker)
        else:
            run.latency = seconds
            self._at(now + seconds, self._end, run, task, index, worker, part)

    def _end(self, now, run, task, index, worker, part):
        self.runs.append(run)
        self._free[index].append(worker)
        if index == self.last and part < 2:  # on whichever worker has been idle longest
            self._work(now, task, index, self._free[index].pop(0), part + 1)
            return
        self._serve(now, index)
        task["left"] -= 1
        if task["left"] or index == self.last:
            return
        looping = self._fault(task, 1) == "loop" and task["rounds"] < 20
        again = index == 2 and (looping or self.random.random() < self.shape.again)
        task["rounds"] += again
        self._arrive(now, task, 1 if again else index + 1)

    def runs_until(self, incident):
        """How many runs of the guilty stage passed from the fault's first showing to the incident."""
        own = [run for run in self.runs if run.stage == self.culprit]
        onset = next(n for n, run in enumerate(own) if int(run.task_id[5:]) >= self.onset)
        if self.fault in ("collapse", "explosion", "loop", "repeated effect", "swapped parts", "hang"):
            own, onset = [run for run in own if run.task_id == f"task-{self.onset}"], 0
        return sum(run.end <= incident.time for run in own[onset:]) or 1

    def is_found_in(self, incident):
        if incident.kind != FAULTS[self.fault]:
            return False
        if self.fault == "loop":
            return incident.task_id == f"task-{self.onset}"
        where = (incident.stage, incident.resource)
        planted = ("", "api") if self.fault == "slow resource" else (self.culprit, "")
        return where == planted and int(incident.task_id[5:]) >= self.onset


def delivered(runs, seed, lateness, twice=0.1):
    """In batches, as they might arrive: out of order by up to `lateness` places, and some of them twice."""
    rng = random.Random(seed)
    places = [
        (n + rng.uniform(0, lateness), run) for n, run in enumerate(runs) for _ in range(1 + (rng.random() < twice))
    ]
    arrivals = deque(run for _, run in sorted(places, key=lambda pair: pair[0]))
    while arrivals:
        yield [arrivals.popleft() for _ in range(min(len(arrivals), rng.randint(1, 300)))]
