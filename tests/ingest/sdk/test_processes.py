"""The SDK in whole processes: starting, forking, exiting and being killed."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import eventually, http
from support.recorded import calls, texts

AGENT = """
import os, sys, turnprint
from support.recorded import chat
turnprint.init()
"""


@pytest.fixture(autouse=True)
def environment(inbox, monkeypatch):
    for name, value in inbox.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("TURNPRINT_EXIT_TIMEOUT", "60")


def said(inbox):
    return sorted((call.task_id, texts(inbox, call.history)[0]) for call in calls(inbox))


def test_init_loads_nothing_heavy_and_starts_no_thread(run_agent):
    source = "import sys, threading, turnprint; turnprint.init(); print(threading.active_count(), *sys.modules)"
    threads, *modules = run_agent(source).stdout.split()
    assert threads == "1"
    assert not {"kafka", "httpx", "asyncio", "ssl", "zstandard", "turnprint.calls", "turnprint_processors"} & {*modules}


def test_the_switch_turns_everything_off(run_agent, inbox, tmp_path):
    source = "import httpx\nsend = httpx.Client.send" + AGENT + "chat()\nassert httpx.Client.send is send"
    assert run_agent(source, TURNPRINT_DISABLED="1").stderr == ""
    assert not inbox.batches and not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("", 0),
        ("sys.exit(3)", 3),
        ("1 / 0", 1),
        ("os._exit(4)", 4),
        ("os.kill(os.getpid(), 15); os.read(os.pipe()[0], 1)", -15),
    ],
)
def test_a_short_program_delivers_however_it_ends(run_agent, inbox, ending, code):
    assert run_agent(f"{AGENT}chat()\n{ending}", check=False).returncode == code
    assert len(calls(inbox)) == 1


def test_the_hosts_own_signal_handler_decides(run_agent, inbox):
    handler = "replaced = signal.signal(15, lambda *signalled: callable(replaced) and replaced(*signalled))\n"
    for source in (f"import signal\n{handler}{AGENT}", f"import signal{AGENT}{handler}"):
        run_agent(f"{source}os.kill(os.getpid(), 15)\nchat()")
    assert len(calls(inbox)) == 2


def test_calls_from_a_late_thread_and_an_exit_handler_are_kept(run_agent, inbox):
    run_agent(
        "import atexit, threading\natexit.register(lambda: chat('handler'))"
        + AGENT
        + "threading.Thread(target=lambda: threading.main_thread().join() or chat('thread')).start()"
    )
    run_agent(AGENT)
    assert sorted(text for _, text in said(inbox)) == ["handler", "thread"]


def test_a_destination_that_hangs_does_not_hang_the_exit(run_agent, inbox, tmp_path):
    inbox.answering.clear()
    run_agent(f"{AGENT}chat()", TURNPRINT_EXIT_TIMEOUT="0.2")
    assert not inbox.batches and list(tmp_path.rglob("*.batch"))


def test_5000_calls_made_in_an_outage_are_delivered_by_the_next_process(run_agent, inbox):
    inbox.status = 503
    done = run_agent(f"{AGENT}for number in range(5000): chat(str(number))")
    assert done.stderr.count("\n") == 1
    inbox.status = 200
    run_agent("import turnprint; turnprint.init()")

    assert len({call.id for call in calls(inbox)}) == len(calls(inbox)) == 5000


def test_what_a_killed_process_had_spooled_or_claimed_is_delivered(run_agent, inbox):
    inbox.answering.clear()
    run_agent(
        f"{AGENT}import glob\nchat()\n"
        "while not glob.glob('home/spool/*/*.batch'): turnprint.flush(0.1)\n"
        "turnprint.flush(0.2)\nos.kill(os.getpid(), 9)",
        check=False,
    )
    inbox.answering.set()
    run_agent(f"{AGENT}assert turnprint.flush(60)")
    assert len({call.id for call in calls(inbox)}) == 1


def test_a_fork_keeps_the_task_and_sends_nothing_twice(run_agent, inbox):
    run_agent(
        AGENT
        + """
with turnprint.task("a"):
    chat("delivered before")
    turnprint.flush(60)
    chat("queued before")
    for number in range(3):
        if os.fork() == 0:
            chat(f"child {number}")
            os._exit(0)
    chat("after")
    for _ in range(3):
        assert os.wait()[1] == 0
"""
    )
    expected = ["after", "child 0", "child 1", "child 2", "delivered before", "queued before"]
    assert said(inbox) == [("a", text) for text in expected]
    assert len({call.id for call in calls(inbox)}) == 6


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_process_pools_keep_each_items_task_and_lose_nothing_when_terminated(run_agent, inbox, method):
    run_agent(
        AGENT
        + f"""
import concurrent.futures, multiprocessing
if __name__ == "__main__":
    context = multiprocessing.get_context("{method}")
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor, context.Pool(2) as pool:
        for name in "ab":
            with turnprint.task(name):
                executor.submit(chat, name).result()
                pool.map(chat, name * 3)
"""
    )
    assert sorted({call.id: call.task_id for call in calls(inbox)}.values()) == ["a"] * 4 + ["b"] * 4


def test_a_sigterm_that_interrupts_a_write_to_the_spool_loses_nothing(tmp_path, inbox):
    source = """
import signal, threading, time
from turnprint import emitter
from turnprint.delivery import outbox
def mask(text):
    if "interrupt" in text and threading.current_thread() is threading.main_thread():
        signal.raise_signal(signal.SIGTERM)
    return text
outbox.LINGER = 60
turnprint.init(mask=mask)
chat("first")
turnprint.flush(30)
chat("interrupt")
for persist in emitter.persisters:
    persist()
time.sleep(30)
"""
    assert subprocess.run([sys.executable, "-c", AGENT + source], cwd=tmp_path).returncode == -signal.SIGTERM
    assert sorted(text for _, text in said(inbox)) == ["first", "interrupt"]


@pytest.mark.parametrize("options", [[], ["--preload", "--threads=2"]], ids=["plain", "preloaded"])
def test_gunicorn_workers_share_one_spool(inbox, tmp_path, options):
    (tmp_path / "web.py").write_text(
        AGENT
        + """
chat("at import")
def app(request, start_response):
    with turnprint.task(request["PATH_INFO"]):
        chat(request["PATH_INFO"])
    start_response("200 OK", [])
    return []
"""
    )
    # A worker that is still starting misses the signal to stop.
    (tmp_path / "gunicorn.conf.py").write_text("def post_worker_init(worker): open(f'{worker.pid}.up', 'w').close()")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--workers=3", f"--bind=fd://{listener.fileno()}", *options]
        environment = {**os.environ, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
        with subprocess.Popen(
            [*command, "web:app"], cwd=tmp_path, env=environment, pass_fds=[listener.fileno()]
        ) as web:
            try:
                for number in range(30):
                    assert http(f"http://127.0.0.1:{listener.getsockname()[1]}/{number}")[0] == 200
                eventually(lambda: len(list(tmp_path.glob("*.up"))) == 3)
            finally:
                web.terminate()

    assert sum(text == "at import" for _, text in said(inbox)) == (1 if options else 3)
    assert [pair for pair in said(inbox) if pair[1] != "at import"] == sorted((f"/{n}", f"/{n}") for n in range(30))


def test_processes_share_a_hash_key_and_another_data_folder_does_not(run_agent, inbox, tmp_path):
    for home in ("home", "home", "other"):
        run_agent(f"{AGENT}chat()", TURNPRINT_CAPTURE="hashes", TURNPRINT_HOME=str(tmp_path / home))

    one, same, other = [call.history for call in calls(inbox)]
    assert one == same != other
    assert (tmp_path / "home" / "hash.key").read_text() not in json.dumps(repr(inbox.events()))


def test_an_installed_agent_has_call_sites_too(run_agent, inbox, tmp_path):
    (package := tmp_path / "site-packages" / "desk").mkdir(parents=True)
    request = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    (package / "__init__.py").write_text(f"import turnprint\nturnprint.init()\nturnprint.record({request})\n")
    run_agent(f"import sys; sys.path.insert(0, {str(package.parent)!r}); import desk")
    assert [call.site for call in calls(inbox)] == ["desk/__init__.py:3"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pools_workers_die_of_sigterm_without_a_handler(run_agent, method):
    source = f"""
import multiprocessing, signal
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        print(pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL)
"""
    assert run_agent(AGENT + source).stdout.split() == ["True"]
