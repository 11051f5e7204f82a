from hypothesis import given
from hypothesis import strategies as st

from turnprint_dashboard.task.history_map import cells
from turnprint_schemas.findings import Change


def change(op, before, after):
    return Change(op, before, after, "", "")


@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from("abc")))
def test_what_is_appended_is_new_even_if_it_repeats_a_message(earlier, added):
    assert cells(earlier + added, earlier, []) == ["kept"] * len(earlier) + ["new"] * len(added)


@given(st.lists(st.sampled_from(["kept", "edited", "dropped"])), st.integers(0, 3))
def test_every_change_shows_in_its_place(states, appended):
    earlier = [f"old {n}" for n in range(len(states))]
    history, changes = [], []
    for n, state in enumerate(states):
        if state != "kept":
            changes.append(change(state, n, -1 if state == "dropped" else len(history)))
        if state != "dropped":
            history.append(earlier[n] if state == "kept" else f"edited {n}")
    history += [f"new {n}" for n in range(appended)]
    assert cells(history, earlier, changes) == states + ["new"] * appended


def test_a_summary_stands_beside_what_it_replaced():
    changes = [change("dropped", 1, -1), change("dropped", 2, -1), change("inserted", -1, 1)]
    assert cells("aSde", "abcd", changes) == ["kept", "dropped", "dropped", "inserted", "kept", "new"]


def test_a_message_that_was_only_spelled_anew_is_kept():
    assert cells("aBcd", "abc", []) == ["kept", "kept", "kept", "new"]


def test_a_change_beside_the_array_touches_no_message():
    assert cells("ab", "a", [change("edited", -1, -1), change("dropped", -1, -1)]) == ["kept", "new"]
