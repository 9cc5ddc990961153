"""How soon the console's views open on a large cluster, and what open tabs cost the brokers."""

import shutil
import time
from collections.abc import Iterator
from statistics import median

from playwright.sync_api import BrowserContext

from benchmarks.deployment import processor_seconds_of
from benchmarks.report import machine
from floodmark.admin.groups import coordinator_of
from floodmark.client.group_offsets import commit_offsets
from floodmark.console.server import serve_console
from floodmark.console.sources import SELDOM
from tools.chromium import chromium
from tools.rig import Rig

TOPICS, PARTITIONS, GROUPS, ROUNDS = 300, 10, 200, 3
WATCHED_SECONDS = 15
VIEWS = {
    "Overview": ("", ".broker"),
    "Topics": ("topics", "#topics tbody tr"),
    "A topic": ("topics/topic-0", ".partition"),
    "Its records": ("topics/topic-0/records", "#records tbody tr"),
    "Groups": ("groups", "#groups tbody tr"),
    "A group": ("groups/group-0", "#positions tbody tr"),
}
"""The address of each, and what shows once it has its data."""


def _fill(rig: Rig) -> None:
    for number in range(TOPICS):
        rig.create_topic(f"topic-{number}", PARTITIONS)
    rig.produce("topic-0", map(str, range(1000)))
    for number in range(GROUPS):
        group = coordinator_of(rig.admin.connections, f"group-{number}")
        rig.admin.run(commit_offsets(group, f"topic-{number}", dict.fromkeys(range(PARTITIONS), 0)))


def _opening(browser: BrowserContext, console: str) -> Iterator[str]:
    yield "| View | Opens in, s |\n|-|-|"
    for title, (place, shown) in VIEWS.items():
        seconds = []
        for _ in range(ROUNDS):
            # By then the console has no reading that it could use again.
            time.sleep(SELDOM)
            with browser.new_page() as page:
                began = time.monotonic()
                page.goto(f"{console}#/{place}")
                page.wait_for_selector(shown)
                seconds.append(time.monotonic() - began)
        yield f"| {title} | {median(seconds):.2f} |"


def _cost(browser: BrowserContext, console: str, process_ids: list[int]) -> Iterator[str]:
    yield "| Tabs on Groups | Broker CPU, % of a core |\n|-|-|"
    for tabs in (0, 1, 10):
        while len(browser.pages) < tabs:
            (page := browser.new_page()).goto(f"{console}#/groups")
            page.wait_for_selector(VIEWS["Groups"][1])
        used = processor_seconds_of(process_ids)
        time.sleep(WATCHED_SECONDS)
        share = (processor_seconds_of(process_ids) - used) / WATCHED_SECONDS
        yield f"| {tabs} | {100 * share:.1f} |"


def main() -> None:
    with Rig(3) as rig, serve_console(rig.admin, 0) as console:
        _fill(rig)
        with chromium(shutil.which("chromium")) as launched:
            browser, process_ids = launched.new_context(), list(map(rig.process_id, rig.addresses))
            print(*_opening(browser, console), "", sep="\n")
            print(*_cost(browser, console, process_ids), "", machine(), sep="\n")


if __name__ == "__main__":
    main()
