from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import vcr

import turnprint
from support.provider import Answer
from support.recordings import conversation, edited
from turnprint.testing import HistoryRewritten, HistoryUnseen, append_only


@pytest.fixture
def replay(provider):
    client = openai.OpenAI(base_url=provider.url, api_key="none", max_retries=0)

    def send(rows):
        for row in rows:
            provider.script.append(Answer(row["response"]["choices"][0]["message"]["content"]))
            client.chat.completions.create(**row["request"])

    return send


def test_an_append_only_agent_passes_and_leaves_nothing_behind(replay, tmp_path):
    with append_only() as history:
        replay(conversation())
    assert history.incidents == []
    assert not (tmp_path / "home").exists()


def test_an_edit_fails_with_its_diff_and_call_site(replay):
    with pytest.raises(HistoryRewritten) as failure, append_only():
        replay(edited())
    text = str(failure.value)
    assert text.startswith("history was not append-only: edited (3 calls checked)")
    assert "- …Zürich to Köln by noon? The budget is 90 francs." in text.replace("m Z", "Z").replace("… ", "…")
    assert "The budget is 900 francs." in text
    assert "test_testing.py:" in text


def test_calls_on_other_threads_count(replay):
    first, second, third = edited()
    with pytest.raises(HistoryRewritten), append_only(), ThreadPoolExecutor() as pool:
        replay([first, second])
        pool.submit(replay, [third]).result()


def test_calls_that_vcr_plays_back_count(replay, provider, tmp_path):
    for _ in "record", "play back":
        with pytest.raises(HistoryRewritten), vcr.use_cassette(str(tmp_path / "trip.yaml")), append_only():
            replay(edited())
    assert len(provider.requests) == 3


def test_a_rewrite_that_is_expected_or_allowed_passes(replay):
    *before, last = edited()
    with append_only() as history:
        replay(before)
        with turnprint.expected("the user corrected the budget"):
            replay([last])
    assert [incident.severity for incident in history.incidents] == ["info"]
    with append_only() as history:
        history.allow("edited", reason="the user corrected the budget")
        replay(edited())


def test_allowing_one_kind_allows_no_other(replay):
    with pytest.raises(HistoryRewritten), append_only() as history:
        history.allow("dropped", reason="a sliding window")
        replay(edited())


@pytest.mark.parametrize(
    ("kind", "reason", "message"), [("edited", " ", "say why"), ("editted", "typo", "choose from")]
)
def test_an_opt_out_needs_a_reason_and_a_real_kind(kind, reason, message):
    with pytest.raises(ValueError, match=message), append_only() as history:
        history.allow(kind, reason=reason)


def test_a_block_without_calls_does_not_pass():
    with pytest.raises(HistoryUnseen, match="no model call"), append_only():
        pass


def test_the_blocks_own_error_wins_and_gets_the_diff_as_a_note(replay):
    with pytest.raises(KeyError) as failure, append_only():
        replay(edited())
        raise KeyError("seat")
    assert "900 francs" in failure.value.__notes__[0]
