"""The operating commands and the console need nothing that only Floodmark has."""

import pytest
from playwright.sync_api import expect

from floodmark.admin.admin_client import Admin
from floodmark.admin.groups import coordinator_of
from floodmark.client.group_offsets import commit_offsets
from floodmark.console.server import serve_console
from tests.support.operating_stories import STORIES
from tests.support.operator import Operator
from tools.rig import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]


def test_the_commands_and_the_console_work_on_apache_kafka(kafka, held, open_page):
    operator = Operator(kafka.bootstrap_servers)
    wait_for(lambda: "Healthy: 3 brokers" in operator.run("status").stdout.decode(), "Kafka")
    for story in STORIES:
        story(operator, kafka.bootstrap_servers)
    admin = held.enter_context(Admin(kafka.bootstrap_servers))
    group = coordinator_of(admin.connections, "auditors")
    admin.run(commit_offsets(group, "ledger", {0: 3}))
    page = open_page(held.enter_context(serve_console(admin, 0)), "topics/ledger")
    expect(page.locator("#health")).to_contain_text("Healthy")
    expect(page.locator(".selected")).to_contain_text("high watermark 8")
    page.get_by_role("link", name="auditors").click()
    expect(page.locator("#positions td").nth(3)).to_have_text("5")
    page.locator("#positions td").nth(1).get_by_role("link").click()
    expect(page.locator("#records tbody tr").first).to_be_visible()
    page.get_by_text("Write a record").click()
    page.get_by_label("Value").fill("from the console")
    page.get_by_role("button", name="Write").click()
    expect(page.locator("details")).to_contain_text("The record is written")
    assert "from the console" in operator("consume", "ledger")
