"""One run of benchmarks/sdk.py: an agent with one observer, on a mock transport. Prints its figures as JSON.

The client's own work varies by more than a light observer costs, so each call is made twice, in turns: once with the
observer's hook on the path, and once with the methods as they were before it. The calling thread's added time is the
median difference. The other threads' CPU time is the observer's alone.
"""

import gc
import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import httpx2
import openai
from openai.resources.chat.completions import Completions

import workload

RATE = 50  # calls a second
WARM_UP = 10  # calls
HOOKED = [(httpx2.Client, "send"), (Completions, "create"), (openai.OpenAI, "request")]


def turnprint(address: str) -> Callable[[], object]:
    import turnprint

    turnprint.init(**{"url" if "://" in address else "kafka": address}, token="benchmark")
    turnprint.task("benchmark").__enter__()
    return lambda: turnprint.flush(60) or sys.exit("turnprint did not deliver")


def langfuse(url: str) -> Callable[[], object]:
    os.environ.update(LANGFUSE_PUBLIC_KEY="pk", LANGFUSE_SECRET_KEY="sk", LANGFUSE_BASE_URL=url, LANGFUSE_HOST=url)
    import langfuse.openai

    return langfuse.get_client().flush


def langfuse_plain(url: str) -> Callable[[], object]:
    os.environ["LANGFUSE_OTEL_COMPRESSION"] = "none"
    return langfuse(url)


def span_processor(url: str):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces"))


def instrument(instrumentor, url: str) -> Callable[[], object]:
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider

    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))  # or it drops most of a long history
    provider.add_span_processor(span_processor(url))
    instrumentor.instrument(tracer_provider=provider)
    return provider.force_flush


def openllmetry(url: str) -> Callable[[], object]:
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    return instrument(OpenAIInstrumentor(), url)


def openinference(url: str) -> Callable[[], object]:
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return instrument(OpenAIInstrumentor(), url)


def logfire(url: str) -> Callable[[], object]:
    import logfire

    logfire.configure(send_to_logfire=False, console=False, additional_span_processors=[span_processor(url)])
    logfire.instrument_openai()
    return logfire.force_flush


class Agent:
    def __init__(self, observer: str, address: str) -> None:
        bare = [getattr(owner, name) for owner, name in HOOKED]
        self.flush = globals()[observer](address)
        self.methods = {False: bare, True: [_unbound(owner, name) for owner, name in HOOKED]}
        self.answer: list[bytes] = []
        transport = httpx2.MockTransport(self._respond)
        self.client = openai.OpenAI(api_key="x", http_client=httpx2.Client(transport=transport))

    def call(self, request: dict, answer: list[bytes], observed: bool) -> tuple[float, float]:
        """The wall time, and this thread's CPU time."""
        for (owner, name), method in zip(HOOKED, self.methods[observed], strict=True):
            setattr(owner, name, method)
        self.answer = answer
        wall, cpu = time.perf_counter(), time.thread_time()
        if len(answer) > 1:
            for _ in self.client.chat.completions.create(**request, stream=True):
                pass
        else:
            self.client.chat.completions.create(**request)
        return time.perf_counter() - wall, time.thread_time() - cpu

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        kind = "text/event-stream" if len(self.answer) > 1 else "application/json"
        return httpx2.Response(200, headers={"content-type": kind}, content=iter(self.answer))


def _unbound(owner: type, name: str) -> object:
    return next(vars(each)[name] for each in owner.__mro__ if name in vars(each))


def prepared(seed: int, calls: int, traffic: str) -> list[tuple[dict, list[bytes]]]:
    encode = workload.event_stream if traffic == "streamed" else lambda whole: [json.dumps(whole).encode()]
    return [
        (request, encode(response)) for request, response in workload.conversation(seed, calls, traffic != "non-ASCII")
    ]


def at_length(messages: int, calls: int, traffic: str) -> list[tuple[dict, list[bytes]]]:
    """Calls with about this many messages: the five turns around that length, again and again with new text."""
    *_, (start, first_answer) = prepared(messages, messages // 2 - 3, traffic)
    turns = [turn for seed in range(calls // 5 + 1) for turn in prepared(1000 * messages + seed, 6, traffic)[1:]]
    grown = [({**start, "messages": start["messages"] + each["messages"][2:]}, answer) for each, answer in turns]
    return [(start, first_answer), *grown][:calls]


def typical(differences: list[float]) -> float:
    """The second call of a pair finds warm caches, so each order has its own median."""
    return (statistics.median(differences[::2]) + statistics.median(differences[1::2])) / 2


def measure(agent: Agent, calls: list[tuple[dict, list[bytes]]]) -> dict[str, float]:
    for request, answer in calls[:WARM_UP]:
        agent.call(request, answer, True)
    agent.flush()
    gc.collect()
    others, began = time.process_time() - time.thread_time(), time.monotonic()
    walls, cpus = [], []
    for number, (request, answer) in enumerate(calls[WARM_UP:]):
        time.sleep(max(0.0, began + number / RATE - time.monotonic()))
        times = {
            observed: agent.call(request, answer, observed) for observed in [(True, False), (False, True)][number % 2]
        }
        walls.append(times[True][0] - times[False][0])
        cpus.append(times[True][1] - times[False][1])
    own = time.thread_time()
    agent.flush()  # some observers export on the thread that flushes
    others = time.process_time() - own - others
    return {"thread": typical(walls) * 1000, "cpu": (typical(cpus) + others / len(cpus)) * 1000}


def main(observer: str, address: str, plan: str) -> None:
    agent = Agent(observer, address)
    for traffic, messages, calls in json.loads(plan):
        if messages:
            figures = measure(agent, at_length(messages, WARM_UP + calls, traffic))
        else:  # one whole conversation, for the bytes that it sends
            figures = {}
            for request, answer in prepared(0, calls, traffic):
                agent.call(request, answer, True)
            agent.flush()
        print(json.dumps(figures), flush=True)
        sys.stdin.readline()  # the benchmark reads its counters


if __name__ == "__main__":
    main(*sys.argv[1:])
