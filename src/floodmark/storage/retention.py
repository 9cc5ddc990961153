"""F11: how much of a log its topic's retention settings give up."""

from floodmark.config.topic import UNLIMITED
from floodmark.storage.errors import CorruptLog
from floodmark.storage.log import Log
from floodmark.storage.segment import Segment


def retained_start(log: Log, limit: int, now: int) -> int:
    """Return where the log should start. Only whole segments go, and none that passes `limit`."""
    config, start = log.config, log.start_offset
    if "delete" not in config.cleanup_policy:
        return start
    excess = -1 if config.retention_bytes == UNLIMITED else log.size - config.retention_bytes
    for segment in log.segments:
        newest = segment.max_timestamp if segment.max_timestamp >= 0 else segment.written_at
        too_old = config.retention_ms != UNLIMITED and now - newest > config.retention_ms
        if segment.end_offset > limit:
            break
        if too_old or segment.size <= excess:
            start = max(start, segment.end_offset)
        elif not _was_emptied(log, segment):
            break
        excess -= segment.size
    return start


def _was_emptied(log: Log, segment: Segment) -> bool:
    """Such a segment has no age of its own, so it goes with the next one that does."""
    if segment.max_timestamp >= 0 or segment.end_offset > log.cleaned_offset:
        return False
    try:
        return not any(header.count for _, header in segment.headers(0))
    except CorruptLog:
        # Whoever reads it reports the damage, which must not stop the retention of other logs.
        return False
