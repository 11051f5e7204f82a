import pytest

from support.agents import TOKEN
from support.recordings import as_lines, conversation, edited, events_of
from support.store import snapshot
from turnprint_infra.cli import import_
from turnprint_schemas.events import Call

UNTIMED = [{**row, "time": None} for row in edited()] + [{"task_id": "trip", "stage": "book"}] * 2


@pytest.fixture(autouse=True)
def collector(inbox, monkeypatch):
    monkeypatch.setenv("TURNPRINT_URL", inbox.url)
    monkeypatch.setenv("TURNPRINT_TOKEN", TOKEN)


def test_it_sends_every_row_and_exits_with_0_although_there_are_incidents(command, saved, inbox):
    assert command("import", saved(edited())) == (0, "Imported 3 calls.\n", "")
    assert inbox.events() == events_of(edited())


def test_importing_twice_changes_nothing_even_without_times_or_ids(command, saved, inbox, store):
    from turnprint_processors.processor import Processor

    snapshots = []
    for path in saved(UNTIMED), saved(as_lines(UNTIMED, sort_keys=True).encode("utf-8-sig"), "resaved.jsonl"):
        inbox.batches.clear()
        assert command("import", path).out == "Imported 3 calls and 2 stage runs.\n"
        Processor(store).process(inbox.events(), [])
        snapshots.append(snapshot(store.client))
    assert snapshots[0] == snapshots[1]
    assert [len(snapshots[1][view]) for view in ("calls", "stages", "incidents")] == [3, 2, 1]


def test_a_broken_line_is_reported_and_the_others_arrive(command, saved, inbox):
    path = saved("oops\n" + as_lines(conversation()))
    outcome = command("import", path)
    assert (outcome.code, outcome.err) == (2, f"{path}:1: not a JSON object\n")
    assert len(inbox.events(Call)) == 3


def test_with_hashes_no_text_is_sent(command, saved, inbox):
    assert command("import", "--capture", "hashes", saved(conversation())).code == 0
    assert len(inbox.events(Call)) == 3
    assert "Basel" not in repr(inbox.events())


def test_a_long_file_arrives_in_order_through_an_outage(command, saved, inbox, monkeypatch):
    rows = [{"task_id": "trip", "stage": "book", "seq": n, "artifact": f"{n} " * 9_000} for n in range(90)]
    statuses = iter([200, 200, 503, 503])
    monkeypatch.setattr(inbox.answering, "wait", lambda _: setattr(inbox, "status", next(statuses, 200)))
    assert command("import", saved(rows)).code == 0
    assert len(inbox.batches) > 3
    assert [stage.seq for stage in inbox.events()] == list(range(90))


def test_it_finds_the_running_up_and_sends_it_large_batches(command, saved, inbox, monkeypatch, tmp_path):
    monkeypatch.delenv("TURNPRINT_URL")
    (tmp_path / "home").mkdir()
    inbox.announce(tmp_path / "home")
    assert command("import", saved([{"task_id": "trip", "stage": "book", "artifact": "x " * 9_000}] * 500)).code == 0
    assert (len(inbox.events()), len(inbox.batches)) == (500, 3)  # the first only checks the token


def test_it_fails_if_the_pipeline_does_not_hold_the_rows(command, saved, inbox, monkeypatch):
    statuses = iter([200])
    monkeypatch.setattr(inbox.answering, "wait", lambda _: setattr(inbox, "status", next(statuses, 503)))
    monkeypatch.setattr(import_, "_PAUSES", (0,))
    outcome = command("import", saved(conversation()))
    assert (outcome.code, outcome.out) == (2, "")
    assert "safe to import again" in outcome.err


def test_it_says_what_to_start_or_set(command, saved, monkeypatch):
    monkeypatch.setenv("TURNPRINT_TOKEN", "wrong")
    assert "refuses the token" in command("import", saved(conversation())).err
    monkeypatch.delenv("TURNPRINT_URL")
    assert "start `turnprint up`" in command("import", saved(conversation())).err
