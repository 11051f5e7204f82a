"""Answers /v1/systemone with any engine, batching the requests of all clients."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from turnprint_processors.guard.engine import Engine, EngineError, Options
from turnprint_processors.guard.systemone import (
    MAX_BODY_BYTES,
    MAX_STATE_CHARACTERS,
    MAX_STATES,
    Json,
    answer_states,
    from_state,
)

log = logging.getLogger(__name__)
MAX_QUESTIONS = 64
MAX_OPTIONS = 2_000
MAX_WAITING = 256
ROUND_CHARACTERS = 200_000
GATHER_SECONDS = 0.002


class Body(msgspec.Struct):
    questions: Json
    state: Any = None
    states: list[Any] | None = None


class Job(NamedTuple):
    states: list[Any]
    questions: Json
    options: Options
    characters: int
    results: asyncio.Future[list[Json]]


class Batcher:
    """Requests that arrive while the model is busy, and ask the same, share its next round."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.waiting: list[Job] = []
        self.arrived = asyncio.Event()

    async def run(self) -> None:
        while True:
            if not self.waiting:
                self.arrived.clear()
                await self.arrived.wait()
                await asyncio.sleep(GATHER_SECONDS)
            jobs = self._take()
            states = [state for job in jobs for state in job.states]
            try:
                results = await asyncio.to_thread(answer_states, self.engine, states, *jobs[0][1:3])
            except Exception as error:
                for job in jobs:
                    if not job.results.done():
                        job.results.set_exception(error)
                continue
            for job in jobs:
                own, results = results[: len(job.states)], results[len(job.states) :]
                if not job.results.done():
                    job.results.set_result(own)

    def _take(self) -> list[Job]:
        first, *others = self.waiting
        jobs, size, self.waiting = [first], first.characters, []
        for job in others:
            alike = (job.questions, job.options) == (first.questions, first.options)
            if alike and size + job.characters <= ROUND_CHARACTERS:
                jobs.append(job)
                size += job.characters
            else:
                self.waiting.append(job)
        return jobs


def _refusal(status: int, detail: str) -> web.Response:
    return web.json_response({"detail": detail}, status=status)


def _too_large(body: Body, lengths: list[int]) -> str:
    criteria = [question.get("criteria") for question in body.questions.values() if isinstance(question, dict)]
    counts = {
        "states": (len(lengths), MAX_STATES),
        "characters in a state": (max(lengths), MAX_STATE_CHARACTERS),
        "questions": (len(body.questions), MAX_QUESTIONS),
        "options": (sum(len(options) for options in criteria if isinstance(options, dict | list)), MAX_OPTIONS),
    }
    return next((f"{count} {what}: the limit is {most}" for what, (count, most) in counts.items() if count > most), "")


def create_app(engine: Engine, token: str, token_budget: int = 8192) -> web.Application:
    batcher = Batcher(engine)

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def systemone(request: web.Request) -> web.Response:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, f"Bearer {token}".encode()):
            return _refusal(401, "the bearer token is missing or wrong")
        if len(batcher.waiting) >= MAX_WAITING:
            return _refusal(503, "the server is busy: try again")
        batch = request.path.endswith("/batch")
        raw = await request.read()
        try:
            body = msgspec.json.decode(raw, type=Body)
            states = (body.states or []) if batch else [body.state]
            if not states or None in states:
                return _refusal(400, f"the body needs {'states' if batch else 'a state'}")
            lengths = [len(from_state(state).text) for state in states]
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return _refusal(400, f"bad body: {error}")
        if problem := _too_large(body, lengths):
            return _refusal(413, problem)
        try:
            options = msgspec.json.decode(raw, type=Options)
            if max(options.max_len or 0, options.head_max_len or 0) > token_budget:
                return _refusal(422, f"max_len and head_max_len may not exceed the token budget of {token_budget}")
            job = Job(states, body.questions, options, sum(lengths), asyncio.get_running_loop().create_future())
            batcher.waiting.append(job)
            batcher.arrived.set()
            results = await job.results
        except (ValueError, msgspec.ValidationError) as error:
            return _refusal(422, str(error))
        except EngineError as error:
            log.error("%s", error)
            return _refusal(500, "the engine failed: see the server's log")
        reply = {"results": results} if batch else results[0]
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

    async def batching(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(batcher.run())
        yield
        task.cancel()

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.cleanup_ctx.append(batching)
    app.router.add_get("/health", health)
    app.router.add_post("/v1/systemone", systemone)
    app.router.add_post("/v1/systemone/batch", systemone)
    return app
