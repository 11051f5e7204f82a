"""The texts that wait in memory, and the scoring of one round of them."""

import logging
import threading
import time
from collections.abc import Iterable

import xxhash
from cachetools import LRUCache

from turnprint_processors.guard.engine import Engine, EngineError, Score, Text, keep_highest
from turnprint_processors.guard.worker.jobs import Job, Key

log = logging.getLogger(__name__)

MAX_JOBS = 5_000
MAX_CHARACTERS = 16_000_000
ROUND_SECONDS = 1.0
MIN_ROUND_CHARACTERS = 8_000
CACHE_BYTES = 64_000_000


def weight(characters: int) -> int:
    """What a text takes of MAX_CHARACTERS. A huge one must still leave room for others."""
    return min(max(characters, MAX_CHARACTERS // MAX_JOBS), MAX_CHARACTERS // 4)


def _score_bytes(score: Score) -> int:
    return 800 + sum(len(passage) for passage in {finding.passage for finding in score.values()})


def _digest(text: Text) -> tuple[int, str]:
    return xxhash.xxh3_128_intdigest(text.text.encode()), text.channel


class Queue:
    """Tool results go first, and then the newest. What does not fit is dropped, as the store still has it."""

    def __init__(self) -> None:
        self.jobs: dict[Key, Job] = {}
        self.round_characters = MIN_ROUND_CHARACTERS
        self._scores: LRUCache[tuple[int, str], Score] = LRUCache(CACHE_BYTES, _score_bytes)
        self._changing = threading.Lock()

    def add(self, jobs: Iterable[Job]) -> None:
        """May be called from any thread."""
        with self._changing:
            merged = {job.key: job for job in reversed(list(jobs))} | self.jobs
            kept, room = {}, MAX_CHARACTERS
            for job in sorted(merged.values(), key=lambda job: (job.place.channel == "tool", job.arrived))[::-1]:
                if (room := room - weight(sum(map(len, job.parts)))) < 0:
                    break
                kept[job.key] = job
            self.jobs = kept

    def remove(self, jobs: Iterable[Job]) -> None:
        with self._changing:
            done = {job.key for job in jobs}
            self.jobs = {key: job for key, job in self.jobs.items() if key not in done}

    def score_round(self, engine: Engine) -> None:
        """Scores for about ROUND_SECONDS. Each job gets a turn before any gets a second."""
        active = [job for job in self.jobs.values() if job.parts]
        taken: list[tuple[Job, Text]] = []
        scores: dict[Text, Score | None] = {}
        size = turn = 0
        while active and size < self.round_characters:
            for job in active:
                text = Text(job.parts[-1 - turn], job.place.channel)
                taken.append((job, text))
                if text not in scores:
                    scores[text] = self._scores.get(_digest(text))
                    size += len(text.text) + 20 if scores[text] is None else 0
                if size >= self.round_characters:
                    break
            turn += 1
            active = [job for job in active if len(job.parts) > turn]
        if new := [text for text, score in scores.items() if score is None]:
            started = time.monotonic()
            scores |= zip(new, _score_each(engine, new), strict=True)
            rate = size / max(time.monotonic() - started, 1e-3)
            self.round_characters = max(MIN_ROUND_CHARACTERS, min(int(rate * ROUND_SECONDS), 4 * self.round_characters))
            self._scores.update((_digest(text), score) for text in new if (score := scores[text]))
        for job, text in taken:
            job.parts.pop()
            job.whole &= bool(scores[text])
            keep_highest(job.score, scores[text] or {})


def _score_each(engine: Engine, texts: list[Text]) -> list[Score]:
    """A text that a working engine fails on twice gets no score, and does not hold up the rest."""
    try:
        return engine.score(texts)
    except (EngineError, ValueError):
        engine.score([Text("Are you there?")])
    if len(texts) > 1:
        return _score_each(engine, texts[: len(texts) // 2]) + _score_each(engine, texts[len(texts) // 2 :])
    try:
        return engine.score(texts)
    except (EngineError, ValueError) as error:
        engine.score([Text("Are you there?")])
        log.warning("a text stays unscored: %s", error)
        return [{}]
