"""Chromium, and waiting for the dashboard to be drawn."""

import shutil
import tempfile
from contextlib import contextmanager

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
DRAWN = """(path) => {
    const count = (selector) => document.querySelectorAll(selector).length;
    return count("[data-test-script-state=notRunning]") && !count("[data-stale=true]")
        && count(`.st-key-page-${path} .tp`) && count("[class*=st-key-chart-]") <= count(".js-plotly-plot .xy");
}"""


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def chromium(**options):
    """A context with a profile on disk, as users have: only there does the browser keep compiled scripts."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as profile, sync_playwright() as playwright:
        launch = playwright.chromium.launch_persistent_context
        size = {"width": 1440, "height": 1000}
        with launch(profile, executable_path=chromium_path(), args=QUIET, viewport=size, **options) as context:
            yield context


def drawn(page):
    """Waits until the page that the address names is whole, with its charts."""
    page.wait_for_function(DRAWN, arg=page.evaluate("location.pathname.split('/').pop()"))
    return page
