import itertools
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from support.stories import ANTHROPIC, CHAT, FORMATS, Story, calls, result, says, user
from turnprint_processors.history.judge import TaskJudge
from turnprint_schemas.kinds import HISTORY_KINDS

seeds = st.integers(0, 2**32)
formats = st.sampled_from(FORMATS)
keys = st.sampled_from([None, b"key"])


def healthy_story(seed, wire, key=None, respell=None):
    """Interleaved conversations that only ever append, with few enough phrases that they often coincide."""
    rng, numbers = random.Random(seed), itertools.count()
    story, replies_recorded = Story(wire, key=key, respell=respell), rng.random() < 0.8

    def phrase():
        return rng.choice(["ok", "yes", "Please go on with the next part."]) if rng.random() < 0.5 else fresh()

    def fresh():
        return f"A sentence that is said only once, number {next(numbers)}."

    def sample():
        return says(phrase()) if rng.random() < 0.5 else calls(phrase(), f"call_number_{next(numbers)}")

    def opening():
        examples = [user("An example question"), says("An example of a good answer")] if rng.random() < 0.3 else []
        return rng.choice(["Research.", "Review."]), [*examples, user(phrase())]

    conversations = [opening()]
    for _ in range(rng.randrange(2, 30)):
        if rng.random() < 0.2:
            conversations.append(opening())
        index = rng.randrange(len(conversations))
        system, turns = conversations[index]
        for _ in range(rng.choice([0, 0, 0, 1, 2])):
            story.call(turns, system=system, status=429)
        samples = [sample() for _ in range(rng.choice([1, 1, 1, 3]))]
        for reply in samples:
            story.call(turns, reply if replies_recorded else None, system=system)
        grown = [[*turns, r, user(phrase()) if r.role == "says" else result(r, phrase())] for r in samples]
        rng.shuffle(grown)
        conversations[index] = system, grown.pop()
        conversations += [(system, turns) for turns in grown if rng.random() < 0.3]
    return story


def rewrites(incidents):
    return [incident.summary for incident in incidents if incident.kind in HISTORY_KINDS]


@given(seeds, formats, keys)
@settings(max_examples=300)
def test_append_only_conversations_raise_nothing(seed, wire, key):
    assert rewrites(healthy_story(seed, wire, key).incidents) == []


@given(seeds, formats)
@settings(max_examples=200)
def test_lost_events_never_look_like_a_rewrite(seed, wire):
    story, rng = healthy_story(seed, wire), random.Random(seed)
    if rng.random() < 0.5:
        story.sent = [events for events in story.sent if rng.random() > 0.2]
    else:
        story.sent = [[event for event in events if rng.random() > 0.15] for events in story.sent]
    assert rewrites(story.incidents) == []


def mutated_story(seed, wire, kind, key=None, respell=None):
    """A conversation whose last call has one mutation. Returns it with the array index of the changed message."""
    rng = random.Random(seed)
    turns = [user("Opening question with the constraints.")]
    for number in range(rng.randrange(3, 9)):
        call = calls(f"query {number}")
        exchange = [says(f"Answer number {number}, at some length."), user(f"Follow-up number {number}.")]
        turns += rng.choice([exchange, [call, result(call, f"Result number {number}.")]])
    story = Story(wire, key=key, respell=respell).tell(turns)
    if rng.random() < 0.5:
        story.tell([user("Something else entirely."), says("An answer for another agent.")], system="Other agent.")
    index = rng.randrange(len(turns) - 2)
    if kind == "edited":
        turns[index] = type(turns[index])(turns[index].role, "Other words.", turns[index].call_id)
    elif kind == "dropped":
        del turns[index]
    elif kind == "inserted":
        turns.insert(index, user("A retrieved note."))
    elif kind == "duplicated":
        turns.insert(index + 1, turns[index])
        index += 1
    elif kind == "reordered":
        index = rng.randrange(len(turns) - 4)
        turns.insert(index + 2, turns.pop(index))
    elif kind == "reply_altered":
        index = len(turns) - 2
        turns[index] = type(turns[index])(turns[index].role, "Other words.", turns[index].call_id)
    return story.call(turns, says("Done.")), index + (wire is CHAT)


kinds = st.sampled_from(["edited", "dropped", "inserted", "duplicated", "reordered", "reply_altered"])


@given(seeds, formats, kinds, keys)
@settings(max_examples=400)
def test_one_mutation_is_reported_with_its_kind_and_index(seed, wire, kind, key):
    story, index = mutated_story(seed, wire, kind, key)
    [incident] = [incident for incident in story.incidents if incident.kind != "orphaned_tool"]
    [change] = incident.changes
    assert (incident.kind, incident.event_id) == (kind, f"c{len(story.sent)}")
    assert (change.after_index if change.op == "inserted" else change.before_index) == index


def respelling(seed, wire):
    rng = random.Random(seed)

    def respell_message(message):
        message = dict(rng.sample(list(message.items()), len(message)))
        content = message.get("content")
        if isinstance(content, str) and rng.random() < 0.5:
            message["content"] = [{"type": "text", "text": content}]
        elif wire is ANTHROPIC and content[0]["type"] == "text" and rng.random() < 0.5:
            message["content"] = content[0]["text"]
        if isinstance(message.get("content"), list) and wire in (CHAT, ANTHROPIC) and rng.random() < 0.3:
            message["content"] = [block | {"cache_control": {"type": "ephemeral"}} for block in message["content"]]
        return message | {"name": None} if "name" not in message and rng.random() < 0.3 else message

    return lambda request: request | {wire.array: [respell_message(message) for message in request[wire.array]]}


@given(seeds, formats, kinds)
def test_harmless_respelling_changes_no_result(seed, wire, kind):
    plain, _ = mutated_story(seed, wire, kind)
    respelled, _ = mutated_story(seed, wire, kind, respell=respelling(seed, wire))
    assert respelled.incidents == plain.incidents
    assert healthy_story(seed, wire, respell=respelling(seed, wire)).parents == healthy_story(seed, wire).parents


@given(seeds, formats, kinds)
def test_late_and_repeated_events_give_the_same_rows(seed, wire, kind):
    story, _ = mutated_story(seed, wire, kind)
    rng = random.Random(seed)
    events = [event for sent in story.sent for event in sent for _ in range(rng.choice([1, 1, 2]))]
    rng.shuffle(events)
    judge, incidents, links = TaskJudge("task"), {}, {}
    while events:
        verdict = judge.add([events.pop() for _ in range(min(len(events), rng.randint(1, 4)))])
        incidents |= {incident.id: incident for incident in verdict.incidents}
        links |= {call.id: link for call, link in verdict.links}
    standing = {id_: incident for id_, incident in incidents.items() if incident.state != "withdrawn"}
    assert standing == judge.incidents == {incident.id: incident for incident in story.incidents}
    assert links == {call.id: link for call, link in story.verdict().links}
