"""The whole path as a user runs it: embedded, and through real Kafka and Faust."""

import json
import stat
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

import psutil
import pytest

from support.fault_load import recording_rows
from support.processes import EmbeddedStore, eventually, http, is_alive
from support.up import Up

DEMO_TASKS = 16


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def up(request, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp(request.param), ["--no-guard"]
    with ExitStack() as running:
        if request.param == "kafka":  # with a cluster and a store that `up` does not run
            broker = request.getfixturevalue("broker")
            broker.empty_topics()
            store = running.enter_context(EmbeddedStore(folder / "server"))
            options += [f"--kafka={broker.address}", f"--clickhouse={store.url}/agents"]
        yield running.enter_context(Up(folder / "home", *options))


def test_once_ready_everything_answers_and_its_addresses_are_printed(up):
    assert http(f"{up.running.collector_url}/health")[0] == 200
    assert http(up.running.dashboard_url)[0] == 200
    assert up.turnprint("sql", "SELECT count() FROM calls").stdout == "0\n"
    assert up.running.collector_url in up.output and up.running.dashboard_url in up.output


def test_a_recording_imported_twice_is_stored_once_with_the_incidents_that_check_finds(up, tmp_path):
    rows = recording_rows(seed=3, seconds=4, calls_per_second=80)
    file = tmp_path / "recording.jsonl"
    file.write_text("\n".join(map(json.dumps, rows)))
    checked = [json.loads(line) for line in up.turnprint("check", "--json", file).stdout.splitlines()]
    wanted = Counter((incident["task_id"], incident["kind"]) for incident in checked)
    assert {kind for _, kind in wanted} >= {"dropped", "edited", "system_changed", "duplicate_effect"}

    def stored():
        return Counter(up.rows("SELECT task_id, kind FROM incidents"))

    for _ in range(2):
        assert up.turnprint("import", file).returncode == 0
        eventually(lambda: stored() == wanted, what=lambda: (stored() - wanted, wanted - stored()))
        eventually(lambda: up.rows("SELECT count() FROM calls") == [(sum("request" in row for row in rows),)])


def test_the_demos_bugs_are_found_and_its_other_tasks_are_healthy(up):
    up.run_demo(DEMO_TASKS)
    wanted = {
        ("0002", "dropped", "trim_history"),
        ("0004", "system_changed", "add_clock"),
        ("0009", "orphaned_tool", "trim_history"),
        ("0012", "out_of_order", ""),
        ("0015", "duplicate_effect", ""),
    }
    query = "SELECT right(task_id, 4), kind, layer FROM incidents WHERE service = 'buying-desk'"
    eventually(lambda: wanted <= set(up.rows(query)), what=lambda: up.rows(query))
    assert "duplicated" in {kind for _, kind, _ in up.rows(query)}
    assert len({task for task, _, _ in up.rows(query)}) < DEMO_TASKS / 2
    assert all(up.rows("SELECT sum(cost), sum(cache_read_tokens) FROM calls WHERE service = 'buying-desk'")[0])
    metrics = http(f"{up.running.collector_url}/metrics")[1].decode()
    assert 'turnprint_incidents_last_hour{kind="orphaned_tool",severity="critical"} 1.0' in metrics


def test_it_keeps_to_its_owner(up):
    address = urlsplit(up.running.clickhouse_url)
    store, store_token = f"http://127.0.0.1:{address.port}", address.password
    for process in up.processes():
        assert {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN} <= {"127.0.0.1"}
        for shown in (" ".join(process.cmdline()), up.output):
            assert up.running.token not in shown and store_token not in shown
    for path in (up.home, *up.home.glob("*"), *up.home.glob("logs/*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert http(store, b"SELECT 1", {"X-ClickHouse-Key": up.running.token})[0] == 403
    assert http(store, b"SELECT 1", {"X-ClickHouse-Key": store_token}) == (200, b"1\n")


def test_a_child_that_dies_is_started_again(up):
    up.child("dashboard").kill()
    eventually(lambda: "The dashboard was killed by signal 9" in up.output)
    eventually(lambda: http(up.running.dashboard_url)[0] == 200)


def test_a_second_up_leaves_the_first_alone(up):
    second = up.turnprint("up", "--port=0", "--dashboard-port=0")
    assert second.returncode == 2
    assert f"is taken by another `turnprint up` (process {up.popen.pid}" in second.stderr
    assert (up.home / "running.json").exists()


def test_ctrl_c_leaves_nothing_and_the_next_start_has_the_same_tokens_and_what_was_spooled(up, run_agent):
    before, processes = up.running, up.processes()
    assert up.stop() == 0
    assert not any(map(is_alive, processes))
    assert not (up.home / "running.json").exists()
    assert not any("Traceback" in log.read_text() for log in up.home.glob("logs/*"))
    source = """
import turnprint
turnprint.init()
with turnprint.task("while-down"):
    turnprint.record({"messages": [{"role": "user", "content": "Anyone there?"}]}, None)
"""
    run_agent(source, TURNPRINT_HOME=str(up.home), TURNPRINT_URL="", TURNPRINT_TOKEN="")
    up.start()
    assert (up.running.token, up.running.clickhouse_url) == (before.token, before.clickhouse_url)
    eventually(lambda: up.rows("SELECT count() FROM calls WHERE task_id = 'while-down'") == [(1,)])
