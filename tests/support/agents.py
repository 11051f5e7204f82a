"""Running an agent's script in a process of its own, and seeing what its SDK sends."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

from support.provider import LocalServer, QuietHandler

TOKEN = "inbox-token"
CREWAI_PYTHON = Path(__file__).parents[2] / ".venv-crewai" / "bin" / "python"

# Frameworks report on their users, and fetch files, unless told not to.
OFFLINE = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
}


class Inbox(LocalServer):
    """Takes batches as the collector does, and keeps them as they came."""

    def __init__(self, port=0):
        super().__init__(_Handler, port)
        self.batches = []
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()
        self.environment = {"TURNPRINT_URL": self.url, "TURNPRINT_TOKEN": TOKEN}

    def __exit__(self, *error):
        self.status = 503
        self.answering.set()
        super().__exit__(*error)

    def announce(self, home):
        """Leaves its address in a data folder, as `turnprint up` does."""
        running = {"pid": os.getpid(), "collector_url": self.url, "token": TOKEN}
        (home / "running.json").write_text(json.dumps({**running, "clickhouse_url": "", "dashboard_url": ""}))

    def events(self, kind=object):
        from turnprint_schemas.codec import unpack

        unpacked = [unpack(batch) for batch in self.batches]
        assert not any(undecodable for _, undecodable in unpacked)
        return [event for events, _ in unpacked for event in events if isinstance(event, kind)]


class _Handler(QuietHandler):
    def do_POST(self):
        inbox, batch = self.server.owner, self.body()
        if len(batch) < int(self.headers.get("content-length", 0)):
            return  # the sender died in mid-request; the collector takes no such body either
        inbox.answering.wait(60)
        status = inbox.status if self.headers["authorization"] == f"Bearer {TOKEN}" else 401
        if status == 200:
            inbox.batches.append(batch)
        self.respond(status)


@pytest.fixture
def inbox():
    with Inbox() as running:
        yield running


@pytest.fixture
def closed_url():
    """An address at which nothing listens, and which nobody else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def crewai_python():
    """CrewAI pins another openai, so it has an environment of its own."""
    if not CREWAI_PYTHON.exists():
        pytest.skip("needs the CrewAI environment, which `make test` builds")
    return str(CREWAI_PYTHON)


@pytest.fixture
def run_agent(tmp_path):
    """Runs source as agent.py, with further variables as keywords, and returns the finished process."""

    def run(source, *, python=sys.executable, before=(), check=True, **variables):
        script = tmp_path / "agent.py"
        script.write_text(textwrap.dedent(source))
        environment = {**os.environ, **OFFLINE, "XDG_DATA_HOME": str(tmp_path), "TURNPRINT_DEBUG": "1", **variables}
        done = subprocess.run(
            [*before, python, script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200
        )
        if check:
            assert done.returncode == 0, done.stderr
            assert "turnprint: internal error" not in done.stderr, done.stderr
        return done

    return run
