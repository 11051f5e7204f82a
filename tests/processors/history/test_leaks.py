import pytest

from support.stories import Story, across, says, user

PRIVATE = [user("My address is 4 Mill Lane."), says("I have noted the address in Mill Lane.")]
HELLO, WELCOME = user("Are you open on Sunday?"), says("We are open from ten to four.")


@pytest.mark.parametrize("key", [None, b"key"])
def test_a_shared_agent_carries_one_tasks_turns_into_the_next(key):
    first = Story(task_id="first", key=key).tell(PRIVATE)
    second = Story(task_id="second", key=key, clock=first.clock).call([*PRIVATE, HELLO], WELCOME)
    second.call([*PRIVATE, HELLO, WELCOME, user("Thanks.")], says("Welcome."))
    [leak] = across(first, second)
    assert (leak.kind, leak.severity, leak.task_id, leak.event_id) == ("cross_task_leak", "critical", "second", "c1")
    assert 'the task "first"' in leak.summary


def test_turns_that_leak_into_a_running_conversation():
    first = Story(task_id="first").tell(PRIVATE)
    second = Story(task_id="second", clock=first.clock).call([HELLO], WELCOME)
    second.call([HELLO, WELCOME, *PRIVATE, user("Thanks.")], says("Welcome."))
    assert [leak.event_id for leak in across(first, second)] == ["c2"]


def test_shared_examples_and_the_same_conversation_twice_are_no_leak():
    examples = [Story(task_id=name).call([*PRIVATE, HELLO], WELCOME) for name in "ab"]
    twins = [Story(task_id=name).tell([HELLO, WELCOME, *PRIVATE]) for name in "ab"]
    assert across(*examples) == across(*twins) == []


def test_a_stock_greeting_is_no_leak():
    greeting = [user("hi"), says("Hello! How can I assist you today?")]
    assert across(Story(task_id="a").tell(greeting), Story(task_id="b").call([*greeting, HELLO], WELCOME)) == []


def test_one_chat_that_spans_several_traces_is_no_leak():
    first = Story(task_id="trace-1").tell(PRIVATE)
    second = Story(task_id="trace-2", clock=first.clock).call([*PRIVATE, HELLO], WELCOME)
    second.sent[0][-1].task_inferred = True
    assert across(first, second) == []
