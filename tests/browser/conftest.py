"""The console in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.operator import Operator
from tests.support.programs import program
from tools.chromium import chromium


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=60_000)
    with chromium(path) as launched:
        yield launched


@pytest.fixture
def open_page(browser):
    """A page must raise no error, break no security policy, and load nothing from elsewhere."""
    faults = []

    def open_page(console, place=""):
        page, root = context.new_page(), console.partition("?")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(root) or faults.append(sent.url))
        page.goto(f"{console}#/{place}")
        return page

    # The browser's own zone must show nowhere.
    options = {"viewport": {"width": 1360, "height": 820}, "timezone_id": "Asia/Tokyo"}
    with browser.new_context(
        **options, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        yield open_page
    assert faults == []


@pytest.fixture(scope="module")
def operator(rig):
    return Operator(rig.bootstrap_servers)
