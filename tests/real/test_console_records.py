"""The console's pages of records miss none and repeat none, whatever lies between them."""

import json

import pytest
from confluent_kafka import Producer

from floodmark.admin.groups import coordinator_of
from floodmark.client.fetching import ConsumerRecord, read_some
from floodmark.client.group_offsets import commit_offsets
from floodmark.console.matching import Matcher
from floodmark.console.views import records
from tests.support.operator import Operator, ask_console, fetch_page, within

COUNT, EPOCH = 400, 1_900_000_000_000 // 2


@pytest.fixture(scope="module")
def orders(rig):
    """Numbered records a second apart, some large, among long runs of aborted ones."""
    rig.create_topic("orders", 3, settings={"retention.ms": -1})
    producer = Producer(rig.producer_settings | {"transactional.id": "orders"})
    producer.init_transactions()
    for first in range(0, COUNT, 100):
        producer.begin_transaction()
        for number in range(first, first + 100):
            note = "Zoë" * 30_000 if 150 <= number < 190 else "plain"
            value = {
                "n": number,
                "customer": {"id": number % 4, "vip": number % 4 == 0},
                "note": note,
            }
            when = EPOCH + 1000 * number
            producer.produce(
                "orders", json.dumps(value), str(number), number**2 % 3, timestamp=when
            )
        producer.commit_transaction()
        producer.begin_transaction()
        for number in range(900):
            producer.produce("orders", "aborted", partition=number % 3)
        producer.flush()
        producer.abort_transaction()
    producer.close()


def pages(console, **wanted):
    step = {"remaining": None}
    while step["remaining"] != []:
        step = ask_console(
            console, "search", {"topic": "orders", "spans": step["remaining"], **wanted}
        )
        yield [int(each["key"]["text"]) for each in step["records"]]


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize("step_seconds", [pytest.param(0, marks=pytest.mark.full), 60])
@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({}, range(COUNT)[::-1]),
        ({"start": "0"}, range(COUNT)),
        ({"start": "2000-02-08 08:55:00"}, range(100, COUNT)),
        ({"partition": 0}, range(0, COUNT, 3)[::-1]),
        ({"key": "17"}, [17]),
        ({"text": "ZOË"}, range(150, 190)[::-1]),
        ({"field": "customer.id = 1"}, range(1, COUNT, 4)[::-1]),
        ({"field": "customer.vip=true", "start": "0"}, range(0, COUNT, 4)),
        ({"field": "customer.vip=1"}, []),
        ({"text": "aborted"}, []),
    ],
)
def test_the_pages_hold_just_what_is_asked_for(
    console, monkeypatch, step_seconds, wanted, expected
):
    monkeypatch.setattr(records, "STEP_SECONDS", step_seconds)
    found = list(pages(console, **wanted))
    assert [each for page in found for each in page] == list(expected)
    assert max(map(len, found)) <= records.PAGE_SIZE


@pytest.mark.usefixtures("orders")
def test_a_place_without_a_committed_record_is_not_found(console):
    for place in ("partition=2&offset=5", "partition=0&offset=99999", "partition=3&offset=0"):
        assert fetch_page(within(console, f"api/record?topic=orders&{place}"))[0] == 404


def test_what_a_group_never_committed_counts_as_its_lag(rig):
    rig.create_topic("parcels", 2)
    operator = Operator(rig.bootstrap_servers)
    for partition in (0, 1):
        operator("produce", "parcels", "--partition", partition, given="a\nb\nc\n")
    rig.admin.run(commit_offsets(coordinator_of(rig.admin.connections, "vans"), "parcels", {0: 2}))
    described = " ".join(operator("groups", "describe", "vans").split())
    assert "a lag of 4" in described and "parcels-1 not committed 3 3" in described


def test_an_offset_beyond_the_end_is_no_lag_of_zero(rig, topic):
    rig.admin.run(commit_offsets(coordinator_of(rig.admin.connections, "ahead"), topic, {0: 500}))
    described = Operator(rig.bootstrap_servers)("groups", "describe", "ahead")
    assert "an unknown lag, since an offset is beyond its partition's end" in described


def test_text_is_found_in_any_case_however_json_spells_it():
    def record(value):
        return ConsumerRecord(0, 0, 0, None, value.encode(), [])

    name = {"name": 'Émile "Zoë" 🦆'}
    for text in (json.dumps(name), json.dumps(name, ensure_ascii=False)):
        assert Matcher("", 'éMILE "ZOË" 🦆', "").matches(record(text))
    assert not Matcher("", "", "a=1").matches(record('{"a": 1e9999999999999999999999}'))


def test_a_fetch_for_a_page_opens_few_of_many_dense_batches(rig, topic):
    producer = Producer(rig.producer_settings | {"compression.type": "zstd"})
    for _ in range(100):
        producer.produce(topic, bytes(400_000))
    assert producer.flush(60) == 0
    read = read_some(rig.admin.connections, topic, {0: 0}, committed=False, stops={0: 100})
    assert 0 < sum(each.size for each in rig.admin.run(read)[0]) < 6_000_000
