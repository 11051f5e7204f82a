import pytest

import turnprint
from support.agents import OFFLINE, TOKEN
from turnprint import harmless
from turnprint.memory import capture


@pytest.fixture(autouse=True)
def no_swallowed_errors(request, monkeypatch, tmp_path):
    """The SDK hides its own errors from the host, but not from its tests."""
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(harmless, "_said", set())
    monkeypatch.setattr(harmless.harmless, "debug", True)
    before = harmless.harmless.errors
    yield
    turnprint.shutdown(timeout=0)
    assert harmless.harmless.errors == before or "errors_expected" in request.fixturenames


@pytest.fixture
def errors_expected():
    pass


@pytest.fixture
def captured():
    with capture() as captured:
        yield captured


@pytest.fixture
def sdk(inbox):
    """Starts the SDK, sending to the inbox."""
    return lambda **options: turnprint.init(**{"url": inbox.url, "token": TOKEN, "debug": True, **options})
