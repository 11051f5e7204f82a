import pytest
from genai_prices import Usage as Tokens
from genai_prices import calc_price

from support.stories import ANTHROPIC, CHAT, FORMATS, Story, across, says, user
from turnprint_processors import prices
from turnprint_schemas.events import Usage

RULES = " ".join(f"Rule {number}: tighten bolt {number} by hand." for number in range(300))
ASK, ANSWER, NEXT = user("Which spokes do we have?"), says("We have 290 mm spokes."), user("Order forty.")


def two_calls(wire=ANTHROPIC, model="claude-sonnet-4-5", systems=(RULES, RULES), cached=0, pause=0, **second):
    story = Story(wire, model=model).call([ASK], ANSWER, system=systems[0], tokens=3000)
    story.clock += pause
    return story.call([ASK, ANSWER, NEXT], says("Done."), system=systems[1], tokens=3020, cached=cached, **second)


def misses(story):
    return [incident for incident in story.incidents if incident.kind == "cache_miss"]


@pytest.mark.parametrize(
    ("before", "after", "variable"),
    [("09:15:02", "09:15:07", "a timestamp"), ("req-8f3a21", "req-77b0c4", "an id"), ("Ada", "Grace", "a name")],
)
def test_the_part_of_the_system_prompt_that_varies_is_named_and_priced(before, after, variable):
    [miss] = misses(two_calls(systems=[f"For {value} only. {RULES}" for value in (before, after)]))
    assert miss.cause == f"Cache lost: {variable} in the system prompt varies"
    assert f'"{before}" became "{after}"' in miss.summary
    assert (miss.severity, miss.tokens) == ("warning", 3000)
    assert miss.cost == pytest.approx(3000 * (3.75 - 0.30) / 1e6)


@pytest.mark.parametrize("wire", FORMATS, ids=lambda wire: wire.name)
def test_cached_tokens_are_counted_once_in_every_format(wire):
    [miss] = misses(two_calls(wire, "a-model", (f"{RULES} At 09:15.", f"{RULES} At 09:16."), cached=1024))
    assert miss.tokens == 3000 - 1024


def test_a_change_that_the_provider_says_cost_nothing_is_no_miss():
    assert misses(two_calls(systems=(f"{RULES} At 09:15.", f"{RULES} At 09:16."), cached=2950)) == []


def test_an_unknown_price_is_not_zero():
    [miss] = misses(two_calls(CHAT, "workshop-llm", (f"At 09:15. {RULES}", f"At 09:16. {RULES}")))
    assert miss.cost is None
    assert "price unknown" in miss.summary


@pytest.mark.parametrize(
    ("options", "cause", "severity"),
    [
        ({"pause": 600}, "it expires", "info"),
        ({"body": {"model": "claude-haiku-4-5"}}, "the model changes", "info"),
        ({"body": {"thinking": {"type": "enabled"}}}, "the setting thinking changes", "warning"),
    ],
)
def test_causes_outside_the_prompt(options, cause, severity):
    assert [(miss.cause, miss.severity) for miss in misses(two_calls(**options))] == [
        (f"Cache lost: {cause}", severity)
    ]


def test_a_miss_without_a_cause_is_the_providers_own():
    assert misses(two_calls(CHAT, "gpt-4.1")) == []


def tasks(systems, cached=0):
    return [
        Story(task_id=f"task-{n}", clock=1.8e9 + n).call([ASK], ANSWER, system=system, tokens=3000, cached=cached)
        for n, system in enumerate(systems)
    ]


def test_a_system_prompt_that_differs_needlessly_from_task_to_task():
    systems = [f"You are talking to {name} today. {RULES}" for name in ("Ada", "Grace", "Edsger", "Barbara")]
    found = across(*tasks(systems))
    assert [incident.passage for incident in found] == ["Grace", "Edsger", "Barbara"]
    assert {incident.cause for incident in found} == {
        "Cache lost: a name in the system prompt varies from task to task"
    }
    assert across(*tasks(systems, cached=2900)) == across(*tasks([RULES] * 4)) == []


@pytest.mark.parametrize("model", ["gpt-4.1", "claude-sonnet-4-5", "gemini-2.5-pro"])
@pytest.mark.parametrize("tokens", [5000, 200_000, 200_001])
def test_cost_is_what_genai_prices_calculates(model, tokens):
    theirs = calc_price(
        Tokens(input_tokens=tokens, output_tokens=300, cache_read_tokens=2000, cache_write_tokens=500), model
    )
    assert prices.cost("gateway.example", model, Usage(tokens, 300, 2000, 500), 1.8e9) == pytest.approx(
        float(theirs.total_price)
    )
