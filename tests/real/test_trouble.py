"""`status`, `explain`, the metrics and the console's data tell the same story of a fault."""

import re

import pytest
from confluent_kafka import Producer

from floodmark import FloodmarkError
from floodmark.admin.admin_client import Admin
from floodmark.admin.groups import all_groups, coordinator_of
from floodmark.admin.reassignment.execution import reassign
from floodmark.client.group_offsets import commit_offsets
from floodmark.console.server import serve_console
from floodmark.testing import SHORT_TIMEOUTS
from tests.support.operator import (
    Operator,
    ask_console,
    consecutive_ports,
    fetch_page,
    scrape,
    total,
)
from tools.rig import Rig, wait_for


@pytest.fixture
def ports(held):
    return consecutive_ports(4, held)


@pytest.fixture
def start(held, ports):
    """Start brokers with one controller, and put ten records of `orders` on these replicas."""

    def start(replicas, settings=None):
        settings = SHORT_TIMEOUTS | {"metrics.listener": f"127.0.0.1:{ports[0]}"} | (settings or {})
        rig = held.enter_context(Rig(max(replicas), 1, settings=settings))
        operator = Operator(rig.bootstrap_servers)
        rig.create_topic("orders")
        rig.admin.run(reassign(rig.admin.connections, {("orders", 0): replicas}))
        wait_for(lambda: rig.admin.describe_topic("orders")[0].replicas == replicas, "the move")
        operator("elect")
        operator("produce", "orders", given="x\n" * 10)
        return rig, operator

    return start


def wait_for_isr(rig, *members):
    wait_for(lambda: set(rig.admin.describe_topic("orders")[0].isr) == set(members), "the ISR")


def write_with_one_ack(rig):
    producer = Producer(rig.producer_settings | {"acks": 1, "enable.idempotence": False})
    producer.produce("orders", "unsafe")
    assert producer.flush(60) == 0


def test_m1_two_of_three_brokers_down_is_told_everywhere_and_so_is_the_recovery(start, ports, held):
    rig, operator = start((1, 2, 3))
    console = held.enter_context(serve_console(held.enter_context(rig.nodes.admin()), 0))

    def gauges():
        names = ("underreplicatedpartitions", "underminisrpartitioncount")
        return [total(ports[:1], f"kafka_server_replicamanager_{name}") for name in names]

    def is_shown(condition, *, critical):
        state = ask_console(console, "cluster")
        conditions = [each["condition"] for each in state["unhealthy"] if each["topic"] == "orders"]
        return (conditions, state["critical"]) == ([condition], critical)

    rig.stop(2)
    wait_for_isr(rig, 1, 3)
    assert gauges() == [1, 0]
    wait_for(lambda: is_shown("under-replicated", critical=False), "the console")
    rig.kill(3)
    wait_for_isr(rig, 1)
    write_with_one_ack(rig)
    assert gauges() == [1, 1]
    wait_for(lambda: is_shown("under-min-isr", critical=True), "the console")
    status = operator("status", status=1)
    assert "1 partition under min.insync.replicas" in status and "Broker 3 is down" in status
    explained = operator("explain", "orders")
    for sentence in (
        "orders-0 refuses writes with acks=all",
        "broker 2 left the ISR: it was shutting down",
        "broker 3 left the ISR: its process was gone",
        "(10) stands still: the ISR has 1 member, and min.insync.replicas asks for 2",
        "cannot yet read the last 1 record",
        "Start or check brokers 2 and 3",
    ):
        assert sentence in explained

    rig.heal()
    assert gauges() == [0, 0]
    wait_for(lambda: ask_console(console, "cluster")["problems"] == [], "the console")
    assert operator.json("status")["healthy"]
    assert "(11) is at the end of the log" in operator("explain", "orders")


@pytest.mark.full
def test_m2_a_leaderless_partition_names_whom_it_awaits_and_what_force_would_cost(start, ports):
    rig, operator = start((2, 3, 4))
    rig.kill(4)
    wait_for_isr(rig, 2, 3)
    operator("produce", "orders", given="y\n" * 5)
    for broker, left in ((3, [2]), (2, [])):
        rig.kill(broker)
        wait_for_isr(rig, *left)
    rig.start(4)
    assert total(ports[:1], "kafka_controller_kafkacontroller_offlinepartitionscount") == 1
    assert "1 partition without a leader" in operator("status", status=1)
    explained = operator("explain", "orders")
    assert "It awaits brokers 2 or 3" in explained
    assert "would choose broker 4, and discard every record from offset 10 on" in explained

    assert "no leader to copy from" in operator("reassign", "factor", "orders", 1, status=1)
    assert "from offset 10 on" in operator("elect", "orders", "--force", given="no\n", status=1)
    assert rig.admin.describe_topic("orders")[0].leader == -1
    operator("elect", "orders", "--force", "--yes")
    assert total(ports[:1], "offlinepartitionscount") == 0
    assert "it was forced" in operator("explain", "orders")
    rig.heal()
    assert operator("consume", "orders") == "x\n" * 10
    assert "Elected a leader for 1 partition" in operator("elect")
    assert rig.leader("orders") == 2


def test_a_lost_quorum_is_named(start, ports):
    rig, operator = start((2, 1, 3))
    health = f"http://127.0.0.1:{ports[1]}/health"
    assert fetch_page(health) == (200, "ok\n")
    rig.kill(1)
    rig.kill(3)
    write_with_one_ack(rig)
    status = operator("status", status=1)
    assert "The metadata quorum is lost" in status and "Broker 1 does not answer" in status
    explained = operator("explain", "orders")
    assert "The metadata quorum is lost" in explained and "which has not fetched for" in explained
    assert fetch_page(health)[0] == 503
    wait_for(lambda: total(ports[1:2], "failedisrupdates_total"), "a proposal to fail")
    rig.heal()
    operator("status")
    assert fetch_page(health)[0] == 200


def test_m3_only_the_leaders_own_changes_count_and_traffic_is_measured(start, ports):
    lenient = {"replica.lag.time.max.ms": 1500, "broker.session.timeout.ms": 60_000}
    rig, operator = start((1, 2, 3), lenient)

    def changes():
        names = ("isrshrinks_total", "isrexpands_total", "failedisrupdates_total")
        return [total(ports[:1], f"kafka_server_replicamanager_{name}") for name in names]

    rig.kill(2)
    wait_for_isr(rig, 1, 3)
    rig.heal()
    wait_for(lambda: changes() == [0, 1, 0], "one expansion")
    rig.pause(3)
    operator("produce", "orders", given="late\n")
    wait_for(lambda: changes() == [1, 1, 0], "one shrink")
    assert total(ports[:1], "floodmark_replica_lag_records", replica="3") == 1
    assert "replica.lag.time.max.ms" in operator("explain", "orders")
    rig.heal()

    rig.admin.run(commit_offsets(coordinator_of(rig.admin.connections, 'a"\n'), "orders", {0: 4}))
    operator("consume", "orders")
    size = len(rig.stored(1, "orders"))
    assert total(ports[:3], "kafka_consumergroup_lag", consumergroup='a"\n') == 7
    assert total(ports[:3], "kafka_consumergroup_current_offset", consumergroup='a"\n') == 4
    assert total(ports[:3], "kafka_log_log_size", topic="orders") == 3 * size
    assert total(ports[:3], "totalproducerequests_total", topic="orders") >= 2
    assert total(ports[:3], "connection_count", listener="PLAINTEXT") > 3
    assert total(ports[:3], "messagesin_total", topic="orders") == 11
    assert total(ports[:3], "bytesin_total", topic="orders") == size
    assert total(ports[:3], "bytesout_total", topic="orders") == size
    assert total(ports[:3], "request_duration_seconds_count", request="Produce") == 2
    wait_for(
        lambda: total(ports[:1], "purgatorysize", delayedoperation="Fetch") == 2, "two fetches"
    )


def test_the_alert_rules_use_metrics_that_exist(start, ports, request):
    start((1,))
    rules = (request.config.rootpath / "deploy/alerts.yml").read_text()
    used = set(re.findall(r"(?:kafka|floodmark)_\w+", rules))
    assert len(used) == 11 and used <= {each.name for each in scrape(ports[0])}


def test_commands_leave_a_first_broker_that_is_cut_off_or_dead(monkeypatch):
    with Rig(settings=SHORT_TIMEOUTS) as rig:
        operator = Operator(rig.bootstrap_servers)
        rig.create_topic("orders", 3)
        [index] = [each.index for each in rig.admin.describe_topic("orders") if each.leader == 1]
        rig.isolate(1)
        rig.leader("orders", index)
        operator("produce", "orders", "--partition", index, given="new\n")
        assert operator("consume", "orders") == "new\n"
        operator("topics", "create", "more")

        rig.kill(1)
        first, others = rig.bootstrap_servers.split(",", 1)
        monkeypatch.setattr("floodmark.config.endpoints.DEFAULT_SERVERS", first)
        monkeypatch.setattr("floodmark.config.endpoints.OTHER_DEFAULT_SERVERS", others)
        with Admin(first) as admin:
            assert admin.describe_topic("more")


def test_what_is_offline_is_not_taken_for_absent(start):
    rig, operator = start(
        (2,), {"offsets.topic.num.partitions": 1, "offsets.topic.replication.factor": 1}
    )
    connections = rig.admin.connections
    rig.admin.run(commit_offsets(group := coordinator_of(connections, "billing"), "orders", {0: 4}))

    def coordinate_on(broker):
        rig.admin.run(reassign(connections, {("__consumer_offsets", 0): (broker,)}))
        wait_for(
            lambda: rig.admin.describe_topic("__consumer_offsets")[0].replicas == (broker,),
            "the move",
        )
        rig.admin.run(commit_offsets(group, "orders", {0: 4}))
        rig.stop(2)

    coordinate_on(1)
    assert operator.json("groups", "describe", "billing")["lag"] is None
    rig.heal()
    coordinate_on(2)
    with pytest.raises(FloodmarkError, match="__consumer_offsets-0 have no coordinator"):
        rig.admin.run(all_groups(connections, timeout=1))
