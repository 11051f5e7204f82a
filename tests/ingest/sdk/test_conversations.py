"""Outside any task, each conversation is a task."""

from hypothesis import given
from hypothesis import strategies as st

import turnprint
from support.recorded import calls, chat
from turnprint.memory import capture

SYSTEM = {"role": "system", "content": "You are the shop's assistant. " * 9}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def grouping(ids):
    return [ids.index(each) for each in ids]


def tasks(captured):
    return grouping([call.task_id for call in calls(captured)])


@given(st.lists(st.integers(0, 3), max_size=25), st.integers(2, 7), st.booleans())
def test_users_of_one_server_stay_apart_however_their_histories_are_trimmed(speakers, window, few_shot):
    opening = [SYSTEM, user("Example"), assistant("An example's answer. " * 9)] if few_shot else [SYSTEM]
    histories = {speaker: [] for speaker in speakers}
    with capture() as captured:
        for number, speaker in enumerate(speakers):
            histories[speaker].append(user(f"Question {number}"))
            histories[speaker].append(chat(opening + histories[speaker][-window:], f"Answer {number}")[-1])
    assert tasks(captured) == grouping(speakers)


def test_users_who_all_begin_with_the_same_words_do_not_share_a_task(captured):
    greeted = [chat([SYSTEM, user("Hi")], "Hello! How can I help?") for _ in range(3)]
    asked = [chat([*history, user(f"Order {number}")], "Done.") for number, history in enumerate(greeted)]
    for history in reversed(asked):
        chat([*history, user("Thanks")], "You are welcome.")
    assert tasks(captured) == [0, 1, 2, 0, 1, 2, 2, 1, 0]


def test_unrelated_calls_are_tasks_of_their_own(captured):
    for text in ("one", "two", "two"):
        chat([SYSTEM, user(text)], "positive")
    assert tasks(captured) == [0, 1, 2]


def test_a_rewrite_stays_in_its_conversation(captured):
    first = chat([SYSTEM, user("Plan a trip")], "Where to?")
    second = chat([*first[:-1], assistant("An altered reply"), user("Rome")], "When?")
    third = chat([user("An edited question"), *second[2:], user("May")], "Booked.")
    chat([*third[:-1], user("A history without the reply")], "Noted.")
    assert tasks(captured) == [0, 0, 0, 0]


def test_history_that_the_provider_holds(captured):
    def respond(response_id, **request):
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}]
        response = {"id": response_id, "object": "response", "status": "completed", "output": output}
        turnprint.record({"model": "m", "input": "Go on", **request}, response, url="https://model.test/v1/responses")

    respond("a1")
    respond("b1", conversation="b")
    respond("a2", previous_response_id="a1")
    respond("b2", conversation={"id": "b"})
    assert tasks(captured) == [0, 1, 0, 1]


def test_another_process_comes_to_the_same_task():
    with capture() as one:
        history = chat([SYSTEM, user("Plan a trip")], "A long and particular answer. " * 5)
    with capture() as other:
        chat([*history, user("Go on")])
    assert calls(one)[0].task_id == calls(other)[0].task_id


def test_conversations_that_end_alike_are_told_apart_by_what_came_before(captured):
    asked = [chat([SYSTEM, user(f"Cancel order {number}")], "Are you sure?") for number in range(3)]
    done = [chat([*history, user("Yes")], "Done.") for history in asked]
    for history in reversed(done):
        chat([*history[2:], user("Thanks")] if history is done[0] else [*history, user("Thanks")])
    assert tasks(captured) == [0, 1, 2, 0, 1, 2, 2, 1, 0]


def test_a_reply_that_equals_an_example_does_not_draw_everybody_in(captured):
    refusal = "I am sorry, but I can only answer questions about this shop and the orders placed in it."
    for number in range(20):
        chat(
            [SYSTEM, user("Example"), assistant(refusal), user(f"Question {number}")], refusal if number == 0 else "Yes"
        )
    assert len(set(tasks(captured))) >= 19


def test_a_conversation_without_recorded_replies_whose_old_results_are_elided(captured):
    history = [SYSTEM, user("Fix the bug")]
    for step in range(5):
        turnprint.record({"model": "m", "messages": history})
        history = [user("(omitted)") if turn["role"] == "user" else turn for turn in history[:-1]] + history[-1:]
        history += [assistant(f"Step {step}"), user(f"Output {step}. " * 10)]
    assert tasks(captured) == [0] * 5
