"""Addresses, the keyboard, narrow windows, and consoles that are reached in other ways."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from floodmark.console.server import serve_console
from tests.support.commands import started
from tests.support.operator import Operator, writing
from tests.support.secured import SECRET, Authority, sasl_ssl_client, sasl_ssl_nodes, written
from tools.rig import Rig

pytestmark = pytest.mark.full


def test_each_place_has_an_address_and_back_returns_to_it(rig, console, operator, open_page):
    rig.create_topic("wide", 30)
    operator("produce", "wide", "--partition", 13, given="found\n")
    page = open_page(console)
    for name in ("Topics", "wide", "Next", "wide-13", "Its records", "0"):
        page.get_by_role("link", name=name, exact=True).first.click()
    expect(page.locator("#value pre")).to_have_text("found")
    assert page.url.endswith("#/topics/wide/partitions/13/records/0")
    page.go_back(), page.go_back()
    expect(page.locator(".selected .name")).to_have_text("wide-13")
    for place, message in {
        "topics/wid": "There is no topic wid: did you mean wide?",
        "topics/wid/records": "There is no topic wid",
        "topics/wide/partitions/30": "has no partition 30",
        "topics/wide/partitions/13/records/1": "no committed record at offset 1",
        "groups/none": "There is no group none",
        "schemas/none": "There is no subject none",
        "%E0": "There is no such page",
    }.items():
        page.goto(f"{console}#/{place}")
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.locator(".partition")).to_have_count(0)


def test_focus_selection_and_scrolling_outlast_refreshes(rig, console, open_page):
    rig.create_topic("busy", 12)
    page = open_page(console, "topics/busy")
    with writing(rig.producer_settings, "busy"):
        page.get_by_role("link", name="busy-10").focus()
        page.keyboard.press("Tab")
        page.evaluate("getSelection().selectAllChildren(document.querySelector('.headline'))")
        scrolled = page.evaluate("scrollY")
        for _ in range(3):
            figures = page.locator("#partitions")
            expect(figures).not_to_have_text(figures.text_content())
    expect(page.get_by_role("link", name="busy-11")).to_be_focused()
    assert page.evaluate("String(getSelection())").strip() == "busy-0 is healthy."
    assert page.evaluate("scrollY") == scrolled > 0


def test_a_topic_is_created_and_written_by_keyboard(rig, console, operator, open_page):
    page = open_page(console, "topics")
    page.get_by_text("Create a topic").press("Enter")
    for text in ("typed", "2", "retention.ms=60000", "\n"):
        page.keyboard.press("Tab")
        page.keyboard.type(text)
    expect(page.locator(".partition")).to_have_count(2)
    assert rig.admin.topic_setting("typed", "retention.ms") == "60000"
    page.get_by_role("link", name="Records", exact=True).press("Enter")
    page.get_by_text("Write a record").press("Enter")
    for text in ("key", "two\nlines", "1", "", "\n"):
        page.keyboard.press("Tab")
        page.keyboard.type(text)
    expect(page.locator("#progress")).to_contain_text("1 record")
    written = operator.json("consume", "typed")
    assert (written["partition"], written["key"], written["value"]) == (1, "key", "two\nlines")


@pytest.mark.parametrize(("scheme", "background"), [("light", "242"), ("dark", "16")])
def test_every_view_fits_a_narrow_window(rig, console, operator, open_page, scheme, background):
    rig.create_topic(topic := scheme + "-" + "long" * 30)
    operator("produce", topic, given="x" * 500)
    page = open_page(console)
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme=scheme)
    for place, shown in {
        "": "#timeline li",
        "topics": "#topics tr",
        f"topics/{topic}": ".partition",
        f"topics/{topic}/records": "#records tr",
        f"topics/{topic}/partitions/0/records/0": "#value pre",
    }.items():
        page.goto(f"{console}#/{place}")
        expect(page.locator(shown).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, place
    assert page.evaluate("getComputedStyle(document.body).backgroundColor").startswith(
        f"rgb({background},"
    )


def test_a_read_only_console_offers_no_change(rig, topic, open_page):
    with serve_console(rig.admin, 0, read_only=True) as console:
        page = open_page(console, "topics")
        page.get_by_role("link", name=f"Records of {topic}").click()
        expect(page.locator("#records")).to_contain_text("No committed records")
        expect(page.locator("details")).to_have_count(0)


def forward(listener, port):
    def copy(source, target):
        with source, suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    with suppress(OSError):
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for pair in (ends, ends[::-1]):
                threading.Thread(target=copy, args=pair, daemon=True).start()


def test_a_secured_cluster_through_a_forwarded_port_with_the_users_own_rights(
    open_page, held, tmp_path
):
    authority = Authority(tmp_path)
    rig = held.enter_context(Rig(1, 1, settings=sasl_ssl_nodes(authority)))
    files = {
        user: written(tmp_path / user, sasl_ssl_client(authority, user))
        for user in ("admin", "viewer")
    }
    admin = Operator(rig.bootstrap_servers, "--command-config", files["admin"])
    admin("users", "set", "viewer", given=SECRET)
    admin("topics", "create", "orders")
    admin("produce", "orders", given="secret order\n")
    admin("acls", "add", "viewer", "describe", "--cluster")
    admin("acls", "add", "viewer", "read", "--topic", "orders")
    serving = started("console", "-b", rig.bootstrap_servers, "--command-config", files["viewer"])
    console = held.enter_context(serving).stdout.readline().split()[-1]
    listener, port = (
        held.enter_context(socket.create_server(("127.0.0.1", 0))),
        urlsplit(console).port,
    )
    held.callback(listener.shutdown, socket.SHUT_RDWR)
    threading.Thread(target=forward, args=(listener, port), daemon=True).start()

    page = open_page(
        console.replace(f":{port}/", f":{listener.getsockname()[1]}/"), "topics/orders"
    )
    expect(page.locator("#explanation code")).to_contain_text(f"--command-config {files['viewer']}")
    page.get_by_role("link", name="Its records").click()
    expect(page.locator("#records")).to_contain_text("secret order")
    page.get_by_text("Write a record").click()
    page.get_by_role("button", name="Write").click()
    expect(page.get_by_role("alert")).to_contain_text("This user has no right to")
    assert len(rig.admin.offsets("orders")[0]) == 1
