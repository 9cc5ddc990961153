"""When a segment is full. Replicas decide this alike, as long as the records have timestamps."""

from collections.abc import Sequence
from zlib import crc32

from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import Header
from floodmark.storage.index import OFFSET_ENTRY
from floodmark.storage.segment import Segment

MAX_RELATIVE_OFFSET = 2**31 - 1


def has_room(
    segment: Segment, config: TopicConfig, headers: Sequence[Header], size: int, now: int
) -> bool:
    longest = config.segment_ms
    if segment.size + size > config.segment_bytes:
        return False
    if (len(segment.offset_index) + len(headers)) * OFFSET_ENTRY.size > config.segment_index_bytes:
        return False
    if config.segment_jitter_ms:
        # Different for each segment and partition, but the same on every replica.
        name = "/".join(segment.path.split("/")[-2:]).encode()
        longest -= crc32(name) % min(config.segment_jitter_ms, longest)
    first = segment.first_timestamp if segment.size else headers[0].max_timestamp
    if first < 0 and segment.size and now - segment.opened_at > longest:
        return False
    for header in headers:
        if first >= 0 and header.max_timestamp - first > longest:
            return False
    return headers[-1].end_offset - segment.base_offset <= MAX_RELATIVE_OFFSET
