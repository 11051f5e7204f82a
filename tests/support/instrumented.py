"""Agents under real OpenTelemetry instrumentations, exporting over OTLP/HTTP. Run as a program: they patch clients.

Each scenario is a conversation of three calls that is append-only, and the same with an edit in its last call.
"""

import gc
import importlib
import json
import logging
import multiprocessing
import os
import sys
import warnings

import anthropic
import httpx2
import openai
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

SYSTEM = "You look after the stock of a plant nursery."
TASK = "Count the ferns at both sites. " + "Leave out trays that are reserved. " * 8
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
SCHEMA = {"type": "object", "properties": {"site": {"type": "integer"}}}


def reply(request):
    body = json.loads(request.content)
    n = len(body.get("messages") or body["input"])
    said, thought, arguments = f"Checking site {n} next.", f"Site {n} is still to do.", f'{{"site": {n}}}'
    if request.url.path.endswith("/responses"):
        text = {"type": "output_text", "text": said, "annotations": []}
        output = [
            {"type": "reasoning", "id": f"rs_{n}", "summary": [{"type": "summary_text", "text": thought}]},
            {"type": "message", "id": f"msg_{n}", "role": "assistant", "status": "completed", "content": [text]},
            {"type": "function_call", "call_id": f"call_{n}", "name": "count", "arguments": arguments},
        ]
        answer = {"id": f"resp_{os.urandom(4).hex()}", "object": "response", "status": "completed", "output": output}
        answer["usage"] = {"input_tokens": 30, "output_tokens": 5, "total_tokens": 35}
    elif request.url.path.endswith("/messages"):
        content = [
            {"type": "thinking", "thinking": thought, "signature": f"signed{n}"},
            {"type": "text", "text": said},
            {"type": "tool_use", "id": f"call_{n}", "name": "count", "input": {"site": n}},
        ]
        answer = {"id": f"msg_{n}", "type": "message", "role": "assistant", "content": content}
        answer |= {"stop_reason": "tool_use", "usage": {"input_tokens": 30, "output_tokens": 5}}
    else:
        call = {"id": f"call_{n}", "type": "function", "function": {"name": "count", "arguments": arguments}}
        message = {"role": "assistant", "content": said, "reasoning_content": thought, "tool_calls": [call]}
        answer = {"id": f"chatcmpl-{n}", "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}]}
        answer["usage"] = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}
    return httpx2.Response(200, json={"model": body["model"], **answer})


def client(kind):
    return kind(api_key="none", base_url="http://model.invalid", http_client=httpx2.Client(transport=TRANSPORT))


def chat(history):
    tools = [{"type": "function", "function": {"name": "count", "parameters": SCHEMA}}]
    messages = [{"role": "system", "content": SYSTEM}, *history]
    said = client(openai.OpenAI).chat.completions.create(model="gpt-4o", messages=messages, tools=tools).choices[0]
    call_id = said.message.tool_calls[0].id
    return [said.message.to_dict(), {"role": "tool", "tool_call_id": call_id, "content": f"{len(history)} trays"}]


def responses(history, **more):
    tools = [{"type": "function", "name": "count", "parameters": SCHEMA}]
    create = client(openai.OpenAI).responses.create
    output = create(model="gpt-4o", instructions=SYSTEM, input=history, tools=tools, **more).output
    result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": f"{len(history)} trays"}
    return [*(item.to_dict() for item in output), result]


def messages(history):
    tools = [{"name": "count", "input_schema": SCHEMA}]
    create = client(anthropic.Anthropic).messages.create
    content = create(model="claude-haiku-4-5", max_tokens=99, system=SYSTEM, messages=history, tools=tools).content
    result = {"type": "tool_result", "tool_use_id": content[-1].id, "content": f"{len(history)} trays"}
    return [{"role": "assistant", "content": [b.to_dict() for b in content]}, {"role": "user", "content": [result]}]


TRANSPORT = httpx2.MockTransport(reply)
OTEL, OPENINFERENCE = "opentelemetry.instrumentation", "openinference.instrumentation"
INSTRUMENTATIONS = {
    "genai-chat": (f"{OTEL}.genai.openai", chat),
    "genai-responses": (f"{OTEL}.genai.openai", responses),
    "genai-anthropic": (f"{OTEL}.genai.anthropic", messages),
    "openllmetry-chat": (f"{OTEL}.openai", chat),
    "openinference-chat": (f"{OPENINFERENCE}.openai", chat),
    "openinference-responses": (f"{OPENINFERENCE}.openai", responses),
    "openinference-anthropic": (f"{OPENINFERENCE}.anthropic", messages),
}


def run(endpoint, story, instrumentation, *, capture="SPAN_ONLY", limits=None, hide=None, calls=3):
    module, step = INSTRUMENTATIONS[instrumentation]
    os.environ[CAPTURE] = capture
    options = {"config": importlib.import_module(OPENINFERENCE).TraceConfig(**{hide: True})} if hide else {}
    traces, logs = TracerProvider(span_limits=SpanLimits(**limits or {})), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{endpoint}/traces")))
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{endpoint}/logs")))
    options |= {"tracer_provider": traces, "logger_provider": logs}
    kind = "AnthropicInstrumentor" if step is messages else "OpenAIInstrumentor"
    getattr(importlib.import_module(module), kind)().instrument(skip_dep_check=True, **options)
    with traces.get_tracer("agent").start_as_current_span("run"):
        history = [{"role": "user", "content": TASK}]
        for number in range(1, calls + 1):
            if story == "edited" and number == calls:
                history[0] = {"role": "user", "content": TASK.replace("ferns", "palms")}
            history += step(history)


def main(url, scenarios):
    warnings.simplefilter("ignore")
    logging.getLogger("opentelemetry.attributes").setLevel(logging.ERROR)
    for module, step in INSTRUMENTATIONS.values():  # what is slow the first time is done once, before the forks
        importlib.import_module(module)
        step([{"role": "user", "content": TASK}])
    gc.disable()  # or each fork copies the whole heap
    for name, options in json.loads(scenarios).items():
        for story in options.pop("stories", ["clean", "edited"]):
            # Not every instrumentation can take its patches back.
            arguments = f"{url}/{name}/{story}", story
            agent = multiprocessing.get_context("fork").Process(target=run, args=arguments, kwargs=options)
            agent.start()
            agent.join()
            assert agent.exitcode == 0, name


if __name__ == "__main__":
    main(*sys.argv[1:])
