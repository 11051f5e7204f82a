"""The examples on the pages about recordings, tests, other languages and the command line."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import msgspec

from support.recordings import edited, events_of
from turnprint.readers.rows import CallRow, StageRow
from turnprint_infra.cli import COMMANDS
from turnprint_schemas.settings.alerts import AlertSettings

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text("utf-8")


def blocks(name, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)
    assert found
    return found


def but_summaries(text):
    """Their wording is the detectors' own business."""
    return re.sub(r"(?m)^  Call \d.*", "", text)


def test_the_published_schema_is_current(command):
    assert json.loads(page("recording.schema.json")) == json.loads(command("schema").out), "run `turnprint schema`"


def test_the_schema_takes_rows_and_events_and_no_other():
    validator = jsonschema.Draft202012Validator(json.loads(page("recording.schema.json")))
    rows = [*edited(), *map(json.loads, blocks("recordings.md", "jsonl")[0].splitlines())]
    assert all(map(validator.is_valid, [*rows, *json.loads(msgspec.json.encode(events_of(rows)))]))
    assert not any(map(validator.is_valid, [{"task_id": "t"}, {"request": {}}, {"event": "call", "id": "1"}]))


def test_the_recording_gives_the_output_shown(command, saved, monkeypatch):
    monkeypatch.chdir(saved(blocks("recordings.md", "jsonl")[0], "trip.jsonl").parent)
    shown = blocks("recordings.md", "console")[0].removeprefix("$ turnprint check trip.jsonl\n")
    assert but_summaries(command("check", "trip.jsonl").out) == but_summaries(shown)


def test_the_examples_of_tests_pass_and_fail_as_shown(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(test_agent="\n".join(blocks("testing.md", "python")))
    result = pytester.runpytest_subprocess("-p", "turnprint", "--append-only")
    result.assert_outcomes(passed=5, failed=1)
    assert but_summaries(blocks("testing.md", "text")[0]) in but_summaries(result.stdout.str())


def test_the_row_for_curl_is_read():
    assert events_of(shlex.split(blocks("other-languages.md", "sh")[0])[-1].encode())[-1].task_id == "ticket-4711"


def test_the_queries_run(command, store_url, processor):
    processor.process(events_of(edited("ticket-4711")), [])
    lines = [shlex.split(line)[1:] for block in blocks("cli.md", "sh") for line in block.splitlines()]
    outcomes = [command(*words, "--clickhouse", store_url) for words in lines if words[0] in ("sql", "incidents")]
    assert [(outcome.code, bool(outcome.out)) for outcome in outcomes] == [(0, False)] + [(0, True)] * 4


def test_every_command_field_and_setting_is_described():
    assert all(f"`{name}`" in page("cli.md") for name in COMMANDS)
    assert all(f"`{name}`" in page("recordings.md") for name in CallRow.__struct_fields__ + StageRow.__struct_fields__)
    names = [name for name in AlertSettings.__struct_fields__ if not name.startswith(("home", "clickhouse"))]
    assert all(f"`TURNPRINT_{name.upper()}`" in page("alerts.md") for name in names)
