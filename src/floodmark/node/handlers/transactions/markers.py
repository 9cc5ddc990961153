"""Markers from coordinators, and WriteTxnMarkers, by which an operator aborts a transaction."""

from collections.abc import Sequence

from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.markers import Marker
from floodmark.protocol.messages.write_txn_markers import (
    WritableTxnMarker,
    WritableTxnMarkerPartitionResult,
    WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult,
    WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
)
from floodmark.replication.replica import ANY_EPOCH, Replica
from floodmark.transactions.markers import COMMIT_TIMEOUT, append_marker
from floodmark.transactions.state import LAST_EPOCH

EPOCH_PER_TRANSACTION = 2


async def _write(
    context: Context,
    marker: Marker,
    serial: int | None,
    targets: Sequence[tuple[Replica | ErrorCode, int]],
) -> list[ErrorCode]:
    def append(replica: Replica | ErrorCode, leader_epoch: int) -> Replica | ErrorCode:
        if isinstance(replica, ErrorCode):
            return replica
        if error := replica.check_leader(leader_epoch):
            return error
        try:
            append_marker(replica, marker, serial)
        except Refusal as refusal:
            return refusal.code
        return replica

    clock = context.world.clock
    deadline, appended = clock.now() + COMMIT_TIMEOUT, [append(*each) for each in targets]
    epochs = [each.partition.leader_epoch if isinstance(each, Replica) else 0 for each in appended]
    errors = []
    for outcome, epoch in zip(appended, epochs, strict=True):
        if isinstance(outcome, Replica):
            # While an earlier one was awaited, this one may have lost the marker and the lead.
            outcome = outcome.check_leader(epoch) or await outcome.committed(
                max(deadline - clock.now(), 0)
            )
        errors.append(outcome)
    return errors


async def from_coordinator(
    context: Context, request: private.WriteMarkersRequest, _: Exchange
) -> private.WriteMarkersResponse:
    marker = Marker(
        request.producer_id, request.producer_epoch, request.committed, request.coordinator_epoch
    )
    targets = [
        (context.replicas.find(None, each.topic_id, each.partition_index), each.leader_epoch)
        for each in request.targets
    ]
    return private.WriteMarkersResponse(
        error_codes=await _write(context, marker, request.serial, targets)
    )


async def from_operator(
    context: Context, request: WriteTxnMarkersRequest, _: Exchange
) -> WriteTxnMarkersResponse:
    def find(asked: WritableTxnMarker, name: str, index: int) -> Replica | ErrorCode:
        replica, producer = (
            context.replicas.find(name, b"", index),
            (asked.producer_id, asked.producer_epoch),
        )
        if min(producer) < 0:
            return ErrorCode.INVALID_REQUEST
        if replica is ErrorCode.NOT_LEADER_OR_FOLLOWER:
            # Here alone, Kafka calls a partition unknown if it has no replica of it.
            return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        raises_epoch = (
            asked.transaction_version >= EPOCH_PER_TRANSACTION
            and asked.producer_epoch <= LAST_EPOCH
        )
        if (
            raises_epoch
            and isinstance(replica, Replica)
            and replica.log.producers.in_transaction(*producer)
        ):
            return ErrorCode.INVALID_PRODUCER_EPOCH
        return replica

    async def one(asked: WritableTxnMarker) -> WritableTxnMarkerResult:
        marker = Marker(
            asked.producer_id,
            asked.producer_epoch,
            asked.transaction_result,
            asked.coordinator_epoch,
        )
        targets = [
            (find(asked, topic.name, index), ANY_EPOCH)
            for topic in asked.topics
            for index in topic.partition_indexes
        ]
        errors = iter(await _write(context, marker, None, targets))
        return WritableTxnMarkerResult(
            producer_id=asked.producer_id,
            topics=[
                WritableTxnMarkerTopicResult(
                    name=topic.name,
                    partitions=[
                        WritableTxnMarkerPartitionResult(
                            partition_index=index, error_code=next(errors)
                        )
                        for index in topic.partition_indexes
                    ],
                )
                for topic in asked.topics
            ],
        )

    return WriteTxnMarkersResponse(markers=[await one(each) for each in request.markers])
