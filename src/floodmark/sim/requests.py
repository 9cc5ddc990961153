"""Operators' requests, built from plain values."""

from collections.abc import Mapping, Sequence

from floodmark.config.describe import ResourceType
from floodmark.controller.settings import Operation
from floodmark.protocol.messages import (
    add_raft_voter,
    create_partitions,
    create_topics,
    delete_records,
    elect_leaders,
)
from floodmark.protocol.messages import alter_partition_reassignments as reassignments
from floodmark.protocol.messages import incremental_alter_configs as configs
from floodmark.sim.clients import CONTROLLER_PORT
from floodmark.sim.machine import host_of

TIMEOUT_MS = 2000


def new_topic(
    name: str, partitions: int, settings: Mapping[str, str] | None = None
) -> create_topics.CreateTopicsRequest:
    topic = create_topics.CreatableTopic(
        name=name,
        num_partitions=partitions,
        replication_factor=-1,
        configs=[
            create_topics.CreatableTopicConfig(name=key, value=value)
            for key, value in (settings or {}).items()
        ],
    )
    return create_topics.CreateTopicsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)


def more_partitions(name: str, count: int) -> create_partitions.CreatePartitionsRequest:
    topic = create_partitions.CreatePartitionsTopic(name=name, count=count, assignments=None)
    return create_partitions.CreatePartitionsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)


def reassignment(
    name: str, targets: Mapping[int, Sequence[int] | None]
) -> reassignments.AlterPartitionReassignmentsRequest:
    partitions = [
        reassignments.ReassignablePartition(partition_index=index, replicas=target)
        for index, target in targets.items()
    ]
    return reassignments.AlterPartitionReassignmentsRequest(
        timeout_ms=TIMEOUT_MS,
        topics=[reassignments.ReassignableTopic(name=name, partitions=partitions)],
    )


def election(name: str, index: int, election_type: int) -> elect_leaders.ElectLeadersRequest:
    return elect_leaders.ElectLeadersRequest(
        election_type=election_type,
        topic_partitions=[elect_leaders.TopicPartitions(topic=name, partitions=[index])],
        timeout_ms=10 * TIMEOUT_MS,
    )


def record_deletion(name: str, index: int, offset: int) -> delete_records.DeleteRecordsRequest:
    partition = delete_records.DeleteRecordsPartition(partition_index=index, offset=offset)
    topic = delete_records.DeleteRecordsTopic(name=name, partitions=[partition])
    return delete_records.DeleteRecordsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)


def setting_change(
    resource_type: ResourceType, name: str, settings: Mapping[str, object]
) -> configs.IncrementalAlterConfigsRequest:
    """A value of None deletes the setting."""
    edits = [
        configs.AlterableConfig(
            name=key,
            config_operation=Operation.DELETE if value is None else Operation.SET,
            value=str(value),
        )
        for key, value in settings.items()
    ]
    resource = configs.AlterConfigsResource(
        resource_type=resource_type, resource_name=name, configs=edits
    )
    return configs.IncrementalAlterConfigsRequest(resources=[resource])


def new_voter(node_id: int) -> add_raft_voter.AddRaftVoterRequest:
    listener = add_raft_voter.Listener(
        name="CONTROLLER", host=host_of(node_id), port=CONTROLLER_PORT
    )
    return add_raft_voter.AddRaftVoterRequest(
        cluster_id=None, timeout_ms=TIMEOUT_MS, voter_id=node_id, listeners=[listener]
    )
