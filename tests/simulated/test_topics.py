"""Creating, describing and deleting topics."""

import pytest

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from floodmark.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.support.traffic import partitions_in
from tests.support.wire_requests import creating, fetching, wanting

ESCAPING_NAMES = ["", ".", "..", "../up", "/root", "a/b", "a b", "é", "nul\0", "x\n", "x" * 250]


def create(sim, request, broker=None):
    return sim.ask(messages.CREATE_TOPICS, request, broker).topics[0]


def delete(sim, broker=None, **topic):
    request = DeleteTopicsRequest(topics=[DeleteTopicState(**topic)])
    return sim.ask(messages.DELETE_TOPICS, request, broker).responses[0].error_code


def describe(sim, names, version=None, create=False):
    topics = names and [MetadataRequestTopic(name=name) for name in names]
    request = MetadataRequest(topics=topics, allow_auto_topic_creation=create)
    return sim.ask(messages.METADATA, request, version=version).topics


def directories(sim, broker):
    return {path.partition("/")[0] for path in sim.files(broker) if path.endswith(".log")} - {
        "__cluster_metadata-0"
    }


def test_a_created_topic_is_visible_at_once_on_the_broker_that_was_asked(sim):
    created = create(sim, creating("orders", partitions=6, replicas=2))
    [topic] = describe(sim, ["orders"])
    assert (created.num_partitions, created.replication_factor) == (6, 2)
    assert topic.topic_id == created.topic_id
    assert sorted(each.leader_id for each in topic.partitions) == [1, 1, 2, 2, 3, 3]


def test_a_wrong_topic_is_refused_with_kafkas_code_and_nothing_is_written(sim):
    create(sim, creating("a.b"))
    end = sim.image.end_offset
    for expected, request in [
        *((ErrorCode.INVALID_TOPIC_EXCEPTION, creating(name)) for name in ESCAPING_NAMES),
        (ErrorCode.INVALID_TOPIC_EXCEPTION, creating("a_b")),
        (ErrorCode.TOPIC_ALREADY_EXISTS, creating("a.b")),
        (ErrorCode.INVALID_REQUEST, creating("__cluster_metadata")),
        (ErrorCode.INVALID_PARTITIONS, creating("t", partitions=0)),
        (ErrorCode.POLICY_VIOLATION, creating("t", partitions=2**31 - 1)),
        (ErrorCode.INVALID_REPLICATION_FACTOR, creating("t", replicas=0)),
        (ErrorCode.INVALID_REPLICATION_FACTOR, creating("t", replicas=4)),
        (ErrorCode.INVALID_REPLICA_ASSIGNMENT, creating("t", assignment=[()])),
        (ErrorCode.INVALID_REPLICA_ASSIGNMENT, creating("t", assignment=[(1, 1)])),
        (ErrorCode.INVALID_REPLICA_ASSIGNMENT, creating("t", assignment=[(1, 4)])),
        (ErrorCode.INVALID_REPLICA_ASSIGNMENT, creating("t", assignment=[(1, 2), (1,)])),
        (ErrorCode.INVALID_CONFIG, creating("t", settings={"no.such.setting": "1"})),
        (ErrorCode.INVALID_CONFIG, creating("t", settings={"segment.bytes": "many"})),
        (ErrorCode.INVALID_CONFIG, creating("t", settings={"segment.bytes": None})),
        (ErrorCode.NONE, creating("t", validate_only=True)),
    ]:
        assert create(sim, request).error_code == expected, request
    assert sim.image.end_offset == end


def test_creation_without_a_controller_times_out(sim):
    sim.machines[9].kill()
    assert create(sim, creating("t", timeout_ms=3000)).error_code == ErrorCode.REQUEST_TIMED_OUT


def test_creation_goes_through_a_change_of_controller(simulate):
    sim = simulate(voters=(7, 8, 9))
    sim.machines[sim.controller()].power_off()
    assert create(sim, creating("orders")).error_code == ErrorCode.NONE


@pytest.mark.parametrize(("enabled", "asked"), [(True, True), (True, False), (False, True)])
def test_a_topic_is_created_on_first_use_only_if_both_sides_want_that(simulate, enabled, asked):
    sim = simulate(auto_create_topics_enable=enabled, num_partitions=2)
    [topic] = describe(sim, ["orders"], create=asked)
    if enabled and asked:
        assert (topic.error_code, len(topic.partitions)) == (ErrorCode.NONE, 2)
    else:
        assert topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        assert (topic.topic_id, topic.partitions) == (bytes(16), [])


def test_first_use_creates_no_topic_with_an_escaping_name(sim):
    errors = {topic.error_code for topic in describe(sim, ESCAPING_NAMES, create=True)}
    assert (errors, sim.image.topics) == ({ErrorCode.INVALID_TOPIC_EXCEPTION}, {})


@pytest.mark.parametrize(("names", "version", "count"), [(None, 1, 1), ([], 1, 0), ([], 0, 1)])
def test_metadata_tells_all_topics_from_none(sim, orders, names, version, count):
    assert len(describe(sim, names, version)) == count


def test_metadata_lists_a_leaderless_partition_too(sim):
    sim.create_topic("orders", (1,), (3,))
    sim.crash(3)
    sim.run_for(0.1)
    led, leaderless = describe(sim, ["orders"])[0].partitions
    assert (led.error_code, led.leader_id) == (ErrorCode.NONE, 1)
    assert (leaderless.error_code, leaderless.leader_id) == (ErrorCode.LEADER_NOT_AVAILABLE, -1)
    assert list(leaderless.offline_replicas) == [3]


def test_deletion_ends_parked_requests_and_removes_every_copy(sim, orders):
    sim.stall(3)
    write = orders.send(b"a")
    read = sim.send(1, messages.FETCH, fetching(wanting(orders), max_wait_ms=60_000))
    sim.run_for(0.1)
    assert delete(sim, topic_id=orders.key[0]) == ErrorCode.NONE
    assert sim.finish(write, timeout=0.1).error == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert partitions_in(sim.finish(read, timeout=0.1))[0].error_code == ErrorCode.UNKNOWN_TOPIC_ID
    sim.run_for(0.1)
    assert [directories(sim, broker) for broker in (1, 2, 3)] == [set()] * 3


@pytest.mark.parametrize("absence", ["stop", "crash", "hold_metadata"])
def test_a_topic_made_again_under_its_name_starts_empty_on_a_broker_that_was_away(
    sim, orders, absence
):
    orders.commit(b"old", b"older")
    sim.run_for(6)
    held = getattr(sim, absence)(3)
    delete(sim, name="orders")
    if held:
        sim.scheduler.after(1, lambda: sim.release(held))
    again = sim.create_partition()
    again.commit(b"new")
    if not held:
        sim.restart(3)
    assert again.await_agreement() == [b"new"]
    assert directories(sim, 3) == {"orders-0"}


def test_deletion_is_refused_for_unknown_topics_and_where_it_is_switched_off(simulate):
    sim = simulate()
    assert delete(sim, name="unknown") == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert delete(sim, topic_id=b"u" * 16) == ErrorCode.UNKNOWN_TOPIC_ID
    assert delete(sim, name="both", topic_id=b"u" * 16) == ErrorCode.INVALID_REQUEST

    sim = simulate(delete_topic_enable=False)
    sim.create_partition()
    assert delete(sim, name="orders") == ErrorCode.TOPIC_DELETION_DISABLED
    assert "orders" in sim.image.topics_by_name
