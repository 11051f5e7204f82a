"""`turnprint sql` and `turnprint incidents`."""

import csv
import io
import json
import subprocess
import sys

import pytest

from support.recordings import edited, events_of

ODD = "it's \\ \t odd \x1b[2J\x9b\u202e"
HUNG = {"task_id": "other", "stage": "book", "pipeline": "travel", "start": "2026-03-15T09:00:00Z", "timeout": 30}
TRAP = r"SELECT '=1+1' AS `=sum`, -2 AS n, NULL AS nothing, 'a\x1b[2J\xc2\x9b\n[bold]b' AS text, unhex('ff') AS raw"


@pytest.fixture(autouse=True)
def stored(store_url, monkeypatch):
    monkeypatch.setenv("TURNPRINT_CLICKHOUSE", store_url)
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture
def incidents(processor):
    processor.process(events_of([*edited(), *edited(ODD), HUNG]), [])
    processor.settle()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT number, 'a;b -- c' FROM numbers(2)",
        "-- it's a comment\n  select number, 'a;b -- c' from numbers(2) /* FORMAT CSV */; -- the end",
        "WITH 'a;b -- c' AS format SELECT number, format FROM numbers(2) ORDER BY number, format DESC",
    ],
)
def test_in_a_pipe_rows_are_tab_separated_with_no_header(command, query):
    assert command("sql", query) == (0, "0\ta;b -- c\n1\ta;b -- c\n", "")


def test_recorded_text_stays_text_in_every_format(command):
    outputs = {style: command("sql", "--format", style, TRAP).out for style in ("tsv", "csv", "json", "table")}
    assert not any(character in output for output in outputs.values() for character in "\x1b\x9b")
    assert outputs["tsv"] == "=1+1\t-2\t\\N\ta\\x1b[2J\\xc2\\x9b\\n[bold]b\t\\xff\n"
    header, row = csv.reader(io.StringIO(outputs["csv"]))
    assert (header[0], row[:4]) == ("'=sum", ["'=1+1", "-2", "", "a\\x1b[2J\\x9b\n[bold]b"])
    assert list(json.loads(outputs["json"]).values())[:4] == ["=1+1", -2, None, "a\x1b[2J\x9b\n[bold]b"]
    assert "a\\x1b[2J\\x9b\\n[bold]b" in outputs["table"]


def test_a_terminal_gets_a_table_that_fits(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    lines = command("sql", "SELECT number FROM system.numbers LIMIT 1000000000").out.splitlines()
    assert (lines[0].strip(), lines[-2].strip()) == ("number", "999")
    assert "first 1,000 rows" in lines[-1]
    wide = command("sql", "SELECT " + ", ".join(f"{n} AS column_{n}" for n in range(40))).out
    assert ["column_39", "39"] in [line.split() for line in wide.splitlines()]


def test_an_empty_result(command):
    query = "SELECT task_id, model FROM calls"
    assert [command("sql", *style, query).out for style in ([], ["--json"], ["--csv"])] == ["", "", "task_id,model\n"]


def test_a_query_may_name_its_own_format_or_give_no_rows(command):
    assert command("sql", "SELECT 1 AS a FORMAT CSVWithNames;").out == '"a"\n1\n'
    assert command("sql", "CREATE VIEW mine AS SELECT 7") == (0, "", "")
    assert command("sql", "SELECT * FROM mine").out == "7\n"
    assert command("sql", "DROP VIEW mine").code == 0


@pytest.mark.parametrize("style", ["tsv", "csv"])
def test_a_query_that_fails_late_does_not_pass_for_whole(command, style):
    query = "SELECT repeat('x', 1000), throwIf(number = 9000) FROM numbers(10000) SETTINGS max_block_size = 500"
    assert command("sql", "--format", style, query).code == 2


def test_errors_are_plain(command, monkeypatch):
    outcome = command("sql", "SELECT nothing FROM calls")
    assert (outcome.code, outcome.out, "nothing" in outcome.err) == (2, "", True)
    assert "not a kind" in command("incidents", "--kind", "editted").err
    assert "needs a unit" in command("incidents", "--since", "30").err
    monkeypatch.delenv("TURNPRINT_CLICKHOUSE")
    assert all("start `turnprint up`" in command(*words).err for words in (["sql", "SELECT 1"], ["incidents"]))


def test_incidents_are_filtered(command, incidents):
    def tasks(*options):
        return sorted(row["task_id"] for row in command("incidents", "--json", *options).rows())

    assert tasks() == [ODD, "other", "trip"]
    assert tasks("--task", ODD, "--task", "other") == [ODD, "other"]
    assert tasks("--kind", "history") == [ODD, "trip"]
    assert tasks("--kind", "stalled,loop", "--severity", "critical") == ["other"]
    assert tasks("--pipeline", "travel", "--stage", "book") == ["other"]
    assert tasks("--since", "2026-03-15") == tasks("--limit", "1") == ["other"]
    assert tasks("--since", "1h") == tasks("--task", "x' OR 1=1 --") == []


def test_incidents_as_rows_causes_and_diffs(command, incidents):
    time, _, kind, task_id, summary = command("incidents", "--task", "trip").out.split("\t")
    assert (time, kind, task_id, summary[:6]) == ("2026-03-14 09:02:00", "edited", "trip", "Call 3")
    [cause] = command("incidents", "--causes", "--kind", "edited", "--json").rows()
    assert (cause["incidents"], cause["tasks"]) == (2, 2)
    assert command("incidents", "--diff", "--cause", cause["cause_id"]).out.count("900 francs.\n") == 2


def test_follow_prints_what_is_there_and_then_each_new_incident_once(processor):
    processor.process(events_of(edited("first")), [])
    program = [sys.executable, "-m", "turnprint_infra", "incidents", "--follow", "--csv"]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as follower:
        try:
            rows = csv.DictReader(follower.stdout)
            assert next(rows)["task_id"] == "first"
            for task_id in "second", "third":
                processor.process(events_of(edited(task_id)), [])
                assert next(rows)["task_id"] == task_id
        finally:
            follower.terminate()


def test_a_syntax_error_keeps_its_hint_and_not_the_whole_grammar(command):
    error = command("sql", "SELCT * FROM calls").err
    assert "Maybe you meant: SELECT" in error and len(error) < 500


def test_a_mistyped_task_does_not_pass_for_a_clean_one(command, incidents):
    assert "no task nope" in command("incidents", "--task", "nope").err
    assert command("incidents", "--task", "other").err == ""
