import zstandard
from hypothesis import given
from hypothesis import strategies as st

from turnprint_schemas.codec import MAX_DEAD_LETTERS, MAX_UNPACKED_BYTES, pack, unpack
from turnprint_schemas.events import Task

texts = st.text(st.characters(codec="utf-8"), min_size=1)


@given(st.lists(st.builds(Task, id=texts, task_id=texts, time=st.floats(0, 4e9), goal=texts)))
def test_events_come_back_as_they_were_packed(events):
    assert [event for batch in pack(events) for event in unpack(batch)[0]] == events


def test_a_broken_or_later_event_is_a_dead_letter_and_its_neighbours_live():
    good = b'{"event":"task","id":"1","task_id":"t","time":1}'
    later = b'{"event":"task","v":2,"id":"2","task_id":"t","time":1}'
    events, dead = unpack(zstandard.compress(b"\n".join([b"\xff{", good, later])))
    assert events == [Task("1", "t", 1.0)]
    assert [letter.payload for letter in dead] == [b"\xff{", later]
    assert "$.v" in dead[1].reason


def test_a_batch_that_is_no_frame_or_unpacks_too_far_is_one_dead_letter():
    for batch in (b"", b"plain text", zstandard.compress(b" " * (MAX_UNPACKED_BYTES + 1))):
        events, [letter] = unpack(batch)
        assert (events, letter.payload) == ([], batch)


def test_a_batch_of_nothing_but_junk_is_kept_in_few_dead_letters():
    _, dead = unpack(zstandard.compress(b"x\n" * 1_000_000))
    assert len(dead) == MAX_DEAD_LETTERS + 1
    assert sum(letter.payload.count(b"x") for letter in dead) == 1_000_000
