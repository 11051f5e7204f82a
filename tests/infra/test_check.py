import gzip
import subprocess
import sys

import pytest

from support.recordings import as_lines, conversation, edited

HUNG = {"task_id": "trip", "stage": "book", "start": "2026-03-14T09:00:00Z", "end": None, "timeout": 30}
GOAL = "Plan a rail trip from Zürich to Köln for the curator, with a budget of 90 francs."
RECIPE = (
    "Preheat the oven, as they do in Santiago and Galicia. "
    "Whisk the butter, sugar and eggs, then fold in the flour and the almonds. Bake the almond cake "
    "for forty minutes, until the cake is golden. Dust the cake with sugar, and serve the almond cake with whipped "
    "cream. Butter the tin well, as almond cake sticks to the tin, and sift the flour and sugar twice."
)


def test_a_clean_file_exits_with_0_and_says_that_history_was_intact(command, saved):
    path = saved(conversation())
    assert command("check", path) == (0, "Checked 3 calls: no incidents. No history was rewritten.\n", "")
    assert command("check", "--json", path) == (0, "", "")


def test_an_incident_exits_with_1_and_names_its_file_and_line(command, saved):
    path = saved("\n" + as_lines(edited()))
    outcome = command("check", "--json", path)
    [incident] = outcome.rows()
    assert outcome.code == 1
    assert incident.pop("summary").startswith("Call 3")
    assert incident.pop("severity") in ("warning", "critical")
    assert incident == {
        "file": str(path),
        "line": 4,
        "task_id": "trip",
        "kind": "edited",
        "stage": None,
        "resource": None,
    }
    assert command("check", path).out.startswith(f"{path}:4: ")


def test_a_deliberate_rewrite_is_info_and_exits_with_0(command, saved):
    rows = edited()
    rows[2]["expected_rewrite"] = "the user corrected the budget"
    outcome = command("check", "--json", saved(rows))
    assert (outcome.code, [incident["severity"] for incident in outcome.rows()]) == (0, ["info"])


def test_calls_and_stages_may_share_a_file(command, saved):
    found = command("check", "--json", saved([HUNG, *edited()])).rows()
    assert [(one["line"], one["kind"], one["stage"]) for one in found] == [(1, "stalled", "book"), (4, "edited", None)]


def test_each_file_is_judged_by_itself(command, saved):
    rows = edited()
    assert command("check", saved(rows[:2], "one.jsonl"), saved(rows[2:], "two.jsonl")).code == 0


def test_bad_input_exits_with_2_and_the_rest_is_still_checked(command, saved, tmp_path):
    path = saved('{"task_id": \n' + as_lines(edited()))
    outcome = command("check", "--json", tmp_path / "missing", tmp_path, path)
    assert outcome.code == 2
    assert outcome.err.splitlines() == [
        f"{tmp_path}/missing: No such file or directory",
        f"{tmp_path}: Is a directory",
        f"{path}:1: not valid JSON: it ends too early",
    ]
    assert [incident["line"] for incident in outcome.rows()] == [4]
    assert "No history was rewritten" not in command("check", saved(as_lines(conversation()) + "oops")).out


def test_an_empty_file_is_not_called_clean(command, saved):
    assert command("check", saved("")).out == "Found no model call and no stage run to check.\n"


def test_goal_drift_goes_by_words_where_its_model_is_missing(command, saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "turnprint_processors.guard.embedder", None)
    artifacts = {"ask": GOAL, "plan": GOAL * 3, "book": RECIPE}
    path = saved(
        [{"task_id": "trip", "stage": name, "goal": GOAL, "artifact": text} for name, text in artifacts.items()]
    )
    outcome = command("check", "--json", path)
    assert [incident["kind"] for incident in outcome.rows()] == ["goal_drift"]
    assert "words alone" in outcome.err
    assert command("check", "--json", "--no-model", path) == (1, outcome.out, "")


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_it_reads_a_pipe_with_the_plain_install_in_any_locale(monkeypatch, encoding):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    program = """
import sys
sys.modules.update(dict.fromkeys(["clickhouse_connect", "rich", "aiohttp", "numpy", "torch", "opentelemetry", "yaml"]))
from turnprint_infra.cli import main
sys.exit(main())"""
    packed = gzip.compress(as_lines(edited()).encode())
    done = subprocess.run([sys.executable, "-c", program, "check", "-"], input=packed, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"900 francs" in done.stdout
