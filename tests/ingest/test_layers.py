import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import convert_to_messages, convert_to_openai_messages

import turnprint
from turnprint import memory
from turnprint_processors.offline import OfflineJudge


def incidents_of(prepare, rounds=3):
    """Runs a chat whose history passes through prepare() before each call."""
    with memory.capture() as captured, turnprint.task("task"):
        history = []
        for number in range(rounds):
            history.append({"role": "user", "content": f"Question {number}, which is quite a long one."})
            reply = {"role": "assistant", "content": f"This is the answer to question {number}."}
            turnprint.record({"model": "m", "messages": prepare(history)}, {"choices": [{"message": reply}]})
            history.append(dict(reply))
        judge = OfflineJudge()
        judge.add(captured.events())
    return judge.history_incidents()


@turnprint.layer
def add_system_prompt(messages):
    return [{"role": "system", "content": "Be brief."}, *messages]


@turnprint.layer
def polish(messages):
    return [message | {"content": message["content"].replace("quite", "rather")} for message in messages]


@turnprint.layer
def trim(messages):
    return messages[-3:]


@turnprint.layer
def shorten_in_place(limit, messages):
    for message in messages[:-3]:
        message["content"] = message["content"][:limit]


@turnprint.layer
async def remind(state):
    messages = state["messages"]
    return {
        "messages": [*messages[:2], {"role": "user", "content": "A note."}, *messages[2:]] if messages[3:] else messages
    }


@turnprint.layer
def swap(messages):
    return [messages[2], messages[1], messages[0], *messages[3:]] if messages[3:] else messages


def in_a_thread(history):
    with ThreadPoolExecutor() as pool:
        return pool.submit(trim, history).result()


@pytest.mark.parametrize(
    ("prepare", "kind", "layer"),
    [
        (lambda history: add_system_prompt(trim(polish(history))), "dropped", "trim"),
        (lambda history: add_system_prompt(polish(trim(history))), "dropped", "trim"),
        (lambda history: shorten_in_place(8, history) or add_system_prompt(history), "edited", "shorten_in_place"),
        (
            lambda history: add_system_prompt(asyncio.run(remind({"messages": history}))["messages"]),
            "inserted",
            "remind",
        ),
        (lambda history: swap(polish(history)), "reordered", "swap"),
        (lambda history: convert_to_openai_messages(trim(convert_to_messages(history))), "dropped", "trim"),
        (in_a_thread, "dropped", "trim"),
        (lambda history: add_system_prompt(polish(history)[-3:]), "dropped", ""),
    ],
)
def test_the_layer_that_made_the_change_is_named_and_no_other(prepare, kind, layer):
    [incident] = incidents_of(prepare)
    assert (incident.kind, incident.layer) == (kind, layer)
    assert "test_layers.py:" in incident.site
    assert not layer or f" in {layer} (" in incident.summary


def test_layers_that_change_every_call_alike_raise_nothing():
    assert incidents_of(lambda history: add_system_prompt(polish(history))) == []


def test_a_layer_passes_on_its_result_and_its_errors():
    with memory.capture():
        assert trim([1, 2, 3, 4]) == [2, 3, 4]
        with pytest.raises(TypeError):
            trim(None)


def test_an_expected_block_excuses_only_the_call_after_it():
    def compact_once(history):
        if len(history) == 5:
            with turnprint.expected("compaction"):
                return history[-3:]
        return history[-3:]

    first, second = incidents_of(compact_once, rounds=4)
    assert (first.severity, first.expected, second.severity, second.expected) == ("info", "compaction", "critical", "")


def test_expected_around_the_calls_and_as_a_decorator():
    with turnprint.expected("a window"):
        assert [incident.severity for incident in incidents_of(trim, rounds=4)] == ["info", "info"]
    assert [incident.expected for incident in incidents_of(turnprint.expected("a window")(trim))] == ["a window"]


def test_context_that_a_layer_adds_for_one_call_is_blamed_on_it():
    @turnprint.layer
    def retrieve(messages):
        return [*messages[:-1], {"role": "user", "content": f"Passage {len(messages)}."}, messages[-1]]

    assert [(incident.kind, incident.layer) for incident in incidents_of(retrieve)] == [("dropped", "retrieve")] * 2
