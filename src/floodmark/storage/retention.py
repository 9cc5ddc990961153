"""F11: how much of a log its topic's retention settings give up."""

from floodmark.config.topic import UNLIMITED
from floodmark.storage.log import Log


def retained_start(log: Log, limit: int, now: int) -> int:
    """Return where the log should start. Only whole segments go, and none that passes `limit`."""
    config, start = log.config, log.start_offset
    if "delete" not in config.cleanup_policy:
        return start
    excess = -1 if config.retention_bytes == UNLIMITED else log.size - config.retention_bytes
    for segment in log.segments:
        newest = segment.max_timestamp if segment.max_timestamp >= 0 else segment.written_at
        too_old = config.retention_ms != UNLIMITED and now - newest > config.retention_ms
        if segment.end_offset > limit or not (too_old or segment.size <= excess):
            break
        start, excess = max(start, segment.end_offset), excess - segment.size
    return start
