"""X3: getting a transaction's marker into each of its partitions, exactly where it belongs."""

import asyncio
from collections.abc import Sequence

from floodmark.metadata.image import Image
from floodmark.protocol import private
from floodmark.protocol.batch import read_header
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.markers import Marker, build_marker
from floodmark.replication.peers import Peers
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Backoff, Tasks

COMMIT_TIMEOUT = 5.0
SETTLED = (ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_EPOCH)
"""A partition that has seen a later epoch has seen this transaction end."""


async def send_markers(
    peers: Peers,
    image: Image,
    tasks: Tasks,
    marker: Marker,
    serial: int,
    partitions: Sequence[tuple[str, int]],
) -> None:
    """Return once every partition that still exists has committed the marker."""
    remaining, backoff = dict.fromkeys(partitions), Backoff(0.005, 0.5)

    async def send(targets: dict[tuple[str, int], private.MarkerTarget]) -> None:
        request = private.WriteMarkersRequest(
            **marker._asdict(), serial=serial, targets=list(targets.values())
        )
        first = request.targets[0]
        key = (first.topic_id, first.partition_index)
        if response := await peers.ask_leader(
            key, private.WRITE_MARKERS, request, 2 * COMMIT_TIMEOUT
        ):
            for place, error in zip(targets, response.error_codes, strict=True):
                if error in SETTLED:
                    del remaining[place]

    while remaining:
        by_leader: dict[int, dict[tuple[str, int], private.MarkerTarget]] = {}
        for name, index in list(remaining):
            topic = image.topics_by_name.get(name)
            if topic is None or index >= len(topic.partitions):
                del remaining[name, index]
                continue
            partition = topic.partitions[index]
            by_leader.setdefault(partition.leader, {})[name, index] = private.MarkerTarget(
                topic_id=topic.topic_id, partition_index=index, leader_epoch=partition.leader_epoch
            )
        for sending in [tasks.start(send(targets)) for targets in by_leader.values()]:
            await sending
        if remaining:
            await asyncio.sleep(backoff.next())


def append_marker(replica: Replica, marker: Marker, serial: int | None) -> None:
    """As the leader, append a marker unless it is there already. The caller awaits its commit."""
    if replica.leadership is None or not replica.takes_writes:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    producers = replica.log.producers
    producer = producers.check_epoch(marker.producer_id, marker.producer_epoch)
    if producer is not None:
        if marker.coordinator_epoch < producer.coordinator_epoch:
            raise ApiError(ErrorCode.TRANSACTION_COORDINATOR_FENCED)
        same_coordinator = marker.coordinator_epoch == producer.coordinator_epoch
        if same_coordinator and serial is not None and serial <= producer.marker_serial:
            Mark.X3_LATE_MARKER_DROPPED.reach()
            return
    if replica.leadership.under_min_isr:
        raise ApiError(ErrorCode.NOT_ENOUGH_REPLICAS)
    batch = build_marker(marker, replica.host.clock.wall_milliseconds())
    replica.append_as_leader(read_header(batch), batch)
    if serial is not None:
        producers.producers[marker.producer_id].marker_serial = serial
