"""CPU time to judge one call, early and late in a long conversation and in a task with many conversations."""

import json
import time
from collections.abc import Callable, Iterator
from statistics import median

from turnprint.calls import CallEncoder, Exchange
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_processors.history.judge import TaskJudge
from turnprint_schemas.events import Call, Message

Turns = list[dict[str, str]]
Calls = Iterator[tuple[Turns, dict[str, str]]]


def turn(role: str, conversation: int, step: int) -> dict[str, str]:
    return {"role": role, "content": f"What the {role} says at step {step} of conversation {conversation}."}


def conversations(count: int, steps: int, window: int | None = None) -> Calls:
    """They take turns, and all open with the same question."""
    histories: list[Turns] = [[turn("user", 0, 0)] for _ in range(count)]
    for step in range(steps):
        for number, history in enumerate(histories):
            reply = turn("assistant", number, step)
            yield history[-window:] if window else history, reply
            history += reply, turn("user", number, step + 1)


def microseconds(calls: Calls) -> list[float]:
    encoder, judge = CallEncoder(Privacy(Masker())), TaskJudge("task")
    times = []
    for number, (turns, reply) in enumerate(calls):
        request, response = {"model": "gpt-4.1", "messages": turns}, {"choices": [{"message": reply}]}
        bodies = {"request": json.dumps(request).encode(), "response": json.dumps(response).encode()}
        exchange = Exchange(id=str(number), task_id="task", time=float(number), **bodies)
        events = [event for event in encoder.events(encoder.digest(exchange)) if isinstance(event, Call | Message)]
        start = time.thread_time()
        judge.add(events)
        times.append((time.thread_time() - start) * 1e6)
    return times


TASKS: dict[str, tuple[Callable[[], Calls], slice]] = {
    "One conversation of 2,000 calls": (lambda: conversations(1, 2000), slice(50, 150)),
    "The same through a window of 41 messages": (lambda: conversations(1, 2000, window=41), slice(50, 150)),
    "1,000 conversations of 10 calls": (lambda: conversations(1000, 10), slice(1050, 1150)),
    "10 conversations of 10 calls": (lambda: conversations(10, 10), slice(10, 50)),
}

if __name__ == "__main__":
    print("| Task | Early call, µs | Last 50 calls, µs | Ratio |\n|---|---|---|---|")
    for name, (calls, early) in TASKS.items():
        times = microseconds(calls())
        first, last = median(times[early]), median(times[-50:])
        print(f"| {name} | {first:.0f} | {last:.0f} | {last / first:.1f} |")
