"""Builds the requests that scenarios send by hand."""

from floodmark.protocol.batch import read_records, split_batches
from floodmark.protocol.messages import create_topics, fetch, produce


def wanting(partition, offset=0, epoch=-1, last_epoch=-1, max_bytes=2**20):
    wanted = fetch.FetchPartition(
        partition=partition.key[1],
        fetch_offset=offset,
        current_leader_epoch=epoch,
        last_fetched_epoch=last_epoch,
        partition_max_bytes=max_bytes,
    )
    return fetch.FetchTopic(topic=partition.name, topic_id=partition.key[0], partitions=[wanted])


def fetching(*wanted, sender=None, **fields):
    """A sender is a broker's id and epoch. Without one, this is a consumer's request."""
    state = sender and fetch.ReplicaState(replica_id=sender[0], replica_epoch=sender[1])
    return fetch.FetchRequest(topics=wanted, replica_state=state, **{"min_bytes": 1, **fields})


def producing(batches, acks=-1, timeout=60):
    """Takes a batch for each partition."""
    topics = [
        produce.TopicProduceData(
            name=partition.name,
            topic_id=partition.key[0],
            partition_data=[produce.PartitionProduceData(index=partition.key[1], records=batch)],
        )
        for partition, batch in batches.items()
    ]
    return produce.ProduceRequest(acks=acks, timeout_ms=timeout * 1000, topic_data=topics)


def creating(name, partitions=1, replicas=1, assignment=(), settings=None, **fields):
    topic = create_topics.CreatableTopic(
        name=name,
        num_partitions=-1 if assignment else partitions,
        replication_factor=-1 if assignment else replicas,
        assignments=[
            create_topics.CreatableReplicaAssignment(partition_index=index, broker_ids=brokers)
            for index, brokers in enumerate(assignment)
        ],
        configs=[
            create_topics.CreatableTopicConfig(name=key, value=value)
            for key, value in (settings or {}).items()
        ],
    )
    return create_topics.CreateTopicsRequest(topics=[topic], **fields)


def values_in(answer):
    batches = split_batches(answer.records)
    return [record.value for header, batch in batches for record in read_records(header, batch)]
