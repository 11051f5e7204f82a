"""Phoenix on the same conversations, as OpenInference records them, on loopback and with its telemetry off."""

import json
import logging
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import psutil

from support.processes import eventually, http
from turnprint_infra.child import free_port
from workload import conversation

# Its gRPC receiver binds every interface and has no setting against that, so it is left out.
_SERVE = """
from phoenix.server.grpc_server import GrpcServer
async def left_out(self): pass
GrpcServer.__aenter__ = left_out
from phoenix.server.main import main
main()
"""
_QUIET = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def requests(conversations: int) -> list[bytes]:
    """OTLP bodies of 20 spans each."""
    import httpx2
    import openai
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    logging.getLogger("opentelemetry").setLevel(logging.ERROR)  # it warns of each attribute past its default limit
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    answers: list[dict] = []
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=answers.pop()))
    client = openai.OpenAI(api_key="unused", http_client=httpx2.Client(transport=transport))
    for seed in range(conversations):
        for request, response in conversation(seed):
            answers.append(response)
            client.chat.completions.create(**json.loads(json.dumps(request)))
    OpenAIInstrumentor().uninstrument()
    spans = exporter.get_finished_spans()
    return [encode_spans(spans[start : start + 20]).SerializeToString() for start in range(0, len(spans), 20)]


def measure(python: str, folder: Path, conversations: int) -> dict[str, float]:
    bodies, port = requests(conversations), free_port()
    folder.mkdir()
    environment = {**os.environ, **_QUIET, "PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(folder)}
    started = time.monotonic()
    with open(folder.with_suffix(".output"), "w") as output:
        server = psutil.Popen([python, "-c", _SERVE, "serve"], env=environment, stdout=output, stderr=subprocess.STDOUT)
    try:
        url = f"http://127.0.0.1:{port}"
        eventually(lambda: server.poll() is not None or http(f"{url}/healthz")[0] == 200, 300)
        assert server.poll() is None, folder.with_suffix(".output").read_text()
        ready = time.monotonic() - started
        time.sleep(2)
        empty, before = _size(folder), sum(server.cpu_times()[:2])
        for body in bodies:
            assert http(f"{url}/v1/traces", body, {"Content-Type": "application/x-protobuf"}, 120)[0] == 200
        eventually(lambda: _spans(folder) == 100 * conversations, 300)
        cpu = sum(server.cpu_times()[:2]) - before
        return {"ready": ready, "long": 100 * conversations / cpu, "disk": (_size(folder) - empty) / conversations}
    finally:
        server.kill()
        server.wait()


def _spans(folder: Path) -> int:
    with closing(sqlite3.connect(folder / "phoenix.db", timeout=60)) as database:
        return database.execute("SELECT count(*) FROM spans").fetchone()[0]


def _size(folder: Path) -> int:
    """Of the database's pages, without its write-ahead log."""
    with closing(sqlite3.connect(folder / "phoenix.db", timeout=60)) as database:
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
