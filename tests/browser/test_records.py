"""Finding, reading and writing records in the console."""

import json
import os
import re
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from playwright.sync_api import expect

from floodmark.admin.topics import create_topic
from floodmark.console.views import records
from tests.support.registry import proto, record

pytestmark = pytest.mark.full

MARKUP = "<img src=x onerror=document.title='broken'>"


def write(rig, topic, values, **fields):
    producer = Producer(rig.producer_settings)
    for value in values:
        producer.produce(topic, value, **fields)
    assert producer.flush(60) == 0


def values(page):
    return page.locator("#records tbody td:last-child pre")


def find(page, **conditions):
    form = page.get_by_role("search")
    for name in ("text", "key", "field", "from"):
        form.locator(f"[name={name}]").fill(conditions.get(name, ""))
    form.get_by_role("button").click()


def test_a_long_record_is_shown_whole(rig, topic, console, open_page):
    write(rig, topic, [text := "a" + "é€" * 3000 + "end"])
    page = open_page(console, f"topics/{topic}/records")
    page.locator("#records tbody a").click()
    assert page.locator("#value pre").text_content() == text


def test_text_json_and_bytes_are_shown_faithfully(rig, console, open_page):
    rig.create_topic(topic := "mixed", settings={"retention.ms": -1})
    text, document = f"a  b\n\tc {MARKUP}", '{"total":12345678901234567890.10}'
    headers = [(MARKUP, b"\xff\0"), ("none", None)]
    for value in (text + "\x1b", document, b"\xff\0A"):
        write(rig, topic, [value], key=MARKUP, headers=headers, timestamp=1_700_000_000_123)
    page = open_page(console, f"topics/{topic}/partitions/0/records/0")
    assert page.locator("#value pre").inner_text() == text + "U+001B"
    expect(page.locator("#place")).to_contain_text("2023-11-14 22:13:20.123 UTC")
    expect(page.locator("#headers :is(th, td)")).to_have_text(
        ["Name", "Value", MARKUP, "hex ff 00", "none", "null"]
    )
    page.goto(f"{console}#/topics/{topic}/partitions/0/records/1")
    assert (
        page.locator("#value pre.json").inner_text() == '{\n  "total": 12345678901234567890.10\n}'
    )
    page.locator("#value").get_by_text("Text").click()
    expect(page.locator("#value pre")).to_have_text(document)
    page.goto(f"{console}#/topics/{topic}/partitions/0/records/2")
    expect(page.locator("#value pre")).to_have_text("00000000 ff 00 41 ..A")
    page.get_by_text("The records from here on").click()
    expect(values(page)).to_have_text(["hex ff 00 41"])
    assert page.locator("main img").count() == 0


def test_a_page_is_full_of_records_after_a_long_abort(rig, topic, console, open_page):
    write(rig, topic, map(str, range(70)))
    producer = Producer(rig.producer_settings | {"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    for _ in range(5000):
        producer.produce(topic, "aborted")
    producer.flush()
    producer.abort_transaction()
    page = open_page(console, f"topics/{topic}/records")
    expect(values(page)).to_have_text([str(each) for each in range(69, 19, -1)])
    page.get_by_role("button", name="More").click()
    expect(values(page)).to_have_count(70)


def test_a_search_shows_its_progress_and_can_be_stopped(
    rig, topic, console, open_page, monkeypatch
):
    monkeypatch.setattr(records, "STEP_SECONDS", 0)
    monkeypatch.setattr(records, "SEARCHED_AT_ONCE", 200)
    write(rig, topic, (json.dumps({"n": number}) for number in range(20_000)))
    page = open_page(console, f"topics/{topic}/records")
    find(page, field="n=3")
    expect(page.locator("#progress")).to_contain_text("of 20,000 offsets")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("progress")).to_have_count(0)
    expect(page.locator("#progress")).to_contain_text(re.compile(r"^0 records.* of 20,000"))
    monkeypatch.undo()
    page.get_by_role("button", name="Search on").click()
    expect(page.locator("#progress")).to_have_text(
        "1 record, newest first. Searched all 20,000 offsets."
    )
    expect(values(page)).to_have_text(['{"n": 3}'])
    find(page, **{"from": "19998"})
    expect(values(page)).to_have_text(['{"n": 19998}', '{"n": 19999}'])
    find(page, field="n")
    expect(page.get_by_role("alert")).to_contain_text("NAME=VALUE")


@pytest.mark.parametrize(("query", "expected"), [("", "cba"), ("?text=c", "c")])
def test_new_records_are_followed(rig, topic, console, open_page, query, expected):
    write(rig, topic, "a")
    page = open_page(console, f"topics/{topic}/records{query}")
    expect(page.locator("#progress")).to_contain_text("newest first")
    page.get_by_role("button", name="Follow live").click()
    write(rig, topic, "bc")
    expect(values(page)).to_have_text(list(expected))


def test_following_shows_a_record_with_an_old_time_and_owns_up_to_a_burst(rig, console, open_page):
    rig.create_topic(topic := "late", 2, settings={"retention.ms": -1})
    write(rig, topic, "a" * 60, partition=1)
    page = open_page(console, f"topics/{topic}/records")
    expect(values(page)).to_have_count(50)
    page.get_by_role("button", name="Follow live").click()
    write(rig, topic, ["old"], partition=0, timestamp=1_700_000_000_000)
    expect(values(page).first).to_have_text("old")
    write(rig, topic, "b" * 500, partition=1)
    expect(page.get_by_role("alert")).to_contain_text("More records came than are shown")


def test_records_behind_an_open_transaction_are_announced(rig, topic, console, open_page):
    producer = Producer(rig.producer_settings | {"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, "open")
    producer.flush()
    write(rig, topic, "abcde")
    page = open_page(console, f"topics/{topic}/records")
    expect(page.locator("#records")).to_contain_text("open at offset 0. 6 offsets")
    producer.abort_transaction()


def test_a_record_of_many_hidden_characters_or_levels_opens(rig, topic, console, open_page):
    write(rig, topic, ["a,1\r\n" * 80_000, deep := "[" * 400 + "0," * 50_000 + "0" + "]" * 400])
    page = open_page(console, f"topics/{topic}/partitions/0/records/0")
    assert page.locator("#value pre").text_content() == "a,1[U+000D]\n" * 80_000
    page = open_page(console, f"topics/{topic}/partitions/0/records/1")
    assert page.locator("#value pre").text_content() == deep


def test_a_search_comes_back_for_a_partition_that_had_no_leader(rig, console, open_page):
    rig.admin.run(create_topic(rig.admin.connections, topic := "single", 3, {}, False, 30, 1))
    for partition in range(3):
        write(rig, topic, "x" * 40, partition=partition)
    page = open_page(console, f"topics/{topic}/records?text=x")
    expect(values(page)).to_have_count(50)
    rig.kill(broker := rig.leader(topic, 0))
    page.get_by_role("button", name="Search on").click()
    expect(page.get_by_role("alert").last).to_contain_text("No leader answers for partition 0")
    expect(page.locator("#progress")).to_contain_text("Searched 80 of 120 offsets")
    rig.start(broker)
    rig.heal()
    page.get_by_role("button", name="Search on").click()
    expect(page.locator("#progress")).to_contain_text("120 records, newest first. Searched all")


@pytest.mark.parametrize(
    ("kind", "versions"),
    [
        (
            "avro",
            [
                json.dumps(record(cents="long")),
                json.dumps(record(cents="long", note=("string", ""))),
            ],
        ),
        (
            "protobuf",
            [
                proto("message P { int32 cents = 1; }"),
                proto("message P { int32 cents = 1; string note = 2; }"),
            ],
        ),
    ],
)
def test_records_with_a_schema_are_decoded_found_and_written(
    topic, console, operator, open_page, tmp_path, kind, versions
):
    for cents, text in enumerate(versions, 1):
        (file := tmp_path / "schema").write_text(text)
        line = json.dumps({"cents": cents} | ({"note": "second"} if cents == 2 else {}))
        operator("produce", topic, "--value-format", kind, "--schema", file, given=line)
    page = open_page(console, f"topics/{topic}/records?field=cents=2")
    expect(values(page)).to_have_text(['{"cents":2,"note":"second"}'])
    page.get_by_text("Write a record").click()
    for value, outcome in (
        ('{"cents": "x"}', "does not fit"),
        ('{"cents": 2, "note": "new"}', "is written"),
    ):
        page.get_by_label("Value").fill(value)
        page.get_by_role("button", name="Write").click()
        expect(page.locator("details")).to_contain_text(outcome)
    expect(values(page).first).to_have_text('{"cents":2,"note":"new"}')
    assert operator("consume", topic, "--raw").splitlines()[-1].endswith("new")
    page.get_by_role("link", name="Schemas").click()
    page.get_by_text(f"{topic}-value").click()
    expect(page.locator("#difference .added").filter(has_text="note")).to_have_count(1)
    page.get_by_role("navigation", name="Version", exact=True).get_by_text("1").click()
    expect(page.locator("#schema")).not_to_contain_text("note")


def test_the_consoles_own_reads_are_no_traffic(rig, topic, console, open_page):
    write(rig, topic, [bytes(100_000)] * 5)
    watching = open_page(console, f"topics/{topic}")
    rate = watching.locator("#throughput span.out b")
    expect(rate).to_have_text("0 B/s")
    expect(values(open_page(console, f"topics/{topic}/records"))).to_have_count(5)
    # Once a later write shows, so would the reads before it.
    write(rig, topic, "a")
    expect(watching.locator("#throughput span.in b")).not_to_have_text("0 B/s")
    heights = watching.locator("polyline.out").get_attribute("points").split()
    assert {each.split(",")[1] for each in heights} == {"42"}
    consumer = Consumer(rig.consumer_settings | {"group.id": topic})
    consumer.assign([TopicPartition(topic, 0, 0)])
    assert len(consumer.consume(6, 60)) == 6
    expect(rate).to_contain_text("kB/s")
    consumer.close()


def test_a_search_for_the_manual(rig, console, operator, open_page, tmp_path):
    rig.create_topic("payments", 3)
    cities = ("Lagos", "Lima", "Oslo", "Pune")
    lines = (
        f"order-{each}:"
        + json.dumps({"order": each, "city": cities[each % 4], "cents": each * 37 % 9000})
        for each in range(2000)
    )
    operator(
        "produce",
        "payments",
        "--key-separator",
        ":",
        "--value-format",
        "avro",
        given="\n".join(lines),
    )
    page = open_page(console, "topics/payments/records?field=city=Lima&text=199")
    expect(page.locator("#progress")).to_contain_text("Searched all 2,000")
    expect(values(page).filter(has_text='"order":1997,"city":"Lima"')).to_have_count(1)
    page.set_viewport_size({"width": 1360, "height": 520})
    page.screenshot(path=Path(os.environ.get("SCREENSHOTS", tmp_path)) / "console-records.png")
