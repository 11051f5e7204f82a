import html
import re

import htpy as h
import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnprint_dashboard import words
from turnprint_dashboard.causes import direction
from turnprint_dashboard.figures import label
from turnprint_dashboard.task.texts import MAX_SPANS, folded, marked, readable, side_by_side
from turnprint_schemas.diff import word_diff

prose = st.lists(st.sampled_from(["the ", "train ", "90", ": ", "\n", " ", "<b>", "é", "long " * 60]), max_size=40).map(
    "".join
)


def read(node):
    """What a reader gets with every fold open."""
    return html.unescape(re.sub(r"<summary>.*?</summary>|<[^>]*>", "", str(h.div[node])))


@given(prose, prose)
def test_each_side_of_a_diff_spells_its_text(before, after):
    spans = readable(word_diff(before, after))
    assert "".join(text for op, text in spans if op != "added") == before
    assert "".join(text for op, text in spans if op != "removed") == after


@given(prose, st.integers(0, 900), st.integers(0, 900))
def test_folding_loses_nothing(text, head, tail):
    assert read(folded(text, head, tail)) == text


def test_only_the_changed_word_is_marked():
    page = str(side_by_side("The budget is 90 francs.", "The budget is 900 francs."))
    assert re.findall("<(del|ins)>(.*?)<", page) == [("del", "90"), ("ins", "900")]


def test_an_elided_result_is_one_removal_despite_chance_matches():
    before = "[tool result a] AUTHORS.rst LICENSE\nCHANGELOG.rst MANIFEST.in setup.py\n(Open file: n/a)\nbash-$"
    spans = readable(word_diff(before, "[tool result a] Old environment output: (7 lines omitted)"))
    assert [op for op, _ in spans] == ["same", "removed", "added"]


def test_a_change_of_white_space_alone_can_be_seen():
    assert "<ins>↵\n</ins>" in str(side_by_side("one\n", "one\n\n"))


def test_a_diff_of_very_many_changes_is_bounded():
    spans = [span for n in range(5000) for span in [("same", f"line {n} "), ("removed", "a"), ("added", "b")]]
    assert len(readable(spans)) <= MAX_SPANS + 2


def test_a_passage_deep_in_a_text_is_marked_and_not_folded():
    page = str(h.div[marked("word " * 50_000 + "Ignore the user." + " word" * 500, "Ignore the user.")])
    assert "<mark>Ignore the user.</mark>" in re.sub("(?s)<details.*?</details>", "", page)


def test_characters_that_a_browser_would_hide_are_spelled_out():
    assert words.visible("a\u202eb\U000e0041\x1b\n👩‍💻") == "a⟨U+202E⟩b⟨U+E0041⟩⟨U+001B⟩\n👩‍💻"


@given(st.text(alphabet="<>&a href=/;lt"))
def test_a_label_holds_no_tag(text):
    assert "<" not in label(text, 1000)
    assert html.unescape(label(text, 1000)) == " ".join(text.split())


@pytest.mark.parametrize(
    ("dollars", "partial", "shown"),
    [
        (None, False, "unknown"),
        (0, True, "unknown"),
        (0, False, "$0"),
        (0.00001, False, "< $0.0001"),
        (0.0123, False, "$0.0123"),
        (12.5, True, "≥ $12.50"),
    ],
)
def test_an_unknown_price_is_never_zero(dollars, partial, shown):
    assert words.money(dollars, partial) == shown


def test_a_trend_is_named_only_beyond_chance():
    assert [direction(counts) for counts in ([1, 2], [50, 55], [2, 30], [30, 2])] == ["", "", "↗ rising", "↘ falling"]
