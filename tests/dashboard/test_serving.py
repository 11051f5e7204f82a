import http.client
import socket
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support.browser import drawn
from support.dashboard import Dashboard
from support.identity_provider import identity_provider
from turnprint_dashboard.serving.oidc import is_allowed
from turnprint_infra.child import free_port
from turnprint_schemas.settings.base import SettingsError
from turnprint_schemas.settings.dashboard import DashboardSettings

PASSWORD = "pässword & more"
SOCKET = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
SOCKET["Sec-WebSocket-Key"] = "MDEyMzQ1Njc4OWFiY2RlZg=="


@pytest.fixture(scope="module")
def no_store():
    """The address of a port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://default:store-secret@127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="module")
def dashboard(no_store):
    with Dashboard(no_store, password=PASSWORD, hostnames="Turnprint.example:8443") as running:
        yield running


def ask(dashboard, path="/", body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", dashboard.port, timeout=60)
    connection.request("POST" if body else "GET", path, body, headers)
    response = connection.getresponse()
    connection.close()
    return response


@pytest.fixture(scope="module")
def cookie(dashboard):
    return ask(dashboard, "/", urlencode({"password": PASSWORD})).getheader("set-cookie").partition(";")[0]


def test_without_the_password_only_the_health_check_answers(dashboard):
    assert ask(dashboard, "/_stcore/health").status == 200
    for path in ("/", "/task?task_id=a", "/media/file.jsonl", "/_stcore/metrics"):
        assert ask(dashboard, path, Cookie="turnprint_login=in").status == 401
    assert ask(dashboard, "/_stcore/stream", **SOCKET).status == 403
    assert ask(dashboard, "/", "password=wrong").getheader("set-cookie") is None
    assert ask(dashboard, "/", "x" * 5000).status == 413


def test_it_answers_only_its_own_host_names(dashboard, cookie):
    hosts = {"localhost:1": 200, "[::1]:1": 200, "turnprint.example": 200, "other.example": 403, "[": 403}
    assert {host: ask(dashboard, Host=host, Cookie=cookie).status for host in hosts} == hosts


def test_its_socket_is_for_its_own_pages(dashboard, cookie):
    origins = {dashboard.url: 101, "http://127.0.0.1:1": 403, "null": 403}
    assert {
        it: ask(dashboard, "/_stcore/stream", Origin=it, Cookie=cookie, **SOCKET).status for it in origins
    } == origins


def test_a_link_survives_the_login_and_a_store_that_is_down_is_said_in_words(dashboard, page):
    page.goto(f"{dashboard.url}/task?task_id=a%26b")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_selector(".top-bar")
    assert page.url == f"{dashboard.url}/task?task_id=a%26b"
    expect(drawn(page).locator(".empty")).to_contain_text("The store is down")
    assert "store-secret" not in page.content()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "dashboard.example"])
def test_beyond_loopback_it_needs_a_login(host):
    with pytest.raises(SettingsError, match="TURNPRINT_DASHBOARD_PASSWORD"):
        DashboardSettings(dashboard_host=host).check_login()
    DashboardSettings(dashboard_host=host, dashboard_password="x").check_login()


def test_the_command_says_why_it_cannot_start(command, dashboard, monkeypatch, saved):
    def refusal():
        outcome = command("dashboard", "--port", dashboard.port)
        assert outcome.code == 2
        return outcome.err

    assert f"cannot listen on port {dashboard.port}" in refusal()
    monkeypatch.setenv("TURNPRINT_DASHBOARD_OIDC", str(saved('[auth]\nclient_id = "a"', "login.toml")))
    assert "TURNPRINT_DASHBOARD_USERS" in refusal()
    monkeypatch.setenv("TURNPRINT_DASHBOARD_USERS", "*")
    assert "lacks redirect_uri" in refusal()


def test_only_listed_and_verified_addresses_may_enter():
    users = DashboardSettings(dashboard_users="*@Example.com, ops@example.org").users
    assert is_allowed({"email": "Oncall@example.com"}, users)
    assert not is_allowed({"email": "oncall@example.com.example.net"}, users)
    assert not is_allowed({"email": "ops@example.org", "email_verified": False}, users)
    assert not is_allowed({}, users)


def test_login_by_oidc(store_url, page, saved):
    port = free_port()
    with identity_provider() as provider:
        auth = f"""[auth]
            redirect_uri = "http://127.0.0.1:{port}/oauth2callback"
            cookie_secret = "{"k" * 40}"
            client_id = "turnprint"
            client_secret = "secret"
            server_metadata_url = "{provider.url}/.well-known/openid-configuration"
        """
        with Dashboard(store_url, port=port, oidc=saved(auth, "login.toml"), users="*@example.com") as dashboard:
            for email, shown in [("guest@example.net", "not among"), ("oncall@example.com", "Connect an agent")]:
                provider.email = email
                page.context.clear_cookies()
                page.goto(dashboard.url)
                page.get_by_role("button", name="Log in").click()
                page.get_by_text(shown).wait_for()
                assert page.locator(".top-bar").count() == (shown == "Connect an agent")
