"""Appends a transaction's markers, and waits until they are committed."""

from collections.abc import Sequence

from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.markers import Marker
from floodmark.replication.replica import Replica
from floodmark.transactions.markers import COMMIT_TIMEOUT, append_marker


async def write_markers(
    broker: BrokerContext,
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
        except ApiError as api_error:
            return api_error.code
        return replica

    clock = broker.world.clock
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
