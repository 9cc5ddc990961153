"""Appends a transaction's markers, and waits until they are committed."""

from collections.abc import Sequence

from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.markers import Marker
from floodmark.replication.replica import Replica
from floodmark.transactions.markers import COMMIT_TIMEOUT, append_marker


async def write_markers(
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
