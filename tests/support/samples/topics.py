"""The requests that describe the cluster, and that create and delete topics."""

from floodmark.metadata.names import METADATA_TOPIC
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    create_topics,
    delete_topics,
    describe_cluster,
    describe_quorum,
)
from tests.support.samples.scene import sample
from tools.rig import wait_for


@sample(create_topics.API)
def creates_only_what_is_new(scene):
    names = [f"{scene.topic}.new", scene.topic]
    wanted = [
        create_topics.CreatableTopic(name=name, num_partitions=2, replication_factor=3)
        for name in names
    ]
    response = scene.ask(create_topics.CreateTopicsRequest(topics=wanted))
    errors = {each.name: each.error_code for each in response.topics}
    assert errors == {names[0]: 0, names[1]: ErrorCode.TOPIC_ALREADY_EXISTS}
    assert len(wait_for(lambda: scene.leader.describe(names[0]).partitions, "the topic")) == 2


@sample(delete_topics.API)
def deletes_only_what_exists(scene):
    names = [scene.topic, "unknown"]
    states = [delete_topics.DeleteTopicState(name=name) for name in names]
    request = delete_topics.DeleteTopicsRequest(topics=states, topic_names=names, timeout_ms=30_000)
    errors = {each.name: each.error_code for each in scene.ask(request).responses}
    assert errors == {scene.topic: 0, "unknown": ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    wait_for(lambda: scene.leader.describe(scene.topic).error_code, "the topic to go")


@sample(describe_cluster.API)
def lists_the_brokers(scene):
    response = scene.ask(describe_cluster.DescribeClusterRequest())
    assert (response.error_code, len(response.cluster_id)) == (0, 22)
    assert [each.broker_id for each in response.brokers] == [1, 2, 3]


@sample(describe_quorum.API)
def lists_the_voters(scene):
    partitions = [describe_quorum.RequestPartitionData()]
    topic = describe_quorum.RequestTopicData(topic_name=METADATA_TOPIC, partitions=partitions)
    [reply] = scene.ask(describe_quorum.DescribeQuorumRequest(topics=[topic])).topics[0].partitions
    assert sorted(each.replica_id for each in reply.current_voters) == [1, 2, 3]
    assert (reply.error_code, reply.leader_id in (1, 2, 3)) == (0, True)
