"""Apache Kafka's tools move replicas between Floodmark brokers, and retire a broker."""

import json
import re

import pytest

from floodmark.protocol.messages import describe_cluster
from tests.support.wire import batch, to_leader
from tools.rig import Rig, wait_for

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def rig():
    with Rig(brokers=4) as running:
        yield running


@pytest.fixture
def reassign(tool, tmp_path):
    def run(*arguments, topic=None, replicas=None):
        if topic is not None:
            file = tmp_path / "plan.json"
            moves = [{"topic": topic, "partition": 0, "replicas": replicas}]
            file.write_text(json.dumps({"version": 1, "partitions": moves}))
            arguments += ("--reassignment-json-file", file)
        return tool("reassign.ReassignPartitionsCommand", *arguments)

    return run


def replicas_of(rig, topic):
    return list(rig.admin.describe_topic(topic)[0].replicas)


def fill(rig, topic):
    """Return what was stored: hours of copying at the slowest throttle."""
    with to_leader(rig, topic) as leader:
        for _ in range(20):
            assert leader.produce(topic, batch(bytes(900_000))).error_code == 0
    return rig.stored(rig.leader(topic), topic)


def test_a_generated_plan_moves_the_leaders_replica_and_is_verified(rig, topic, reassign, tmp_path):
    stored, leaving = fill(rig, topic), rig.leader(topic)
    staying = sorted(rig.addresses.keys() - {leaving})
    file = tmp_path / "topics.json"
    file.write_text(json.dumps({"version": 1, "topics": [{"topic": topic}]}))
    brokers = ",".join(map(str, staying))
    printed = reassign("--generate", "--topics-to-move-json-file", file, "--broker-list", brokers)
    target = json.loads(printed.splitlines()[-1])["partitions"][0]["replicas"]
    assert sorted(target) == staying

    plan = {"topic": topic, "replicas": target}
    assert "Successfully started" in reassign("--execute", **plan)
    wait_for(lambda: replicas_of(rig, topic) == target, "the move")
    assert f"{topic}-0 is completed" in reassign("--verify", **plan)
    assert all(rig.stored(each, topic) == stored for each in target)
    wait_for(lambda: not rig.segments(leaving, topic), "the old replica to be deleted")


def test_a_throttled_move_is_listed_cancelled_and_sped_up(rig, topic, reassign, tool):
    stored, original = fill(rig, topic), replicas_of(rig, topic)
    [added] = rig.addresses.keys() - original
    plan = {"topic": topic, "replicas": [*original[:2], added]}

    reassign("--execute", "--throttle", 1000, **plan)
    assert re.search(rf"{topic}-0: .*adding: {added}\. removing: {original[2]}", reassign("--list"))
    assert "still in progress" in reassign("--verify", **plan)
    assert len(rig.stored(added, topic)) < len(stored)

    assert "Successfully cancelled" in reassign("--cancel", **plan)
    assert "No partition reassignments found" in reassign("--list")
    assert sorted(replicas_of(rig, topic)) == sorted(original)
    wait_for(lambda: not rig.segments(added, topic), "the partial copy to be deleted")

    reassign("--execute", "--throttle", 1000, **plan)
    reassign("--execute", "--additional", "--throttle", 10**9, **plan)
    wait_for(lambda: replicas_of(rig, topic) == plan["replicas"], "the move")
    assert "Clearing broker-level throttles" in reassign("--verify", **plan)
    assert "throttled" not in tool("ConfigCommand", "--describe", "--topic", topic)
    assert rig.stored(added, topic) == stored


def test_a_dead_broker_is_retired_and_may_come_back(rig, tool):
    def registered():
        request = describe_cluster.DescribeClusterRequest(include_fenced_brokers=True)
        return [each.broker_id for each in rig.admin.request(describe_cluster.API, request).brokers]

    rig.stop(4)
    assert registered() == [1, 2, 3, 4]
    assert "no longer registered" in tool("ClusterTool", "unregister", "--id", 4)
    wait_for(lambda: registered() == [1, 2, 3], "the broker to be forgotten")
    rig.start(4)
    rig.wait_until_in_sync()
    assert registered() == [1, 2, 3, 4]
