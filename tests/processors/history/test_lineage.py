import pytest

from support.stories import ANTHROPIC, CHAT, RESPONSES, Story, calls, result, says, tool, user
from turnprint_processors.history.judge import TaskJudge

ASK, ANSWER = user("Which spokes do we have?"), says("We have 290 mm and 292 mm spokes.")
NEXT, DONE = user("Order forty of each."), says("Both sizes are ordered for Monday.")
LOOKUP = calls("spokes")


def test_a_best_of_n_goes_on_from_the_sample_that_was_chosen():
    story = Story().call([ASK], says("First try.")).call([ASK], ANSWER).call([ASK], says("Third try."))
    story.call([ASK, ANSWER, NEXT], DONE)
    assert story.parents == [("", "start"), ("c1", "retry"), ("c2", "retry"), ("c2", "continues")]


def test_one_of_several_choices_may_come_back():
    both = {"choices": [{"message": CHAT.write(turn)[0]} for turn in (DONE, ANSWER)]}
    assert Story().call([ASK], both).call([ASK, ANSWER, NEXT], DONE).found == []


def test_a_user_who_rewords_their_last_message_branches():
    story = Story().tell([ASK, ANSWER, NEXT, DONE]).call([ASK, ANSWER, user("Order ten.")], says("Ten ordered."))
    assert (story.parents[-1], story.found) == (("c1", "branch"), [])


def test_one_agents_work_may_open_anothers_conversation():
    story = (
        Story().call([ASK], ANSWER).call([user("Check this."), ANSWER, user("Is it right?")], DONE, system="Review.")
    )
    assert (story.parents[-1], story.found) == (("", "start"), [])


def test_a_handoff_is_info():
    story = Story().call([ASK], ANSWER, tools=[tool("search")]).call([ASK, ANSWER, NEXT], DONE, system="Place orders.")
    assert story.found == [("system_changed", "info")]


def test_a_tool_that_transfers_money_is_no_handoff():
    [call] = CHAT.write(LOOKUP)
    call["tool_calls"][0]["function"]["name"] = "transfer_to_account"
    story = Story().call([ASK], ANSWER, system="It is 09:15.")
    story.call([ASK, ANSWER, NEXT], CHAT.response([call], 50, 0), system="It is 09:15.")
    story.call([NEXT, call, result(LOOKUP, "Sent.")], DONE, system="It is 09:16.")
    assert story.found == [("system_changed", "warning"), ("dropped", "critical")]


@pytest.mark.parametrize("system", ["Give this chat a title.", None])
def test_a_side_call_that_reads_the_history_is_cleared_when_its_agent_goes_on(system):
    story = Story().call([ASK], ANSWER).call([ASK, ANSWER, user("Title?")], says("Spokes"), system=system)
    story.call([ASK, ANSWER, NEXT], DONE).call([ASK, ANSWER, user("Mood?")], says("Calm"), system=system)
    assert (story.found, story.parents[1:]) == ([], [("c1", "branch")] * 3)
    judge = TaskJudge("task")
    told = [[incident.state for incident in judge.add(events).incidents] for events in story.sent]
    assert told == [[], ["open"], ["withdrawn"], []]


def test_a_sibling_of_a_failed_call_is_no_retry():
    story = Story().call([ASK], ANSWER).call([ASK, ANSWER, NEXT], status=429)
    story.call([ASK, ANSWER, user("Order rims.")], says("Ordered.")).call([ASK, ANSWER, NEXT], DONE)
    assert story.found == []


def test_examples_that_differ_between_calls_are_no_history():
    first, second, third = ([user(f"Example {n}"), says(f"Label {n}")] for n in range(3))
    story = Story().call([*first, *second, ASK], says("Label 2")).call([*first, *third, NEXT], says("Label 0"))
    assert story.parents == [("", "start"), ("", "start")]


def test_history_that_the_provider_holds():
    def story(follow_up):
        reply = RESPONSES.response(RESPONSES.write(LOOKUP), 50, 0) | {"id": "resp_1"}
        return Story(RESPONSES).call([ASK], reply).call([follow_up], ANSWER, body={"previous_response_id": "resp_1"})

    answered = story(result(LOOKUP, "40"))
    assert (answered.parents[-1], answered.found) == (("c1", "continues"), [])
    assert story(NEXT).found == [("orphaned_tool", "critical")]


def test_a_providers_compaction_stands_for_what_came_before():
    compacted = {
        "role": "assistant",
        "content": [{"type": "compaction", "content": "Spokes."}, {"type": "text", "text": DONE.text}],
    }
    story = Story(ANTHROPIC).call([ASK], ANSWER).call([ASK, ANSWER, NEXT], ANTHROPIC.response([compacted], 50, 0))
    story.call([compacted, user("Thanks.")], says("Welcome."))
    assert (story.parents[-1], story.found) == (("c2", "continues"), [])


def test_a_prefill_comes_back_as_part_of_the_reply():
    story = Story(ANTHROPIC).call([ASK, says("We have")], says(" 290 mm and 292 mm spokes."))
    assert story.call([ASK, ANSWER, NEXT], DONE).found == []


def test_a_late_call_withdraws_the_incident_that_its_absence_caused():
    story = Story().call([ASK], says("First try.")).call([ASK], ANSWER).call([ASK, ANSWER, NEXT], DONE)
    first, late, last = story.sent
    last[-1].previous = ""  # another process made it, so nothing shows the gap
    judge = TaskJudge("task")
    [incident] = judge.add([*first, *late[:-1], *last]).incidents
    [withdrawn] = judge.add(late).incidents
    assert (incident.kind, withdrawn.id, withdrawn.state) == ("reply_altered", incident.id, "withdrawn")
    assert judge.incidents == {}


def test_a_certain_rewrite_is_still_reported_across_a_gap():
    turns = [ASK, ANSWER, NEXT, DONE, user("And rims?"), says("Two rims are left in the cellar.")]
    story = Story().tell(turns).tell([user("Unrelated."), says("Indeed.")], system="Other.")
    story.call([*turns[2:], user("Thanks.")], says("Welcome."))
    del story.sent[3]
    assert story.found == [("dropped", "critical")]


@pytest.mark.parametrize(
    ("turns", "system", "kind"), [([NEXT], None, "system_changed"), ([ASK, ANSWER, NEXT], "Be brief.", "duplicated")]
)
def test_a_misused_previous_response_id(turns, system, kind):
    story = Story(RESPONSES).call([ASK], RESPONSES.response(RESPONSES.write(ANSWER), 50, 0) | {"id": "resp_1"})
    story.call(turns, DONE, system=system, body={"previous_response_id": "resp_1"})
    assert [kind for kind, _ in story.found] == [kind]


def test_a_second_run_under_the_same_task_id_is_judged_by_itself():
    story = Story()
    for run in ("first", "second"):
        lookup = calls("spokes", f"call_of_the_{run}_run")
        turns = [ASK, ANSWER, NEXT, lookup, result(lookup, "40"), DONE]
        story.tell(turns).call([*turns[2:], user("Thanks.")], says("Welcome."))
    assert [(incident.kind, incident.parent_id) for incident in story.incidents] == [
        ("dropped", "c3"),
        ("dropped", "c7"),
    ]
