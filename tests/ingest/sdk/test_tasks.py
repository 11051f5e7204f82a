"""The task follows the work, wherever that goes."""

import asyncio
import contextlib
import contextvars
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import turnprint
from support.recorded import HELLO, calls, chat, of_kind, texts
from turnprint import context
from turnprint_schemas import decisions
from turnprint_schemas.events import MAX_TASK_ID, Decision, Task


def assert_each_call_names_its_task(captured, count):
    assert [call.task_id for call in calls(captured)] == [texts(captured, call.history)[0] for call in calls(captured)]
    assert len(calls(captured)) == count
    assert context.current() == context.NOWHERE


def test_tasks_nest_and_an_exception_passes_through(captured):
    with turnprint.task("outer", goal="Do it", pipeline="support"):
        with pytest.raises(KeyError), turnprint.task("inner"):
            chat("inner")
            raise KeyError
        chat("outer")

    assert_each_call_names_its_task(captured, 2)
    assert [(task.task_id, task.goal, task.pipeline) for task in of_kind(Task, captured)] == [
        ("outer", "Do it", "support")
    ]


def test_any_value_will_do_as_an_id(captured):
    for task_id in (0, "x" * 5000, "x" * 5001, "half \ud83d", None, None):
        with turnprint.task(task_id):
            chat()
    ids = [call.task_id for call in calls(captured)]
    assert ids[0] == "0" and len(set(ids)) == 6
    assert all(len(each.encode()) <= MAX_TASK_ID for each in ids)


def test_a_decorated_function_has_a_new_task_for_each_call(captured):
    @turnprint.task
    def handle():
        return chat()

    assert handle() == handle()
    assert len({call.task_id for call in calls(captured)}) == 2


def test_asyncio_tasks(captured):
    async def step(name):
        await asyncio.sleep(0)
        chat(name)

    async def handle(name):
        async with turnprint.task(name):
            await asyncio.gather(step(name), asyncio.to_thread(chat, name))
            await asyncio.get_running_loop().run_in_executor(None, chat, name)

    async def main():
        await asyncio.gather(*map(handle, "abc"))

    asyncio.run(main())
    assert_each_call_names_its_task(captured, 9)


@pytest.mark.parametrize("own_asyncio_task", [False, True])
def test_async_generators_that_are_read_in_turns(captured, own_asyncio_task):
    async def stream(name):
        with turnprint.task(name):
            for _ in range(3):
                yield chat(name)

    @turnprint.task("c")
    async def decorated():
        for _ in range(3):
            yield await asyncio.create_task(asyncio.to_thread(chat, "c"))

    async def main():
        streams = [stream("a"), stream("b"), decorated()]
        for _ in range(4):
            for each in streams:
                await (asyncio.ensure_future(anext(each, None)) if own_asyncio_task else anext(each, None))
        assert context.current() == context.NOWHERE

    asyncio.run(main())
    assert_each_call_names_its_task(captured, 9)


def test_a_generator_stepped_in_a_fresh_context_each_time_as_a_web_server_does(captured):
    def stream():
        with turnprint.task("a"):
            yield chat("a")
            with turnprint.stage("second"):
                yield
                yield chat("a")
            yield chat("a")

    steps = stream()
    for _ in range(5):
        contextvars.Context().run(next, steps, None)

    assert_each_call_names_its_task(captured, 3)
    assert [call.stage for call in calls(captured)] == ["", "second", ""]


def test_a_generators_task_is_not_its_consumers(captured):
    def stream():
        with turnprint.task("inner"):
            yield chat("inner")
            yield chat("inner")

    with turnprint.task("outer"):
        for _ in stream():
            chat("outer")
        chat("outer")
    assert_each_call_names_its_task(captured, 5)


def test_a_context_manager_lends_its_task_to_its_block(captured):
    @contextlib.contextmanager
    def ticket(name):
        with turnprint.task(name):
            yield

    with ticket("a"):
        chat("a")
    assert_each_call_names_its_task(captured, 1)


def test_threads_and_pools_whose_workers_outlive_a_task(captured):
    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        for name in "ab":
            with turnprint.task(name):
                thread = threading.Thread(target=chat, args=(name,))
                thread.start()
                executor.submit(chat, messages=name).result()
                pool.map(chat, [name])
                pool.apply(chat, [name])
            thread.join()
        assert executor.submit(context.current).result() == context.NOWHERE
    assert_each_call_names_its_task(captured, 8)


def test_the_hosts_own_context_variables_stay_behind(captured):
    own = contextvars.ContextVar("own", default="unset")
    with ThreadPoolExecutor(1) as executor:
        executor.submit(int).result()
        own.set("set")
        with turnprint.task("a"):
            assert executor.submit(own.get).result() == "unset"


def test_a_task_is_carried_in_headers_or_a_message(captured):
    name = "Bestellung 7 & mehr\r\n世界"
    with turnprint.task(name, goal="stays behind", pipeline="orders"):
        carried = turnprint.carry()
    assert all(value.isascii() and value.isprintable() and "behind" not in value for value in carried.values())

    for received in (json.loads(json.dumps(carried)), {k.title().encode(): v.encode() for k, v in carried.items()}):
        with turnprint.resume(received):
            chat(name)
    with turnprint.task("own"), turnprint.resume({"accept": "*/*"}), turnprint.resume(None):
        chat("own")

    assert_each_call_names_its_task(captured, 3)
    assert calls(captured)[0].pipeline == "orders"
    assert turnprint.carry() == {}


def test_without_a_task_the_opentelemetry_trace_is_the_task(captured):
    from opentelemetry.sdk.trace import TracerProvider

    with TracerProvider().get_tracer("app").start_as_current_span("request") as span:
        chat(f"{span.get_span_context().trace_id:032x}")
        with turnprint.task("given"):
            chat("given")
    assert_each_call_names_its_task(captured, 2)


def test_a_decision_lands_on_the_current_task(captured):
    with turnprint.task("a"), turnprint.stage("triage"):
        decisions.announce(Decision(id="", task_id="", time=1.0, source="router", outcome="billing"))

    [decision] = of_kind(Decision, captured)
    assert (decision.task_id, decision.stage, decision.outcome) == ("a", "triage", "billing")
    assert decision.id and decision.service


def test_record_copies_what_it_is_given(captured):
    from openai import omit
    from openai.types.chat import ChatCompletionMessage

    messages = [
        *HELLO,
        ChatCompletionMessage(role="assistant", content="half \ud83d".encode(errors="replace").decode()),
    ]
    messages.append({"role": "user", "content": "half \ud83d"})
    chunks = [{"choices": [{"index": 0, "delta": {"role": "assistant", "content": word}}]} for word in ("a", "b")]
    turnprint.record({"model": "m", "messages": messages, "tools": omit}, chunks, latency=2.0)
    turnprint.record({"model": "m", "messages": HELLO}, error=TimeoutError("too slow"))
    turnprint.record({"not": "a call"})
    messages.clear()

    answered, failed = calls(captured)
    assert texts(captured, answered.history + answered.replies[0]) == ["Hello there", "half ?", "half ?", "ab"]
    assert answered.latency == pytest.approx(2.0)
    assert (failed.status, failed.error, failed.latency) == (0, "TimeoutError: too slow", None)
    assert captured.losses == ["unreadable_request"]


def test_a_trace_that_another_observer_begins_for_one_call_is_no_task(provider, captured):
    import openai
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    client, history = openai.OpenAI(base_url=provider.url, api_key="x"), []
    OpenAIInstrumentor().instrument(tracer_provider=TracerProvider())
    try:
        for _ in range(2):
            history += HELLO
            history.append(client.chat.completions.create(model="m", messages=history).choices[0].message)
    finally:
        OpenAIInstrumentor().uninstrument()

    first, second = calls(captured)
    assert first.task_id == second.task_id and first.task_id.startswith("conversation-")
