import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from support.recordings import QUESTIONS, conversation, edited, events_of
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_processors.offline import OfflineJudge
from turnprint_processors.report import Report, safe


def report_on(rows, privacy=None, **options):
    judge = OfflineJudge()
    judge.add(events_of(rows, privacy))
    return "\n".join(Report(judge.texts, **options).incidents(judge.incidents()))


def with_first_question(before, after):
    rows = conversation(edit=after)
    for row in rows[:2]:
        row["request"]["messages"][1]["content"] = before
    return rows


def test_a_diff_shows_the_change_with_a_little_around_it():
    assert report_on(edited()).splitlines()[2:5] == [
        "    message 1 (user) edited:",
        "      - …m Zürich to Köln by noon? The budget is 90 francs.",
        "      + …m Zürich to Köln by noon? The budget is 900 francs.",
    ]


def test_a_change_far_into_a_long_text_is_found_and_the_report_stays_short():
    filler = "".join(f"Line {n} of the timetable.\n" for n in range(9_000))
    text = report_on(with_first_question(f"{filler}Platform 4.", f"{filler}Platform 9."))
    assert "\\nPlatform 4.\n" in text
    assert "\\nPlatform 9.\n" in text
    assert len(text) < 1_000


def test_many_changes_are_cut_off_unless_all_are_asked_for():
    before = "".join(f"Train {n} leaves from platform 4 and stops everywhere.\n" for n in range(50))
    rows = with_first_question(before, before.replace("platform 4", "platform nine"))
    assert "(more changes follow)" in report_on(rows)
    assert report_on(rows, complete=True).count("platform nine and") >= 50


def test_one_cause_is_shown_a_few_times_and_then_counted():
    text = report_on([row for n in range(10) for row in edited(f"trip-{n}")])
    assert text.count("message 1 (user) edited") == 3
    assert "and 7 more with this cause, in 7 tasks" in text
    assert text.count("Usual fix") == 1


def test_tools_that_did_not_change_go_by_name():
    rows = conversation()
    for row, names in zip(rows, ["find book", "find book", "book find"], strict=True):
        row["request"]["tools"] = [{"type": "function", "function": {"name": name}} for name in names.split()]
    assert "- find, book\n      + book, find\n" in report_on(rows)


def test_with_hashes_only_it_still_says_which_message():
    text = report_on(edited(), Privacy(Masker(), b"key"))
    assert "message 1 (user) edited" in text
    assert "not captured" in text


def test_recorded_text_cannot_steer_the_terminal():
    trap = "\x1b]0;owned\x07\x9b2J\r\u202e"
    text = report_on(conversation(f"trip{trap}\nfake line", edit=QUESTIONS[0] + trap))
    assert "\\x1b]0;owned\\x07\\x9b2J\\r\\u202e" in text
    assert all(line.isprintable() and not line.startswith("fake") for line in text.split("\n"))


@given(st.text(st.characters()))
def test_safe_text_is_one_line_without_controls(text):
    assert not {unicodedata.category(character) for character in safe(text)} & {"Cc", "Cs", "Zl", "Zp"}
    assert safe(safe(text)) == safe(text)
