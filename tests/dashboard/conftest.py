import pytest
from playwright.sync_api import expect

from support.browser import chromium, chromium_path
from support.dashboard import render
from support.recordings import events_of
from turnprint_dashboard.store import Store
from turnprint_schemas.settings.store import StoreSettings


@pytest.fixture
def reader(store_url):
    return Store(StoreSettings(clickhouse=store_url))


@pytest.fixture
def visit(reader):
    """Runs one page, without a browser."""
    return lambda path: render(reader, path)


@pytest.fixture
def record(processor):
    def store_rows(rows, privacy=None):
        processor.process(events_of(rows, privacy))
        processor.settle()

    return store_rows


@pytest.fixture(scope="module")
def context():
    if not chromium_path():
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=30_000)
    with chromium(timezone_id="Asia/Tokyo") as running:
        yield running


@pytest.fixture
def page(context):
    page = context.new_page()
    yield page
    page.close()
    context.clear_cookies()
