"""Chromium, and waiting for the dashboard to be drawn."""

import shutil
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
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=QUIET)


def drawn(page):
    """Waits until the page that the address names is whole, with its charts."""
    page.wait_for_function(DRAWN, arg=page.evaluate("location.pathname.split('/').pop()"))
    return page
