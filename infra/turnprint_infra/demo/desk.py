"""The pipeline: research, draft, review and publish, as threads with a queue before each."""

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Queue

import openai

import turnprint
from turnprint_infra.demo import agents, publisher
from turnprint_infra.demo.orders import Order, order

# A rush gives the detectors their baselines within a minute. Afterwards orders trickle in.
RUSH_ORDERS, RUSH_PAUSE, CALM_PAUSE = 300, 0.2, 2.0
MAX_ROUNDS = 3


@dataclass
class Job:
    order: Order
    writer: agents.Writer
    notes: str = ""
    brief: str = ""
    verdict: str = ""
    round: int = 0


class Desk:
    def __init__(self, client: openai.OpenAI) -> None:
        self._client = client
        self._publisher = publisher.Publisher()
        self._finished = threading.Semaphore(0)
        self._queues: dict[str, Queue[Job]] = {}
        self._staff("research", self._research, workers=3)
        self._staff("draft", self._draft, workers=2)
        self._staff("review", self._review, workers=2)
        self._staff("publish", self._publish, workers=1)

    def take_orders(self, count: int | None, prefix: str) -> None:
        """Returns when that many are finished."""
        for number in itertools.islice(itertools.count(), count):
            self._queues["research"].put(Job(order(number, prefix), agents.Writer(self._client)))
            time.sleep(RUSH_PAUSE if number < RUSH_ORDERS else CALM_PAUSE)
        for _ in range(count or 0):
            self._finished.acquire()

    def _staff(self, name: str, step: Callable[[Job], str | None], workers: int) -> None:
        """A step returns the name of the job's next one, if it has one."""
        inbox = self._queues[name] = Queue(maxsize=200)

        def work() -> None:
            while job := inbox.get():
                following = None
                with suppress(openai.APIError), turnprint.task(job.order.task_id, goal=job.order.request):
                    following = step(job)
                if following:
                    self._queues[following].put(job)
                else:
                    self._finished.release()

        for _ in range(workers):
            threading.Thread(target=work, name=name, daemon=True).start()

    def _research(self, job: Job) -> str:
        with turnprint.stage("research", queue=self._queues["research"], timeout=3) as stage:
            job.notes = agents.research(self._client, job.order)
            stage.artifact(job.notes)
            stage.checkpoint(f"notes/{job.order.task_id}")
        return "draft"

    def _draft(self, job: Job) -> str:
        job.round += 1
        with turnprint.stage("draft", queue=self._queues["draft"], attempt=job.round) as stage:
            job.brief = job.writer.revise(job.verdict) if job.verdict else job.writer.draft(job.order, job.notes)
            stage.artifact(job.brief)
        return "review"

    def _review(self, job: Job) -> str | None:
        with turnprint.stage("review", queue=self._queues["review"], attempt=job.round, max_rounds=MAX_ROUNDS) as stage:
            job.verdict = agents.review(self._client, job.order, job.brief)
            approved = job.verdict.startswith("APPROVED")
            stage.validated(approved, "" if approved else job.verdict)
        if approved:
            return "publish"
        # The bug: the round is compared before it is counted, so there is one too many.
        return "draft" if job.round <= MAX_ROUNDS and "recommends nothing" not in job.verdict else None

    def _publish(self, job: Job) -> None:
        with turnprint.stage("publish", queue=self._queues["publish"]) as stage:
            page = self._publisher.lay_out(job.order, job.brief)
            stage.artifact(page)
        publisher.send(job.order, page)
        publisher.bill(job.order)
