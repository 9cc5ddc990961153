"""The console tells the truth in an outage. With SCREENSHOTS=FOLDER, its picture is kept there."""

import os
import re
import shlex
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from floodmark.admin.admin_client import Admin
from floodmark.admin.groups import coordinator_of
from floodmark.client.group_offsets import commit_offsets
from floodmark.cluster.client_settings import PRODUCER
from floodmark.testing import SHORT_TIMEOUTS
from tests.support.commands import reserve_ports_for_up, run, up
from tests.support.operator import Operator, writing

pytestmark = pytest.mark.full


@pytest.fixture
def running(held, tmp_path):
    """The process of `up`, and what it announced. It has the topic `orders`."""
    settings = [f"--set={name}={value}" for name, value in SHORT_TIMEOUTS.items()]
    place = ("--port", reserve_ports_for_up(held), "--data-dir", tmp_path / "data")
    process, announced = held.enter_context(up(*place, *settings))
    with Admin(announced["bootstrap_servers"]) as admin:
        admin.create_topic("orders", 4)
        offsets = dict.fromkeys(range(4), 0)
        admin.run(commit_offsets(coordinator_of(admin.connections, "billing"), "orders", offsets))
    return process, announced


@pytest.fixture
def page(running, open_page):
    return open_page(running[1]["console"], "topics/orders")


def press(page, broker, label):
    card = page.locator(f'.broker[data-key="{broker}"]')
    card.get_by_role("button", name=label, disabled=False).click()


def leader(page):
    return page.locator(".selected .replica:has(.leader)").get_attribute("data-key")


def role(page, broker):
    return page.locator(f'.selected .replica[data-key="{broker}"] .tag')


def test_a_failover_is_shown_live(running, page, tmp_path):
    health = page.locator("#health")
    settings = PRODUCER | {"bootstrap.servers": running[1]["bootstrap_servers"]}
    with writing(settings, "orders") as (_, errors):
        expect(page.locator("#throughput .in b")).to_contain_text("kB/s")
        press(page, first := leader(page), "Isolate")
        expect(role(page, first)).to_have_text("out")
        expect(page.locator("#explanation")).to_contain_text("no heartbeat")
        press(page, first, "Restore")
        expect(health).to_contain_text("Healthy")

        press(page, second := leader(page), "Kill")
        expect(role(page, second)).to_have_text("out")
        expect(health).to_contain_text(f"Broker {second} is down")
        gone = f"Broker {second} left the ISR: its process was gone"
        expect(page.locator("#timeline")).to_contain_text(gone)
        expect(
            page.locator('.selected .replica:has(.leader) .committed:text("e2")')
        ).to_be_visible()
        expect(page.locator("#groups")).to_contain_text("billing")
        page.screenshot(path=Path(os.environ.get("SCREENSHOTS", tmp_path)) / "console.png")
        press(page, second, "Restore")
        expect(health).to_contain_text("Healthy")
    assert errors == []


def test_without_a_quorum_nothing_is_called_serving_or_healthy(running, page):
    press(page, 1, "Isolate")
    press(page, 2, "Kill")
    expect(page.locator("#health")).to_contain_text("The metadata quorum is lost")
    expect(page.locator(".broker .tag")).to_have_text(["isolated", "killed", "no quorum"])
    expect(page.locator(".partition > .bar .tag")).to_have_text(["unknown"] * 4)
    expect(page.locator("#explanation")).to_contain_text("before the quorum was lost")
    status = Operator(running[1]["bootstrap_servers"])("status", status=1)
    assert "no quorum" in status and "serving" not in status
    page.get_by_role("navigation", name="Sections").get_by_text("Topics").click()
    expect(page.locator('tr[data-key="orders"] .tag')).to_have_text("unknown")


def test_a_paused_server_is_told_with_the_age_of_what_is_shown(running, page):
    health = page.locator("#health")
    expect(health).to_contain_text("Healthy")
    running[0].send_signal(signal.SIGSTOP)
    try:
        expect(health).to_contain_text(re.compile(r"Out of touch.*What is shown is \d+ s old"))
        expect(page.locator(".broker .tag")).to_have_text(["unknown"] * 3)
    finally:
        running[0].send_signal(signal.SIGCONT)
    expect(health).to_contain_text("Healthy")


def test_trouble_leads_to_its_partition_and_a_command_that_works_as_pasted(page):
    press(page, 3, "Kill")
    page.get_by_text("Overview").click()
    page.locator("#unhealthy").get_by_text("orders-2").click()
    expect(page.locator("#explanation")).to_contain_text("orders-2 works, with a replica out")
    page.locator("#explanation").get_by_role("button", name="Copy").last.click()
    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    status, printed, _ = run(*arguments)
    assert (program, status) == ("floodmark", 0) and "orders-2 works, with a replica out" in printed
