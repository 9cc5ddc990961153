"""Apache Kafka's console clients and its tools for groups and offsets print the right answers."""

import json

import pytest
from confluent_kafka import Consumer, TopicPartition

from floodmark.metadata.names import OFFSETS_TOPIC
from tests.support.wire import batch, to_leader
from tools.rig import Rig, wait_for

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def rig():
    settings = {"offsets.topic.num.partitions": 3, "group.initial.rebalance.delay.ms": 0}
    with Rig(settings=settings) as running:
        yield running


def rows(printed):
    """The lines of a table, without its heading."""
    return [line.split() for line in printed.splitlines() if line.strip()][1:]


def test_the_console_clients_write_read_and_commit(rig, tool, topic):
    def consume(*arguments):
        return tool("consumer.ConsoleConsumer", "--from-beginning", *arguments)

    tool("ConsoleProducer", "--topic", topic, standard_input="one\ntwo\nthree\n")
    assert consume("--topic", topic, "--group", "c", "--max-messages", 2) == "one\ntwo\n"
    assert tool("GetOffsetShell", "--topic", topic) == f"{topic}:0:3\n"

    formatter = "org.apache.kafka.tools.consumer.OffsetsMessageFormatter"
    # Java's hash of "c" is 99, so the group is in the first of the three partitions.
    stored = len(rig.admin.offsets(OFFSETS_TOPIC)[0])
    place = ("--topic", OFFSETS_TOPIC, "--partition", 0, "--max-messages", stored)
    printed = consume(*place, "--formatter", formatter)
    documents = json.loads("[" + printed.replace("}{", "},{") + "]")
    offsets = [each for each in documents if each["key"]["data"]["group"] == "c"]
    assert offsets[-1]["key"]["data"] == {"group": "c", "topic": topic, "partition": 0}
    assert offsets[-1]["value"]["data"]["offset"] == 2


@pytest.mark.parametrize(("protocol", "assignor"), [("classic", "range"), ("consumer", "uniform")])
def test_a_group_is_listed_described_reset_and_deleted(rig, tool, topic, held, protocol, assignor):
    name = f"{protocol}-group"

    def groups(*arguments):
        return tool("consumer.group.ConsumerGroupCommand", *arguments)

    def about(*arguments):
        return groups("--group", name, *arguments)

    with to_leader(rig, topic) as leader:
        leader.produce(topic, batch(b"a", b"b", b"c"))
    client = {"bootstrap.servers": rig.bootstrap_servers, "client.id": "reader"}
    consumer = Consumer(
        client | {"group.id": name, "group.protocol": protocol, "enable.auto.commit": False}
    )
    held.callback(consumer.close)
    consumer.subscribe([topic])
    wait_for(lambda: consumer.poll(0.1) or consumer.assignment(), "an assignment")
    consumer.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)

    assert [name, protocol.title(), "Stable"] in rows(groups("--list", "--state", "--type"))
    [lag] = rows(about("--describe"))
    assert lag == [name, topic, "0", "1", "3", "2", consumer.memberid(), "/127.0.0.1", "reader"]
    [member] = rows(about("--describe", "--members", "--verbose"))
    assert member[:5] == [name, consumer.memberid(), "/127.0.0.1", "reader", "1"]
    assert f"{topic}:0" in member
    assert rows(about("--describe", "--state"))[0][-3:] == [assignor, "Stable", "1"]
    assert "GroupNotEmptyException" in about("--delete")

    consumer.close()
    reset = about("--reset-offsets", "--topic", topic, "--shift-by", 1, "--execute")
    assert rows(reset) == [[name, topic, "0", "2"]]
    assert [name, topic, "0", "2", "3", "1", "-", "-", "-"] in rows(about("--describe"))
    assert "was successful" in about("--delete")
    assert name not in groups("--list").split()
