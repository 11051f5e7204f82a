"""`turnprint run` and `turnprint doctor`."""

import subprocess
import sys

import pytest

import turnprint
from support.recorded import HELLO, calls, chat

TURNPRINT = [sys.executable, "-m", "turnprint_infra"]


def command(*words):
    return subprocess.run([*TURNPRINT, *words], capture_output=True, text=True)


def test_run_records_an_unchanged_program_and_its_children(run_agent, provider, inbox, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("OWN = True")
    done = run_agent(
        f"""
        import httpx, sitecustomize, subprocess, sys
        assert sitecustomize.OWN
        httpx.post("{provider.url}/chat/completions", json={{"model": "m", "messages": {HELLO}}})
        sys.exit(0 if sys.argv[1:] else 7 + subprocess.call([sys.executable, __file__, "child"]))
        """,
        before=[*TURNPRINT, "run", "--pipeline", "orders", "--"],
        check=False,
        PYTHONPATH=str(tmp_path / "site"),
        TURNPRINT_EXIT_TIMEOUT="60",
        **inbox.environment,
    )
    assert (done.returncode, done.stderr) == (7, "")
    assert [(call.service, call.pipeline) for call in calls(inbox)] == [("agent", "orders")] * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give a command"),
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["--capture", "hash", "--", "python"], "capture"),
        (["--", "python3", "-uI", "agent.py"], "-I"),
    ],
)
def test_run_says_what_is_wrong(words, cause):
    done = command("run", *words)
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr


def test_doctor_reports_what_waits_and_was_lost_and_delivers_it(inbox, closed_url, tmp_path):
    turnprint.init(url=closed_url)
    chat()
    turnprint.record({"not": "a call"})
    turnprint.shutdown(0)

    nothing_running = command("doctor")
    assert nothing_running.returncode == 1
    for fact in ("httpx2 ", ": calls", "start `turnprint up`", "for another destination", "1 unreadable_request"):
        assert fact in nothing_running.stdout

    inbox.announce(tmp_path / "home")
    running = command("doctor", "--deliver")
    assert running.returncode == 0
    assert inbox.url in running.stdout and "Waiting       nothing" in running.stdout
    assert len(calls(inbox)) == 1


def test_doctor_names_a_refused_token(inbox):
    done = command("doctor", "--url", inbox.url)
    assert done.returncode == 1 and "refuses the token" in done.stdout
