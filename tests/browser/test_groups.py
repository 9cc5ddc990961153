"""Groups and jobs in the console."""

import pytest
from confluent_kafka import Consumer
from playwright.sync_api import expect

from floodmark.admin.groups import coordinator_of
from floodmark.client.group_offsets import JobNote, commit_offsets, committed_offsets
from floodmark.testing import SHORT_TIMEOUTS

pytestmark = pytest.mark.full

SETTINGS = SHORT_TIMEOUTS
ODD_NAME = "<img src=x>/a b?c#%"


def commit(rig, group, topic, offsets, metadata=""):
    coordinator = coordinator_of(rig.admin.connections, group)
    rig.admin.run(commit_offsets(coordinator, topic, offsets, metadata))
    return coordinator


def cells(page, key):
    return page.locator(f'tr[data-key="{key}"]').first.locator("td")


def test_all_of_many_groups_are_listed_with_the_furthest_behind_first(
    rig, topic, console, operator, open_page
):
    operator("produce", topic, given="x\n" * 150)
    for number in range(150):
        commit(rig, f"reader-{number}", topic, {0: (number + 50) % 150})
    page = open_page(console, "groups")
    page.get_by_label("Filter the groups").fill("reader-")
    rows = page.locator("#groups tbody tr")
    expect(rows).to_have_count(150)
    expect(rows.first).to_contain_text(f"{topic}-0, by 150")
    expect(rows.first.locator("td").first).to_have_text("reader-100")
    page.get_by_role("button", name="Group").click()
    expect(rows.nth(10).locator("td").first).to_have_text("reader-10")
    page.reload()
    expect(rows.nth(10).locator("td").first).to_have_text("reader-10")


def test_a_partition_without_a_commit_shows_what_waits_and_a_reset_is_previewed(
    rig, console, operator, open_page
):
    rig.create_topic("parcels", 2)
    for partition in (0, 1):
        operator("produce", "parcels", "--partition", partition, given="a\nb\nc\n")
    group = commit(rig, ODD_NAME, "parcels", {0: 2})
    page = open_page(console, "topics/parcels")
    expect(page.locator("#groups td")).to_have_text([ODD_NAME, "4"])
    page.get_by_role("link", name=ODD_NAME).click()
    expect(cells(page, "parcels-1")).to_have_text(["parcels-1", "not committed", "3", "3", "", ""])

    page.get_by_text("Reset the offsets").click()
    page.locator("[name=to]").fill("latest")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#reset tbody tr").first.locator("td")).to_have_text(
        ["parcels-0", "2", "3", "1 skipped"]
    )
    assert rig.admin.run(committed_offsets(group)) == {("parcels", 0): 2}
    commit(rig, ODD_NAME, "parcels", {0: 1})
    page.get_by_role("button", name="Move these offsets").click()
    expect(page.get_by_role("alert")).to_contain_text("have changed since the preview")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Move these offsets").click()
    expect(cells(page, "parcels-1").nth(3)).to_have_text("0")
    assert rig.admin.run(committed_offsets(group)) == {("parcels", 0): 3, ("parcels", 1): 3}
    course = cells(page, "parcels-1").locator("polyline").get_attribute("points").split()
    assert [each.split(",")[1] for each in (course[0], course[-1])] == ["2", "42"]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_are_shown_and_keep_a_group_from_being_reset(
    rig, topic, console, operator, open_page, held, protocol
):
    operator("produce", topic, given="a\n")
    settings = {"group.id": topic, "client.id": "till", "group.protocol": protocol}
    consumer = Consumer(
        {"bootstrap.servers": rig.bootstrap_servers, "auto.offset.reset": "earliest"} | settings
    )
    held.callback(consumer.close)
    consumer.subscribe([topic])
    assert consumer.poll(60).value() == b"a"
    page = open_page(console, f"groups/{topic}")
    expect(cells(page, f"{topic}-0").last).to_have_text("till")
    expect(page.locator("#members td").first).to_have_text("till")
    page.get_by_text("Reset the offsets").click()
    page.locator("[name=to]").fill("earliest")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("stop its consumers first")


def test_a_share_group_and_a_job_are_shown(rig, topic, console, operator, open_page):
    operator("produce", topic, given="a\nb\nc\n")
    operator("groups", "alter", "workers", "--set", "share.auto.offset.reset=earliest")
    operator("consume", topic, "--share-group", "workers", "--max-records", 1)
    commit(
        rig,
        "nightly",
        topic,
        {0: 2},
        str(JobNote("/jobs/nightly", f"7, in topic {topic}", 1_700_000_000_000)),
    )
    page = open_page(console, "groups")
    expect(cells(page, "workers")).to_contain_text(["workers", "share", "Empty", "0", topic, "2"])
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator("#groups td")).to_have_text(
        ["nightly", topic, "1", f"7, in topic {topic}", "2023-11-14 22:13:20", "/jobs/nightly"]
    )
    cells(page, "nightly").nth(3).get_by_role("link").click()
    expect(page.locator("#progress")).to_contain_text("3 records")
