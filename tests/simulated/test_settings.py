"""Settings that change at run time."""

import pytest

from floodmark.config.describe import ResourceType, Source
from floodmark.controller.settings import Operation
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import alter_configs, describe_configs
from floodmark.sim import requests
from tests.support.operating import configure


def describe(sim, resource_type, name, through=1):
    resource = describe_configs.DescribeConfigsResource(
        resource_type=resource_type, resource_name=name, configuration_keys=None
    )
    request = describe_configs.DescribeConfigsRequest(resources=[resource], include_synonyms=True)
    [result] = sim.ask(messages.DESCRIBE_CONFIGS, request, through).results
    return (
        {each.name: each for each in result.configs} if not result.error_code else result.error_code
    )


def test_a_topic_takes_its_own_value_else_its_brokers_else_the_clusters_else_the_files(simulate):
    sim = simulate(message_max_bytes=400)
    orders = sim.create_partition()

    def limit():
        described = describe(sim, ResourceType.TOPIC, "orders")["max.message.bytes"]
        size = int(described.value)
        assert orders.write(bytes(size)).error == ErrorCode.MESSAGE_TOO_LARGE
        assert orders.write(bytes(size - 80)).acknowledged
        return size, [each.source for each in described.synonyms]

    below = [Source.FILE, Source.DEFAULT]
    assert limit() == (400, below)
    assert not configure(sim, message_max_bytes=300)
    assert not configure(sim, broker=2, message_max_bytes=99)
    assert limit() == (300, [Source.CLUSTER, *below])
    assert not configure(sim, broker=1, message_max_bytes=200)
    assert limit() == (200, [Source.BROKER, Source.CLUSTER, *below])
    assert not configure(sim, "orders", max_message_bytes=100)
    assert limit() == (100, [Source.TOPIC, Source.BROKER, Source.CLUSTER, *below])
    assert not configure(sim, "orders", max_message_bytes=None)
    assert limit()[0] == 200


@pytest.mark.parametrize(
    ("place", "settings", "error"),
    [
        ({"topic": "orders"}, {"retention_ms": 5, "no_such": 1}, ErrorCode.INVALID_CONFIG),
        ({"topic": "orders"}, {"retention_ms": "soon"}, ErrorCode.INVALID_CONFIG),
        ({"topic": "orders"}, {"min_insync_replicas": 0}, ErrorCode.INVALID_CONFIG),
        (
            {"topic": "orders"},
            {"leader_replication_throttled_replicas": "0"},
            ErrorCode.INVALID_CONFIG,
        ),
        (
            {},
            {"log_cleaner_min_compaction_lag_ms": 9, "log_cleaner_max_compaction_lag_ms": 1},
            ErrorCode.INVALID_CONFIG,
        ),
        ({"topic": "missing"}, {"retention_ms": 5}, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ({"broker": 1}, {"min_insync_replicas": 1}, ErrorCode.INVALID_CONFIG),
        ({"broker": 77}, {"log_retention_ms": 5}, ErrorCode.INVALID_REQUEST),
        ({"broker": "one"}, {"log_retention_ms": 5}, ErrorCode.INVALID_REQUEST),
        ({}, {"log_dirs": "/elsewhere"}, ErrorCode.INVALID_REQUEST),
        ({}, {"no_such": 1}, ErrorCode.INVALID_CONFIG),
        ({}, {"leader_replication_throttled_rate": -1}, ErrorCode.INVALID_CONFIG),
        ({}, {"min_insync_replicas": None}, ErrorCode.INVALID_CONFIG),
    ],
)
def test_an_impossible_setting_changes_nothing(sim, orders, place, settings, error):
    end = sim.image.end_offset
    assert configure(sim, **place, **settings) == error
    assert sim.image.end_offset == end


def test_a_refused_resource_does_not_hold_up_the_others(sim, orders):
    request = requests.setting_change(ResourceType.TOPIC, "missing", {"retention.ms": 5})
    request.resources += requests.setting_change(
        ResourceType.TOPIC, "orders", {"retention.ms": 5}
    ).resources
    for request.validate_only in (True, False):
        answers = sim.ask(messages.INCREMENTAL_ALTER_CONFIGS, request).responses
        assert [each.error_code for each in answers] == [ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, 0]
        assert (orders.replica(1).log.config.retention_ms == 5) != request.validate_only


def test_lists_are_appended_to_and_subtracted_from(sim, orders):
    def edit(name, operation, value):
        request = requests.setting_change(ResourceType.TOPIC, "orders", {name: value})
        request.resources[0].configs[0].config_operation = operation
        error = sim.ask(messages.INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code
        return error or describe(sim, ResourceType.TOPIC, "orders")[name].value

    name = "leader.replication.throttled.replicas"
    assert edit(name, Operation.APPEND, "0:1,0:2") == "0:1,0:2"
    assert edit(name, Operation.APPEND, "0:2,0:3") == "0:1,0:2,0:3"
    assert edit(name, Operation.SUBTRACT, "0:2,9:9") == "0:1,0:3"
    halves = [",".join(f"{index}:{broker}" for index in range(3000)) for broker in (7, 8)]
    assert edit(name, Operation.APPEND, halves[0]).endswith("2999:7")
    assert edit(name, Operation.APPEND, halves[1]) == ErrorCode.INVALID_CONFIG
    assert edit("cleanup.policy", Operation.APPEND, "") == "delete"
    assert edit("retention.ms", Operation.APPEND, "5") == ErrorCode.INVALID_CONFIG
    assert edit(name, 9, "5") == ErrorCode.INVALID_REQUEST


def test_the_older_request_replaces_every_override(sim, orders):
    resource = alter_configs.AlterConfigsResource(
        resource_type=ResourceType.TOPIC,
        resource_name="orders",
        configs=[alter_configs.AlterableConfig(name="retention.ms", value="5")],
    )
    sim.ask(messages.ALTER_CONFIGS, alter_configs.AlterConfigsRequest(resources=[resource]))
    assert sim.image.topics_by_name["orders"].settings == {"retention.ms": "5"}


def test_a_broker_describes_itself_and_the_cluster_only(sim):
    own = describe(sim, ResourceType.BROKER, "1")
    assert (own["node.id"].value, own["node.id"].read_only) == ("1", True)
    assert not own["log.retention.ms"].read_only
    assert list(describe(sim, ResourceType.BROKER, "")) == ["min.insync.replicas"]
    assert describe(sim, ResourceType.BROKER, "2") == ErrorCode.INVALID_REQUEST


def test_e11_a_lower_minimum_empties_the_elr_and_frees_the_high_watermark(sim, orders):
    sim.crash(3), sim.crash(2)
    orders.write(b"waiting", acks=1)
    assert (orders.state.elr, orders.replica(1).high_watermark) == ((2,), 0)
    assert not configure(sim, "orders", min_insync_replicas=1)
    assert (orders.state.elr, orders.state.partition_epoch) == ((), 3)
    assert orders.consume_all() == [b"waiting"]


def test_e11_a_new_cluster_minimum_raises_the_epoch_of_the_partitions_that_it_affects(sim, orders):
    [plain] = sim.create_topic("plain", (1, 2, 3))
    sim.crash(3)
    assert not configure(sim, min_insync_replicas=3)
    assert (plain.state.partition_epoch, orders.state.partition_epoch) == (2, 1)
    assert plain.write(b"refused").error == ErrorCode.NOT_ENOUGH_REPLICAS
    assert orders.write(b"taken").acknowledged
