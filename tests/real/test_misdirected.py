"""A broker that neither leads nor coordinates refuses as Apache Kafka does."""

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from tests.support.messages import build
from tests.support.samples.scene import GROUP, Scene
from tests.support.wire import Connection
from tools.rig import wait_for


def ask(rig, node_id, api, **fields):
    with Connection(rig.addresses[node_id]) as broker:
        return broker.ask(api, build(api.request, **fields))


def test_a_join_gets_no_member_id_back(rig, topic, leader, held):
    Scene(rig, topic, leader, None, None, held).coordinator(GROUP)
    joiner = {"group_id": topic, "member_id": "member", "session_timeout_ms": 60_000}
    replies = [ask(rig, each, messages.JOIN_GROUP, **joiner) for each in rig.addresses]
    assert sorted((each.error_code, each.member_id) for each in replies) == [
        (ErrorCode.NOT_COORDINATOR, ""),
        (ErrorCode.NOT_COORDINATOR, ""),
        (ErrorCode.UNKNOWN_MEMBER_ID, "member"),
    ]


def test_a_marker_is_refused_differently_by_a_follower_and_a_stranger(rig):
    placed = [{"broker_ids": [1, 2]}]
    wanted = {"name": "pair", "num_partitions": -1, "replication_factor": -1, "assignments": placed}
    assert ask(rig, 3, messages.CREATE_TOPICS, topics=[wanted]).topics[0].error_code == 0

    def error_at(node_id):
        markers = [{"topics": [{"name": "pair", "partition_indexes": [0]}]}]
        reply = ask(rig, node_id, messages.WRITE_TXN_MARKERS, markers=markers)
        return reply.markers[0].topics[0].partitions[0].error_code

    wait_for(lambda: error_at(2) == ErrorCode.NOT_LEADER_OR_FOLLOWER, "the follower")
    assert error_at(3) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
