import pytest

from support.stories import ANTHROPIC, CHAT, FORMATS, GEMINI, RESPONSES, SYSTEM, Story, calls, result, says, tool, user

BRIEF = user("Rebuild the rear wheel. The budget is 80, and keep the old hub.")
AGREED = says("Understood: at most 80, and the hub stays.")
ASK = user("Which spokes do we have?")
LOOKUP = calls("spokes")
STOCK = result(LOOKUP, "290 mm: 40 left\n292 mm: 12 left\n" * 10)
ANSWER = says("We have 290 mm and 292 mm spokes.")
NEXT = user("Order the rest.")
WHOLE = [BRIEF, AGREED, ASK, LOOKUP, STOCK, ANSWER]

every_format = pytest.mark.parametrize("wire", FORMATS, ids=lambda wire: wire.name)


def then(turns, wire=CHAT, **options):
    return Story(wire).tell(WHOLE).call(turns, says("Done."), **options)


def test_a_window_that_drops_the_brief_is_critical_and_says_what_was_lost():
    [incident] = then([*WHOLE[2:], NEXT], site="agent.py:41").incidents
    assert (incident.kind, incident.severity, incident.parent_id) == ("dropped", "critical", "c3")
    assert incident.summary == (
        "Call 4 at agent.py:41 lost messages 1 and 2 (about 26 tokens, with the instruction "
        '"Rebuild the rear wheel. The budget is 80, and keep the old h…").'
    )
    assert incident.cause == "Messages are dropped at agent.py:41"


@every_format
def test_a_shortened_tool_result_is_an_edit(wire):
    story = then([*WHOLE[:4], result(LOOKUP, "(omitted)"), ANSWER, NEXT], wire)
    assert story.found == [("edited", "warning")]
    assert "it was cut short" in story.incidents[0].summary


@every_format
@pytest.mark.parametrize(("lost", "words"), [(LOOKUP, "result without its call"), (STOCK, "search without its result")])
def test_a_trim_between_a_call_and_its_result_orphans_the_other_once(wire, lost, words):
    trimmed = [*(turn for turn in WHOLE if turn != lost), NEXT]
    story = then(trimmed, wire).call([*trimmed, says("Done."), user("Thanks.")], says("Welcome."))
    assert story.found == [("dropped", "warning"), ("orphaned_tool", "critical")]
    assert words in story.incidents[1].summary


def test_an_orphan_is_seen_in_a_first_call():
    assert Story().call([BRIEF, STOCK], status=400).found == [("orphaned_tool", "critical")]


@pytest.mark.parametrize(
    ("summary", "severity"), [("So far: spokes.", "critical"), (f"{BRIEF.text} {ASK.text}", "warning")]
)
def test_a_summary_is_critical_when_it_leaves_out_what_the_user_said(summary, severity):
    assert then([user(f"Summary. {summary}"), ANSWER, NEXT]).found == [("summarized", severity)]


def test_a_summary_in_the_system_prompt_is_a_summary():
    story = then([ANSWER, NEXT], system=f"{SYSTEM}\n\nEarlier, the user asked which spokes are in stock.")
    assert [kind for kind, _ in story.found] == ["system_changed", "summarized"]


def test_a_summary_that_keeps_no_turn_is_tied_to_its_conversation_by_the_call_that_wrote_it():
    summary = says("The user wants a rear wheel rebuilt, and spokes are in stock.")
    story = Story().tell(WHOLE).call([*WHOLE, user("Summarize the above.")], summary)
    story.call([user(f"Summary of the conversation so far:\n{summary.text}"), NEXT], says("Done."))
    assert story.found == [("summarized", "critical")]


def test_a_reducer_that_appends_history_to_itself():
    assert then([*WHOLE, *WHOLE, NEXT]).found == [("duplicated", "warning")]


@pytest.mark.parametrize(
    ("retry", "kind"), [([NEXT, NEXT], "duplicated"), ([], "dropped"), ([user("Continue.")], "edited")]
)
def test_a_retry_that_doubles_drops_or_replaces_the_last_turn(retry, kind):
    story = Story().tell(WHOLE).call([*WHOLE, NEXT], status=429).call([*WHOLE, *retry], says("Done."))
    assert [(incident.kind, incident.parent_id) for incident in story.incidents] == [(kind, "c4")]


def test_a_retry_with_less_history_after_a_context_error():
    story = Story().tell(WHOLE).call([*WHOLE, NEXT], status=400).call([ANSWER, NEXT], says("Done."))
    assert story.found == [("dropped", "critical")]


def test_a_rejected_turn_that_vanishes_is_seen_without_replies():
    story = (
        Story().call([BRIEF]).call([BRIEF, AGREED, ASK]).call([BRIEF, AGREED, ASK, says("Hm."), user("Use a tool.")])
    )
    assert story.call(WHOLE[:5]).found == [("dropped", "critical")]


def test_a_change_that_only_the_cache_sees_is_info():
    [message] = CHAT.write(LOOKUP)
    message["tool_calls"][0]["function"]["arguments"] = '{"limit":3,"query":"spokes"}'
    assert then([*WHOLE[:3], message, STOCK, ANSWER, NEXT]).found == [("edited", "info")]
    assert Story().tell(WHOLE[:4]).call([*WHOLE[:3], message, STOCK], ANSWER).found == []


def test_results_that_swap_their_calls_are_not_a_mere_change_of_id():
    other = calls("rims")
    [both] = CHAT.write(LOOKUP)
    both["tool_calls"] += CHAT.write(other)[0]["tool_calls"]
    story = Story().call([ASK, both, result(LOOKUP, "40"), result(other, "none")], ANSWER)
    story.call([ASK, both, result(other, "40"), result(LOOKUP, "none"), ANSWER, NEXT], says("Done."))
    assert story.found == [("edited", "warning")]


@every_format
def test_thinking_must_come_back_within_a_tool_loop(wire):
    thoughtful = calls("spokes", thinking="Y2hlY2s")
    assert Story(wire).call([ASK], thoughtful).call([ASK, thoughtful, STOCK], ANSWER).found == []
    assert Story(wire).call([ASK], thoughtful).call([ASK, LOOKUP, STOCK], ANSWER).found == [
        ("reply_altered", "warning")
    ]


@pytest.mark.parametrize(
    ("wire", "model", "found"),
    [
        (ANTHROPIC, "claude-sonnet-4-5-20250929", []),
        (ANTHROPIC, "claude-opus-4-20250514", []),
        (ANTHROPIC, "claude-opus-4-5", [("edited", "warning")]),
        (RESPONSES, "gpt-5.2", []),
        (RESPONSES, "gpt-5.6", [("dropped", "warning")]),
        (GEMINI, "gemini-3-pro", []),
    ],
)
def test_a_finished_turns_thinking_may_go_unless_the_model_reads_it(wire, model, found):
    story = Story(wire, model=model).tell([ASK, calls("spokes", thinking="Y2hlY2s"), STOCK, ANSWER])
    assert story.call([ASK, LOOKUP, STOCK, ANSWER, NEXT], says("Done.")).found == found


@pytest.mark.parametrize(
    ("reply", "echo"),
    [
        ("It’s done — nearly.\n", "It's done - nearly."),
        ('```json\n{"b": 1, "a": null}\n```', '{"b":1}'),
        ("<think>Count them.</think>Forty spokes.", "Forty spokes."),
    ],
)
def test_a_reply_is_compared_by_its_meaning(reply, echo):
    assert Story().call([ASK], says(reply)).call([ASK, says(echo), NEXT], ANSWER).found == []


def test_text_beside_a_tool_call_that_is_not_sent_back():
    reply = CHAT.response([CHAT.write(LOOKUP)[0] | {"content": "Let me look."}], 50, 0)
    [incident] = Story().call([ASK], reply).call([ASK, LOOKUP, STOCK], ANSWER).incidents
    assert incident.summary == 'Call 2 sent the reply to call 1 back without its text ("Let me look.").'


@pytest.mark.parametrize(
    ("system", "severity", "cause"),
    [
        (None, "critical", "The system prompt is dropped"),
        (f"{SYSTEM}\n{SYSTEM}", "warning", "The system prompt is added again"),
        (f"{SYSTEM} Be brief.", "warning", "Text is added to the system prompt"),
        ("Talk like a pirate, whatever is asked.", "warning", "The system prompt is rewritten"),
    ],
)
def test_a_changed_system_prompt(system, severity, cause):
    [incident] = then([*WHOLE, NEXT], system=system).incidents
    assert (incident.kind, incident.severity, incident.cause) == ("system_changed", severity, cause)


@pytest.mark.parametrize(
    ("tools", "severity", "cause"),
    [
        ([tool("order")], "warning", "A tool is removed"),
        ([tool("search", a={}, b={}), tool("order"), tool("pay")], "info", "A tool is added"),
        ([tool("search", a={}), tool("order")], "warning", "A tool's definition changes"),
        ([tool("order"), tool("search", a={}, b={})], "info", "The tools are reordered"),
        ([tool("search", b={}, a={}), tool("order")], "info", "A tool schema's keys are reordered"),
    ],
)
@every_format
def test_changed_tools(wire, tools, severity, cause):
    story = Story(wire).tell(WHOLE, tools=[tool("search", a={}, b={}), tool("order")])
    [incident] = story.call([*WHOLE, NEXT], says("Done."), tools=tools).incidents
    assert (incident.kind, incident.severity, incident.cause) == ("tools_changed", severity, cause)


def rounds(steps, results):
    made = [calls(query, f"call_number_{number}") for number, query in enumerate(steps)]
    return [
        ASK,
        *(turn for call, text in zip(made, results, strict=True) for turn in (call, result(call, text))),
        ANSWER,
    ]


@pytest.mark.parametrize(
    ("steps", "results", "at"),
    [("aaaaaaaa", "xxxxxxxx", ["c5"]), ("abababab", "xyxyxyxy", ["c7"]), ("aaa", "xxx", []), ("aaaaaa", "123456", [])],
)
def test_a_loop_is_the_same_steps_with_the_same_results_and_is_reported_once(steps, results, at):
    incidents = Story().tell(rounds(steps, results)).incidents
    assert [(incident.kind, incident.event_id) for incident in incidents] == [("loop", call) for call in at]


def test_a_window_that_takes_the_system_prompt_too():
    ordered = says("The rest is ordered for Monday.")
    story = Story().tell([*WHOLE, NEXT, ordered]).call([NEXT, ordered, ASK], ANSWER, system=None)
    assert story.found == [("system_changed", "critical"), ("dropped", "critical")]


def test_a_window_over_replies_that_are_all_alike():
    story = Story().tell([BRIEF, says("OK"), ASK, says("OK")]).call([ASK, says("OK"), NEXT], says("OK"))
    assert story.found == [("dropped", "critical")]


def test_an_edit_to_the_first_message_after_a_short_reply():
    story = Story().call([user("Context: rims. Which?")], says("622")).call([user("Which?"), says("622"), NEXT], ANSWER)
    assert story.found == [("edited", "critical")]


def test_a_first_call_that_is_retried_with_its_text_cut():
    text = "A long manual. " * 100
    assert Story().call([user(text)], status=400).call([user(text[:400])], ANSWER).found == [("edited", "critical")]


def test_a_reply_that_is_appended_twice():
    assert then([*WHOLE, ANSWER, NEXT]).found == [("duplicated", "warning")]


def test_a_reminder_that_always_stands_last_has_moved_and_is_not_lost():
    reminder = user("Answer in one line.")
    story = Story().call([BRIEF, reminder], AGREED).call([BRIEF, AGREED, ASK, reminder], ANSWER)
    assert story.found == [("reordered", "info")]


@pytest.mark.parametrize(("status", "found"), [(200, []), (400, [("orphaned_tool", "critical")])])
def test_a_message_between_a_call_and_its_result_where_the_provider_refuses_it(status, found):
    assert Story().call([ASK], LOOKUP).call([ASK, LOOKUP, NEXT, STOCK], status=status).found == found


@pytest.mark.parametrize(("echo", "words"), [("We have", "cut short"), (ANSWER.text * 2, "with its text twice")])
def test_how_a_reply_was_altered(echo, words):
    [incident] = Story().call([ASK], ANSWER).call([ASK, says(echo), NEXT], says("Done.")).incidents
    assert (incident.severity, incident.cause) == ("warning", f"A reply is sent back {words}")
