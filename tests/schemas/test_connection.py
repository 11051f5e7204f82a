import asyncio
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from support.processes import EmbeddedStore
from turnprint_infra.child import free_port
from turnprint_schemas.connection import StoreError, Unreachable, connect
from turnprint_schemas.settings.base import SettingsError
from turnprint_schemas.settings.store import StoreSettings


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with EmbeddedStore(tmp_path_factory.mktemp("connection")) as embedded:
        yield embedded


@pytest.fixture
def tls(server, tmp_path):
    """Settings for the store behind a TLS relay that demands a client certificate."""
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", "-x509", *options.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED

    async def copy(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", server.port)
        await asyncio.gather(copy(reader, requests), copy(answers, writer), return_exceptions=True)

    loop, port = asyncio.new_event_loop(), free_port()
    listener = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", port, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield {
        "clickhouse": f"https://default:{server.token}@127.0.0.1:{port}/default",
        "clickhouse_ca_file": certificate,
        "clickhouse_cert_file": certificate,
        "clickhouse_key_file": key,
    }
    loop.call_soon_threadsafe(listener.close)


def test_tls_checks_the_server_and_shows_the_client_certificate(tls):
    assert connect(StoreSettings(**tls)).command("SELECT 6 * 7") == 42
    with pytest.raises(StoreError, match="certificate verify failed"):
        connect(StoreSettings(**tls | {"clickhouse_ca_file": ""}))
    with pytest.raises(StoreError, match="cannot reach ClickHouse"):
        connect(StoreSettings(**tls | {"clickhouse_cert_file": "", "clickhouse_key_file": ""}))
    with pytest.raises(SettingsError, match="TURNPRINT_CLICKHOUSE_CA_FILE"):
        connect(StoreSettings(**tls | {"clickhouse_ca_file": "/no/such/file"}))


def test_the_database_is_the_path_or_else_turnprint(server):
    assert connect(StoreSettings(clickhouse=server.url)).database == "turnprint"
    assert connect(StoreSettings(clickhouse=f" {server.url}/my%20agents/ ")).database == "my agents"


def test_a_proxy_in_the_environment_never_gets_the_local_stores_token(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert connect(StoreSettings(clickhouse=f"{server.url}/default")).command("SELECT 1") == 1


def test_a_failure_names_its_cause_and_never_the_password(server):
    port = urlsplit(server.url).port
    with pytest.raises(StoreError, match="Authentication failed") as refused:
        connect(StoreSettings(clickhouse=f"http://default:hunter2@127.0.0.1:{port}"))
    with pytest.raises(Unreachable, match="Connection refused") as away:
        connect(StoreSettings(clickhouse=f"http://default:hunter2@127.0.0.1:{free_port()}"))
    assert not isinstance(refused.value, Unreachable) and "hunter2" not in f"{refused.value}{away.value}"
    with pytest.raises(StoreError, match="start `turnprint up`"):
        connect(StoreSettings.load())


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8123",
        "clickhouse://localhost:9000",
        "http://",
        "http://u:hun/ter@localhost",
        "http://u:12#hun@localhost",
    ],
)
def test_a_malformed_url_is_explained_and_not_repeated(url):
    with pytest.raises(SettingsError, match="expected http") as error:
        connect(StoreSettings(clickhouse=url))
    assert "hun" not in str(error.value)
