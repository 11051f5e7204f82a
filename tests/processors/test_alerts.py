import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.processes import eventually
from support.provider import LocalServer, QuietHandler
from support.recordings import edited, events_of
from turnprint_processors.alerts import ledger
from turnprint_processors.alerts.sender import MAX_AT_ONCE, AlertSender
from turnprint_schemas.connection import StoreError
from turnprint_schemas.findings import Incident
from turnprint_schemas.settings.alerts import AlertSettings


class Handler(QuietHandler):
    def do_POST(self):
        hook, alert = self.server.owner, json.loads(self.body())
        refused = hook.refuses(self.path, alert)
        if not refused:
            hook.alerts.append({"path": self.path, **alert})
        self.respond(500 if refused else 200)


@pytest.fixture
def hook():
    with LocalServer(Handler) as server:
        server.alerts, server.refuses = [], lambda path, alert: False
        server.address = f"json://127.0.0.1:{server.port}"
        yield server


@pytest.fixture
def sender(store, hook):
    def new(**options):
        defaults = {
            "alert_urls": f"{hook.address}/a",
            "dashboard_url": "http://127.0.0.1:7434/",
            "alert_interval": 1e-6,
        }
        return AlertSender(AlertSettings.load(**defaults | options), store)

    return new


@pytest.fixture
def report(store):
    def write(*causes, kind="dropped", severity="warning", task_id="trip", **fields):
        common = {"task_id": task_id, "kind": kind, "severity": severity, "time": time.time(), "event_id": "", **fields}
        store.write_incidents([Incident(id=cause, cause=cause, summary="", **common) for cause in causes], "test")

    return write


def mark(client, word):
    client.command(
        f"INSERT INTO cause_mark_rows (cause_id, mark, covers) SELECT cause_id, '{word}', last_seen FROM causes"
    )


def test_a_cause_alerts_once_with_a_link_and_no_recorded_text(sender, hook, processor, client):
    processor.process(events_of(edited("ticket-1")), [])
    assert sender().send_due()
    processor.process(events_of(edited("ticket-2")), [])
    assert sender().send_due()  # as after a restart
    [alert] = hook.alerts
    assert alert["title"].endswith("Message edited")
    cause_id = client.query("SELECT cause_id FROM causes").first_row[0]
    assert alert["message"].endswith(f"http://127.0.0.1:7434/incidents?cause={cause_id}")
    assert not any(word in repr(alert) for word in ("francs", "900", "ticket-1"))


def test_a_resolved_cause_alerts_again_only_when_it_comes_back(sender, hook, report, client):
    report("trimmed")
    sender().send_due()
    mark(client, "resolved")
    sender().send_due()
    assert len(hook.alerts) == 1
    for task_id in "second", "third":
        report("trimmed", task_id=task_id)
        sender().send_due()
    assert [alert["title"].endswith("is back") for alert in hook.alerts] == [False, True]
    mark(client, "expected")
    report("trimmed", task_id="fourth")
    sender().send_due()
    assert len(hook.alerts) == 2


def test_a_condition_that_ended_alerts_again_after_a_quiet_time(sender, hook, report, monkeypatch):
    for task_id, state in ("first", "open"), ("first", "resolved"), ("second", "open"):
        report("queue before draft", kind="queue_growth", task_id=task_id, state=state)
        sender().send_due()
    assert len(hook.alerts) == 1
    monkeypatch.setattr(ledger, "QUIET_SECONDS", 0)
    sender().send_due()
    sender().send_due()
    assert [alert["title"].endswith("is back") for alert in hook.alerts] == [False, True]


def test_severity_and_kind_choose_what_alerts(sender, hook, report):
    report("slight", severity="info")
    report("trimmed")
    report("orphan", kind="orphaned_tool", severity="critical")
    report("hung", kind="stalled", severity="critical")
    sender(alert_severity="critical", alert_kinds="history, loop").send_due()
    assert [(alert["message"].split("\n")[0], alert["type"]) for alert in hook.alerts] == [("orphan", "failure")]
    sender().send_due()
    assert [alert["message"].split("\n")[0] for alert in hook.alerts] == ["orphan", "hung", "trimmed"]


def test_a_target_that_fails_is_tried_again_and_the_other_hears_once(sender, hook, report):
    report("trimmed")
    hook.refuses = lambda path, alert: path == "/down"
    both = sender(alert_urls=f"{hook.address}/down, {hook.address}/up")
    assert not both.send_due()
    assert not both.send_due()
    hook.refuses = lambda path, alert: False
    assert both.send_due()
    assert [alert["path"] for alert in hook.alerts] == ["/up", "/down"]


def test_an_alert_that_is_always_refused_holds_up_no_other(sender, hook, report):
    report("refused", severity="critical")
    report("trimmed")
    hook.refuses = lambda path, alert: "refused" in alert["message"]
    one = sender()
    assert [one.send_due(), one.send_due()] == [False, False]
    assert len(hook.alerts) == 1


def test_an_alert_is_not_repeated_when_the_store_fails_just_after_it(sender, hook, report, monkeypatch):
    def fail(self, target, causes):
        if causes:
            raise StoreError("the store is away")

    report("trimmed")
    one = sender()
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(ledger.Ledger, "record", fail)
        one.send_due()
    assert one.send_due()
    assert len(hook.alerts) == 1


def test_senders_that_race_send_each_alert_once(sender, hook, report):
    report(*(f"cause {n}" for n in range(6)))
    senders = [sender(alert_interval=0.2) for _ in range(3)]
    together = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(lambda one=one: (together.wait(), one.run())) for one in senders]
        try:
            eventually(lambda: len(hook.alerts) >= 6)
            report("cause 6")
            eventually(lambda: len(hook.alerts) >= 7)
        finally:
            for one in senders:
                one.stop()
    assert all(future.result() for future in running)
    assert sorted(alert["message"].split("\n")[0] for alert in hook.alerts) == [f"cause {n}" for n in range(7)]


def test_a_sender_that_died_in_its_turn_is_waited_for_no_longer_than_the_turn(sender, hook, report, store, monkeypatch):
    report("trimmed")
    dead = ledger.Ledger(store)
    assert dead.take_turn()
    assert not sender().send_due()
    monkeypatch.setattr(ledger, "TURN_SECONDS", 1)
    assert dead.take_turn()
    eventually(sender().send_due)
    assert len(hook.alerts) == 1


def test_a_flood_ends_in_one_alert_for_the_rest(sender, hook, report):
    report(*(f"cause {n}" for n in range(500)))
    assert sender().send_due()
    assert sender().send_due()
    assert len(hook.alerts) == MAX_AT_ONCE + 1
    assert hook.alerts[-1]["title"].endswith(f"{500 - MAX_AT_ONCE} more causes")


def test_names_in_a_cause_mention_nobody_and_link_nowhere(sender, hook, report):
    report("in <!channel> @everyone [click](https://example.com) \x1b[2J")
    sender().send_due()
    assert not any(mark in hook.alerts[0]["message"] for mark in ("<", "@", "](", "https://", "\x1b"))


def test_the_command(command, hook, report, store_url, monkeypatch, caplog):
    assert "set TURNPRINT_ALERT_URLS" in command("alerts").err
    monkeypatch.setenv("TURNPRINT_ALERT_URLS", "https://user:hush@example.com/hook")
    refusal = command("alerts", "--test")
    assert (refusal.code, "json://" in refusal.err, "hush" in refusal.err + caplog.text) == (2, True, False)
    monkeypatch.setenv("TURNPRINT_ALERT_URLS", hook.address)
    assert command("alerts", "--test")[:2] == (0, "target 1 (json): sent\n")
    report("trimmed")
    assert command("alerts", "--once", "--clickhouse", store_url).code == 0
    assert len(hook.alerts) == 2
