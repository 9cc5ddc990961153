"""The console in headless Chromium. With SCREENSHOTS=FOLDER, the pictures are kept there."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from floodmark.admin.admin_client import Admin
from floodmark.admin.group_reports import coordinator_of
from floodmark.client.group_offsets import commit_offsets
from floodmark.cluster.client_settings import PRODUCER
from floodmark.testing import SHORT_TIMEOUTS
from tests.support.commands import reserve_ports_for_up, up
from tests.support.operator import Operator, writing
from tests.support.programs import program

pytestmark = pytest.mark.full

MARKUP = "<img src=x onerror=document.title='broken'>"


@pytest.fixture
def announced(held, tmp_path):
    settings = [f"--set={name}={value}" for name, value in SHORT_TIMEOUTS.items()]
    place = ("--port", reserve_ports_for_up(held), "--data-dir", tmp_path / "data")
    return held.enter_context(up(*place, *settings))[1]


@pytest.fixture
def page(announced):
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path) as browser:
        page, errors, addresses = browser.new_page(viewport={"width": 1360, "height": 820}), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(announced["console"])
        yield page
        assert errors == [] and all(
            each.startswith(announced["console"].partition("?")[0]) for each in addresses
        )


def commit(announced, group, topic, offsets):
    with Admin(announced["bootstrap_servers"]) as admin:
        admin.run(commit_offsets(coordinator_of(admin.connections, group), topic, offsets))


def test_a_failover_is_shown_live(announced, page, tmp_path):
    expect(page.locator("#partitions")).to_contain_text("No topic yet")
    Operator(announced["bootstrap_servers"])("topics", "create", "orders", "--partitions", 3)
    commit(announced, "billing", "orders", {0: 0, 1: 0, 2: 0})
    card, health = page.locator(".partition").first, page.locator("#health")

    def leader():
        return card.locator(".replica:has(.role-leader)").get_attribute("data-broker")

    def press(broker, label):
        page.locator(f'.broker[data-broker="{broker}"]').get_by_text(label, exact=True).click()

    def role(broker):
        return card.locator(f'.replica[data-broker="{broker}"] .tag')

    settings = PRODUCER | {"bootstrap.servers": announced["bootstrap_servers"]}
    with writing(settings, "orders") as (_, errors):
        expect(page.locator("#throughput .in b")).to_contain_text("kB/s")
        press(first := leader(), "Isolate")
        expect(role(first)).to_have_text("out")
        expect(page.locator("#explanation")).to_contain_text("no heartbeat")
        press(first, "Restore")
        expect(health).to_contain_text("Healthy")

        press(second := leader(), "Kill")
        expect(role(second)).to_have_text("out")
        expect(health).to_contain_text(f"Broker {second} is down")
        expect(page.locator("#timeline")).to_contain_text(
            f"Broker {second} left the ISR: its process was gone"
        )
        expect(card.locator('.replica:has(.role-leader) .committed:text("e2")')).to_be_visible()
        expect(page.locator("#groups")).to_contain_text("billing")
        folder = Path(os.environ.get("SCREENSHOTS", tmp_path))
        page.screenshot(path=folder / "console.png")
        page.set_viewport_size({"width": 390, "height": 800})
        page.screenshot(path=folder / "console-narrow.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        press(third := leader(), "Kill")
        expect(health).to_contain_text("The metadata quorum is lost")
        press(second, "Restore")
        press(third, "Restore")
        expect(health).to_contain_text("Healthy")
    assert errors == []


def test_records_are_paged_and_stay_text(announced, page):
    operator = Operator(announced["bootstrap_servers"])
    operator("topics", "create", "orders")
    operator(
        "produce",
        "orders",
        given="".join(f"record {each}\n" for each in range(30)) + f"{MARKUP}\x1b\n",
    )
    commit(announced, MARKUP, "orders", {0: 1})
    records = page.locator("#records")
    expect(records).to_contain_text(f"{MARKUP}\\u001b")
    expect(page.locator("#groups")).to_have_text(f"{MARKUP}30")
    assert page.locator("main img").count() == 0
    expect(records).not_to_contain_text("record 0")
    page.get_by_text("Older").click()
    expect(records).to_contain_text("record 0")
