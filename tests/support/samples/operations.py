"""The requests that change partitions and brokers."""

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    add_raft_voter,
    create_partitions,
    delete_records,
    describe_log_dirs,
    elect_leaders,
    remove_raft_voter,
    unregister_broker,
    update_features,
)
from floodmark.protocol.messages import alter_partition_reassignments as reassign
from floodmark.protocol.messages import describe_topic_partitions as describe
from floodmark.protocol.messages import list_partition_reassignments as reassignments
from tests.support.samples.scene import sample
from tools.rig import wait_for


@sample(create_partitions.API)
def adds_partitions(scene):
    wanted = create_partitions.CreatePartitionsTopic(name=scene.topic, count=2, assignments=None)
    request = create_partitions.CreatePartitionsRequest(topics=[wanted], timeout_ms=30_000)
    assert scene.ask(request).results[0].error_code == 0
    wait_for(lambda: len(scene.leader.describe(scene.topic).partitions) == 2, "the partition")


@sample(delete_records.API)
def moves_the_log_start(scene):
    wanted = delete_records.DeleteRecordsPartition(offset=1)
    topic = delete_records.DeleteRecordsTopic(name=scene.topic, partitions=[wanted])
    request = delete_records.DeleteRecordsRequest(topics=[topic], timeout_ms=30_000)
    [reply] = scene.ask(request).topics[0].partitions
    assert (reply.error_code, reply.low_watermark) == (0, 1)
    assert scene.leader.fetch(scene.topic).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


@sample(describe_log_dirs.API)
def gives_the_size_of_the_log(scene):
    wanted = describe_log_dirs.DescribableLogDirTopic(topic=scene.topic, partitions=[0])
    [directory] = scene.ask(describe_log_dirs.DescribeLogDirsRequest(topics=[wanted])).results
    assert directory.log_dir == str(scene.rig.directory(scene.rig.leader(scene.topic)))
    assert directory.topics[0].partitions[0].partition_size == len(scene.stored)


@sample(describe.API)
def describes_eligible_leaders_too(scene):
    request = describe.DescribeTopicPartitionsRequest(
        topics=[describe.TopicRequest(name=scene.topic)]
    )
    response = scene.ask(request)
    [partition] = response.topics[0].partitions
    assert (sorted(partition.isr_nodes), list(partition.eligible_leader_replicas)) == (
        [1, 2, 3],
        [],
    )
    assert response.next_cursor is None


@sample(elect_leaders.API)
def leaves_a_preferred_leader_in_place(scene):
    wanted = elect_leaders.TopicPartitions(topic=scene.topic, partitions=[0])
    response = scene.ask(elect_leaders.ElectLeadersRequest(topic_partitions=[wanted]))
    [reply] = response.replica_election_results[0].partition_result
    assert reply.error_code == ErrorCode.ELECTION_NOT_NEEDED


@sample(reassign.API)
def reorders_the_replicas(scene):
    def replicas():
        return list(scene.leader.describe(scene.topic).partitions[0].replica_nodes)

    target = replicas()[::-1]
    wanted = reassign.ReassignablePartition(replicas=target)
    topic = reassign.ReassignableTopic(name=scene.topic, partitions=[wanted])
    response = scene.ask(reassign.AlterPartitionReassignmentsRequest(topics=[topic]))
    assert (response.error_code, response.responses[0].partitions[0].error_code) == (0, 0)
    wait_for(lambda: replicas() == target, "the new order")


@sample(reassignments.API)
def lists_no_move(scene):
    response = scene.ask(reassignments.ListPartitionReassignmentsRequest())
    assert (response.error_code, list(response.topics)) == (0, [])


@sample(unregister_broker.API)
def refuses_an_unknown_broker(scene):
    response = scene.ask(unregister_broker.UnregisterBrokerRequest(broker_id=99))
    assert response.error_code == ErrorCode.BROKER_ID_NOT_REGISTERED


@sample(update_features.API)
def refuses_an_unknown_feature(scene):
    wanted = update_features.FeatureUpdateKey(feature="unknown", max_version_level=1)
    response = scene.ask(update_features.UpdateFeaturesRequest(feature_updates=[wanted]))
    errors = {response.error_code, *(each.error_code for each in response.results)}
    assert errors - {0} == {ErrorCode.INVALID_UPDATE_VERSION}


@sample(add_raft_voter.API)
def knows_a_voter_that_it_has(scene):
    listener = add_raft_voter.Listener(name="CONTROLLER", host="127.0.0.1", port=1)
    request = add_raft_voter.AddRaftVoterRequest(cluster_id=None, voter_id=1, listeners=[listener])
    assert scene.ask(request).error_code == ErrorCode.DUPLICATE_VOTER


@sample(remove_raft_voter.API)
def knows_a_voter_that_it_lacks(scene):
    request = remove_raft_voter.RemoveRaftVoterRequest(cluster_id=None, voter_id=77)
    assert scene.ask(request).error_code == ErrorCode.VOTER_NOT_FOUND
