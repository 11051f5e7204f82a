"""What `up` and `collector` say when they cannot start."""

import os
import socket
import subprocess

import pytest

from turnprint_infra.child import free_port, turnprint_command


def refusal(*arguments, **environment):
    done = subprocess.run(
        turnprint_command(*arguments), env={**os.environ, **environment}, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


@pytest.mark.parametrize(("option", "other"), [("--port", "--dashboard-port"), ("--dashboard-port", "--port")])
def test_a_taken_port_is_named_with_its_option(option, other):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = refusal("up", f"{option}={port}", f"{other}=0")
    assert f"port {port} is taken" in said and f"with {option}." in said


def test_a_port_that_cannot_exist():
    assert "bad setting port" in refusal("up", "--port=70000")


def test_a_data_folder_that_is_a_file(tmp_path):
    (tmp_path / "file").touch()
    assert "as the data folder" in refusal("up", TURNPRINT_HOME=str(tmp_path / "file"))


def test_local_kafka_without_java():
    assert "needs Java" in refusal("up", "--port=0", "--dashboard-port=0", "--kafka=local", PATH="", JAVA_HOME="")


def test_a_server_that_is_not_there_is_named_without_its_password(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    said = refusal("up", "--port=0", "--dashboard-port=0", f"--clickhouse=http://me:hunter2@{address}")
    assert f"cannot reach ClickHouse at http://{address}" in said and "hunter2" not in said
    assert not (tmp_path / "home" / "running.json").exists()


def test_a_collector_does_not_run_without_a_token():
    assert "TURNPRINT_TOKEN" in refusal("collector", "--port=0")
