"""FetchSnapshot, by which a fetcher that is behind the leader's log start catches up.

A download is of one snapshot from its first byte to its last, or it is dropped. So no node installs
parts of two (Q9).
"""

from floodmark.metadata.names import METADATA_TOPIC
from floodmark.network.client import Client
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import fetch_snapshot
from floodmark.raft.identity import ClusterIdentity
from floodmark.raft.snapshots import SnapshotId, Snapshots
from floodmark.raft.state import QuorumState

CHUNK_BYTES = 1024 * 1024


def read_chunk(
    snapshots: Snapshots, wanted: fetch_snapshot.RequestPartitionSnapshot, max_bytes: int
) -> fetch_snapshot.ResponsePartitionSnapshot:
    """A snapshot holds only what is committed, so any voter that has it may hand it out."""
    asked = wanted.snapshot_id or fetch_snapshot.RequestSnapshotId()
    snapshot = SnapshotId(asked.end_offset, asked.epoch)
    answer = fetch_snapshot.ResponsePartitionSnapshot(
        snapshot_id=fetch_snapshot.ResponseSnapshotId(
            end_offset=asked.end_offset, epoch=asked.epoch
        )
    )
    if snapshot != snapshots.latest:
        answer.error_code = ErrorCode.SNAPSHOT_NOT_FOUND
        return answer
    file = snapshots.open(snapshot)
    answer.size, answer.position = file.size(), wanted.position
    if 0 <= wanted.position < answer.size:
        answer.unaligned_records = file.read(wanted.position, max(1, min(max_bytes, CHUNK_BYTES)))
    else:
        answer.error_code = ErrorCode.POSITION_OUT_OF_RANGE
    file.close()
    return answer


async def download(
    client: Client, snapshot: SnapshotId, state: QuorumState, identity: ClusterIdentity
) -> bytes | None:
    """Return None if the voter has moved on to another snapshot."""
    content = bytearray()
    while True:
        wanted = fetch_snapshot.RequestPartitionSnapshot(
            current_leader_epoch=state.epoch,
            snapshot_id=fetch_snapshot.RequestSnapshotId(
                end_offset=snapshot.end_offset, epoch=snapshot.epoch
            ),
            position=len(content),
        )
        request = fetch_snapshot.FetchSnapshotRequest(
            cluster_id=identity.cluster_id,
            replica_id=state.node_id,
            topics=[fetch_snapshot.RequestTopicSnapshot(name=METADATA_TOPIC, partitions=[wanted])],
        )
        response = await client.request(fetch_snapshot.API, request, state.fetch_timeout)
        if response.error_code or (answer := response.topics[0].partitions[0]).error_code:
            return None
        assert isinstance(answer.unaligned_records, memoryview)
        content += answer.unaligned_records
        if len(content) >= answer.size:
            return bytes(content)
