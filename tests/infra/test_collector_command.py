"""`turnprint collector` by itself."""

import subprocess

import pytest

from support.processes import Process, eventually
from turnprint.senders import SendError
from turnprint.senders.http import HttpSender
from turnprint_infra import health
from turnprint_infra.child import Child, free_port, turnprint_command
from turnprint_schemas.events import Task

TOKEN = "a-token-of-enough-length"


def test_it_speaks_tls_stores_what_it_takes_and_stops_in_order(store_url, client, tmp_path, monkeypatch):
    key, certificate, port = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem"), free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    environment = {
        "TURNPRINT_TOKEN": TOKEN,
        "TURNPRINT_CLICKHOUSE": store_url,
        "TURNPRINT_TLS_CERT_FILE": certificate,
        "TURNPRINT_TLS_KEY_FILE": key,
    }
    url, events = f"https://127.0.0.1:{port}", [Task(id="1", task_id="over-tls", time=1.0, goal="Arrive")]
    with Process(Child("collector", turnprint_command("collector", f"--port={port}"), environment)) as collector:
        eventually(lambda: health.answers(f"{url}/health"))
        with pytest.raises(SendError, match="CERTIFICATE_VERIFY_FAILED"):
            HttpSender(url, TOKEN).send(events)
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        HttpSender(url, TOKEN).send(events)
        assert client.command("SELECT task_id FROM task_rows") == "over-tls"
        assert collector.stop() == 0
