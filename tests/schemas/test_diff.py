from hypothesis import given
from hypothesis import strategies as st

from turnprint_schemas.diff import common_prefix, word_diff

texts = st.text("ab \n.é", max_size=60)


@given(texts, texts)
def test_a_diff_spells_both_texts(before, after):
    spans = word_diff(before, after)
    assert "".join(text for op, text in spans if op != "added") == before
    assert "".join(text for op, text in spans if op != "removed") == after


def test_a_changed_word_is_marked_alone():
    spans = word_diff("Order forty spokes today.", "Order ten spokes today.")
    assert spans == [("same", "Order "), ("removed", "forty"), ("added", "ten"), ("same", " spokes today.")]


def test_large_repetitive_texts_are_compared():
    before, after = "start " + "a b " * 200_000 + "end", "begin " + "b a a " * 100_000 + "stop"
    assert "".join(text for op, text in word_diff(before, after) if op != "added") == before


@given(texts, texts, st.integers(1, 4))
def test_common_prefix(before, after, step):
    shared = next(
        (n for n, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), min(len(before), len(after))
    )
    assert common_prefix(before, after, step) == shared // step
