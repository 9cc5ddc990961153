"""The requests of producers and consumers."""

from floodmark.protocol.batch import read_header
from floodmark.protocol.messages import (
    api_versions,
    fetch,
    init_producer_id,
    list_offsets,
    metadata,
    produce,
)
from floodmark.protocol.messages import offset_for_leader_epoch as epoch_end
from tests.support.samples.scene import sample
from tests.support.wire import batch, fetch_request, metadata_request, produce_request


@sample(api_versions.API)
def lists_itself(scene):
    request = api_versions.ApiVersionsRequest(client_software_name="a", client_software_version="1")
    response = scene.ask(request)
    assert response.error_code == 0
    assert api_versions.API.key in [each.api_key for each in response.api_keys]


@sample(metadata.API)
def names_the_brokers_and_the_leader(scene):
    response = scene.ask(metadata_request(scene.topic))
    assert {each.node_id: (each.host, each.port) for each in response.brokers} == {
        node_id: (each.host, each.port) for node_id, each in scene.rig.addresses.items()
    }
    [partition] = response.topics[0].partitions
    assert (partition.error_code, partition.leader_id) == (0, scene.rig.leader(scene.topic))
    assert sorted(partition.replica_nodes) == sorted(partition.isr_nodes) == [1, 2, 3]


@sample(produce.API)
def appends(scene):
    request = produce_request(scene.topic, batch(b"third"), topic_id=scene.topic_id)
    [reply] = scene.ask(request).responses[0].partition_responses
    assert (reply.error_code, reply.base_offset) == (0, 2)


@sample(fetch.API)
def returns_the_stored_batch(scene):
    [reply] = scene.ask(fetch_request(scene.topic, topic_id=scene.topic_id)).responses[0].partitions
    assert (reply.error_code, reply.high_watermark, reply.last_stable_offset) == (0, 2, 2)
    assert bytes(reply.records)[16:] == scene.stored[16:]


@sample(list_offsets.API)
def finds_the_ends_and_a_time(scene):
    written_at = read_header(scene.stored).max_timestamp
    for timestamp, offset in {-2: 0, -1: 2, written_at: 0, written_at + 1: -1}.items():
        wanted = list_offsets.ListOffsetsPartition(timestamp=timestamp)
        topic = list_offsets.ListOffsetsTopic(name=scene.topic, partitions=[wanted])
        response = scene.ask(list_offsets.ListOffsetsRequest(replica_id=-1, topics=[topic]))
        [reply] = response.topics[0].partitions
        assert (reply.error_code, reply.offset) == (0, offset)


@sample(epoch_end.API)
def finds_the_end_of_the_epoch(scene):
    wanted = epoch_end.OffsetForLeaderPartition(leader_epoch=0)
    topic = epoch_end.OffsetForLeaderTopic(topic=scene.topic, partitions=[wanted])
    [reply] = scene.ask(epoch_end.OffsetForLeaderEpochRequest(topics=[topic])).topics[0].partitions
    assert (reply.error_code, reply.leader_epoch, reply.end_offset) == (0, 0, 2)


@sample(init_producer_id.API)
def grants_a_new_id_each_time(scene):
    request = init_producer_id.InitProducerIdRequest(transactional_id=None)
    first, second = scene.ask(request), scene.ask(request)
    assert (first.error_code, first.producer_epoch) == (0, 0)
    assert 0 <= first.producer_id < second.producer_id
