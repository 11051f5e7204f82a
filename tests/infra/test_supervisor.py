import subprocess
import sys

import psutil
import pytest

from support.processes import eventually, is_alive
from turnprint_infra import supervisor as supervision
from turnprint_infra.child import Child


@pytest.fixture
def supervisor(tmp_path):
    supervisor = supervision.Supervisor(tmp_path)
    yield supervisor
    supervisor.stop([])


def shell(name, script, folder, **options):
    return Child(name, ["/bin/sh", "-c", script], folder=folder, **options)


def lines(path):
    return path.read_text().split() if path.exists() else []


def test_a_child_that_keeps_failing_is_started_again_and_reported_once(supervisor, tmp_path, capsys):
    script = r"echo life >> lives; sleep 0.1; printf 'no \033[2Jmodel\n'; exit 2"
    supervisor.start(shell("guard", script, tmp_path)).announces = True
    eventually(lambda: len(lines(tmp_path / "lives")) >= 3)
    said = capsys.readouterr().err
    assert said.count("The guard exited with 2: no [2Jmodel") == 1
    assert "model" in (tmp_path / "guard.log").read_text()


def test_a_child_that_may_finish_is_left_finished(supervisor, tmp_path):
    supervisor.start(shell("demo", "echo life >> lives", tmp_path, may_finish=True)).wait(30)
    assert lines(tmp_path / "lives") == ["life"]


def test_children_stop_in_order_and_a_deaf_one_is_killed(supervisor, tmp_path, monkeypatch):
    monkeypatch.setattr(supervision, "STOP_SECONDS", 2)
    for name, on_term in {"first": "sleep 0.3; echo first >> ends; exit", "last": "echo last >> ends"}.items():
        supervisor.start(shell(name, f"trap '{on_term}' TERM; echo $$ >> pids; while :; do sleep 0.05; done", tmp_path))
    eventually(lambda: len(lines(tmp_path / "pids")) == 2)
    children = [psutil.Process(int(pid)) for pid in lines(tmp_path / "pids")]
    supervisor.stop([["first"], ["last"]])
    assert lines(tmp_path / "ends")[:2] == ["first", "last"]
    assert not any(map(is_alive, children))


def test_not_even_grandchildren_outlive_kill_9(tmp_path):
    source = """
import pathlib, time
from turnprint_infra.child import Child
from turnprint_infra.supervisor import Supervisor
supervisor = Supervisor(pathlib.Path("logs"))
supervisor.start(Child("parent", ["/bin/sh", "-c", "sleep 300 & touch started; wait"]))
time.sleep(300)
"""
    parent = subprocess.Popen([sys.executable, "-c", source], cwd=tmp_path)
    try:
        eventually((tmp_path / "started").exists)
        descendants = psutil.Process(parent.pid).children(recursive=True)
    finally:
        parent.kill()
        parent.wait()
    assert len(descendants) >= 3
    eventually(lambda: not any(map(is_alive, descendants)))
