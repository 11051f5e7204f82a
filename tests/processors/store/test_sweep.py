import itertools

import pytest
from msgspec.structs import replace

from support.store import empty
from support.stored_traffic import (
    ANSWER,
    QUESTION,
    START,
    events_of,
    leak,
    offline_incidents,
    origin,
    rows,
    stamped,
    stored_incidents,
)
from support.stories import Story, says, user
from turnprint_processors.processor import Processor
from turnprint_schemas.events import Call


def test_a_leak_is_found_whichever_side_comes_last_and_on_whichever_worker(store, client):
    for stories in itertools.permutations([origin(), leak()]):
        empty(client)
        for story in stories:
            Processor(store).process(events_of(story))
        assert rows(client, "SELECT task_id, kind FROM incidents") == [("leak", "cross_task_leak")]


@pytest.mark.parametrize("restarted", [False, True])
def test_a_leak_is_withdrawn_when_the_task_turns_out_to_have_made_the_exchange_itself(
    store, processor, client, restarted
):
    own = Story(task_id="own", clock=START + 50).tell([QUESTION, ANSWER, user("Thanks."), says("Welcome.")])
    events = [replace(event, previous="") if isinstance(event, Call) else event for event in events_of(own)]
    late = next(event for event in events if isinstance(event, Call))
    processor.process([*events_of(origin()), *(event for event in events if event is not late)])
    assert rows(client, "SELECT kind FROM incidents") == [("cross_task_leak",)]
    (Processor(store) if restarted else processor).process([late])
    assert rows(client, "SELECT kind FROM incidents") == []


@pytest.mark.parametrize("order", [range(9), range(8, -1, -1), [4, 8, 0, 7, 6, 5, 3, 1, 2]])
def test_a_varying_prompt_is_judged_as_check_does_after_every_arrival(store, client, order):
    workers, seen = itertools.cycle([Processor(store), Processor(store)]), []
    for number in order:
        seen += (events := events_of(stamped(number)))
        next(workers).process(events)
        assert stored_incidents(client) == offline_incidents(seen)
    assert len(stored_incidents(client)) == 8
