import json

import pytest

from support.recordings import conversation, edited

AGENT_TESTS = f"""
import json, sys, pytest, turnprint

def run(rows):
    for row in json.loads(rows):
        turnprint.record(row["request"], row["response"], url=row["url"])

CLEAN, EDITED = {json.dumps(conversation())!r}, {json.dumps(edited())!r}

def test_nothing_heavy_is_loaded_before_use():
    assert not {{"turnprint.testing", "turnprint.calls", "turnprint_processors"}} & set(sys.modules)

def test_clean(append_only):
    run(CLEAN)

def test_edited(append_only):
    run(EDITED)

def test_no_calls(append_only):
    pass

def test_own_failure(append_only):
    run(EDITED)
    assert "seat" == "berth"

@pytest.mark.rewrites_history("edited", reason="the user corrects the budget")
def test_opted_out(append_only):
    run(EDITED)

@pytest.mark.rewrites_history
def test_opted_out_without_reason(append_only):
    run(EDITED)

def test_unwatched():
    run(EDITED)

def test_unrelated():
    pass
"""


@pytest.fixture
def run_pytest(pytester, monkeypatch):
    """Loads the plugin by its entry point, and no other."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(test_agent=AGENT_TESTS)
    return lambda *options: pytester.runpytest_subprocess("-p", "turnprint", "--strict-markers", "-Werror", *options)


def test_the_fixture_fails_the_test_itself_with_a_diff(run_pytest):
    result = run_pytest()
    result.assert_outcomes(passed=5, failed=3, errors=1)
    result.stdout.fnmatch_lines(
        [
            "*rewrites_history: say why*",
            "*_ test_edited _*",
            "history was not append-only: edited (3 calls checked)",
            "*- *The budget is 90 francs.",
            "*+ *The budget is 900 francs.",
            "*_ test_no_calls _*",
            "no model call was seen*",
            "*_ test_own_failure _*",
            "E*assert 'seat' == 'berth'*",
            "*- Turnprint -*",
            "*+ *The budget is 900 francs.",
        ]
    )


@pytest.mark.parametrize("switch", [["--append-only"], ["-o", "append_only=true"]])
def test_a_switch_watches_every_test(run_pytest, switch):
    result = run_pytest(*switch, "-k", "unwatched or unrelated")
    result.assert_outcomes(passed=1, failed=1, deselected=7)
    result.stdout.fnmatch_lines(["FAILED*test_unwatched*"])
