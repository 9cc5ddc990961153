"""What a share group may be given of a partition's log."""

from collections.abc import Iterator

from floodmark.config.group import GroupConfig, duration_ms
from floodmark.protocol.batch import CONTROL, TRANSACTIONAL, Header, split_batches
from floodmark.protocol.errors import ApiError
from floodmark.replication.replica import Replica
from floodmark.storage.aborted import aborted_between
from floodmark.storage.errors import CorruptLog
from floodmark.storage.timestamps import first_at_or_after

READ_BYTES = 64 * 1024


def end_for(replica: Replica, config: GroupConfig) -> int:
    return (
        replica.stable_offset
        if config.share_isolation_level == "read_committed"
        else replica.high_watermark
    )


async def first_offset(replica: Replica, config: GroupConfig) -> int:
    """Return where a group begins that has never read this partition."""
    reset, end = config.share_auto_offset_reset, end_for(replica, config)
    if reset in ("earliest", "latest"):
        return replica.log.start_offset if reset == "earliest" else end
    since = max(replica.host.clock.wall_milliseconds() - duration_ms(reset), 0)
    try:
        found = await first_at_or_after(replica.log, since)
    except CorruptLog as error:
        raise ApiError(replica.health.report(error)) from error
    return min(found.offset, end) if found else end


def batches_from(
    replica: Replica, offset: int, config: GroupConfig
) -> Iterator[tuple[Header, memoryview | None]]:
    """Yield checked batches. A marker, a gap or an aborted one comes without its bytes."""
    end = end_for(replica, config)
    while offset < end:
        data, stop, _ = replica.check(offset, READ_BYTES)
        committed_only = config.share_isolation_level == "read_committed"
        aborted = aborted_between(replica.log, offset, stop) if committed_only else ()
        for header, batch in split_batches(data):
            if header.end_offset > end:
                return
            is_aborted = header.attributes & TRANSACTIONAL and any(
                each.producer_id == header.producer_id
                and each.first_offset <= header.base_offset < each.marker_offset
                for each in aborted
            )
            yield (
                header,
                None if is_aborted or header.attributes & CONTROL or not header.count else batch,
            )
        offset = stop
