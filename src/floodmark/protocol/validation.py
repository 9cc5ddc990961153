"""What a leader checks of a client's batch before it stores anything."""

from floodmark.config.topic import TopicConfig
from floodmark.protocol import batch as batches
from floodmark.protocol.batch import Header
from floodmark.protocol.compression import Codec, Decompressor, TooSlow
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.record_walk import RecordWalk

NO_TIMESTAMP = -1
CODECS = {"uncompressed": Codec.NONE} | {each.name.lower(): each for each in Codec if each}
MAGIC_POSITION = 16
COMPRESSION_COST = 16
"""Beside that of decompressing as many bytes."""
MAX_COMPRESSED_ON_THE_LOOP = 64 * 1024
MAX_TIMESTAMP = 2**63 - 1


def check_framing(batch: memoryview) -> Header:
    """Return the header of what must be exactly one batch of format 2."""
    if len(batch) > MAGIC_POSITION and batch[MAGIC_POSITION] in (0, 1):
        raise ApiError(ErrorCode.INVALID_RECORD, "Only record batches of format 2 are accepted.")
    if len(batch) < batches.HEADER_BYTES:
        raise ApiError(ErrorCode.INVALID_RECORD, "The request holds no whole record batch.")
    header = batches.read_header(batch)
    if header.magic != batches.MAGIC or header.size < batches.HEADER_BYTES:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch's header is corrupt.")
    if header.size != len(batch):
        raise ApiError(ErrorCode.INVALID_RECORD, "A partition takes exactly one whole batch.")
    return header


def check_content(
    header: Header, batch: memoryview, config: TopicConfig, now: int, decompressor: Decompressor
) -> memoryview:
    """Refuse a bad batch. Return a good one with its timestamps and codec in their stored form."""
    _check_size(batch, config)
    if batches.checksum(batch) != header.checksum:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its CRC.")
    _check_header(header)
    records = batches.record_bytes(header, batch, decompressor)
    codec = CODECS.get(config.compression_type)
    if codec == header.attributes & batches.CODEC_MASK:
        codec = None
    elif codec and decompressor.on_the_loop and len(records) > MAX_COMPRESSED_ON_THE_LOOP:
        raise TooSlow
    walk = RecordWalk(records)
    try:
        walk.check(header.count)
    except ValueError as error:
        message = f"Record {walk.index} of the batch is malformed: {error}."
        raise ApiError(ErrorCode.INVALID_RECORD, message) from error
    if walk.first_without_key >= 0 and "compact" in config.cleanup_policy:
        message = f"Record {walk.first_without_key} has no key, and the topic is compacted."
        raise ApiError(ErrorCode.INVALID_RECORD, message)

    if config.message_timestamp_type == "LogAppendTime":
        attributes, largest = header.attributes | batches.LOG_APPEND_TIME, now
    else:
        attributes = header.attributes & ~batches.LOG_APPEND_TIME
        largest = header.base_timestamp + walk.largest_timestamp_delta
        _check_timestamp(header.base_timestamp + walk.smallest_timestamp_delta, config, now)
        _check_timestamp(largest, config, now)
    # Some clients leave the largest timestamp unset, and the time index depends on it.
    if attributes != header.attributes or largest != header.max_timestamp:
        header.attributes, header.max_timestamp = attributes, largest
        batches.seal(header, batch)
    if codec is not None:
        decompressor.work += COMPRESSION_COST * len(records)
        batch = batches.with_records(header, records, codec)
        _check_size(batch, config)
    return batch


def _check_size(batch: memoryview, config: TopicConfig) -> None:
    if len(batch) > config.max_message_bytes:
        message = f"The batch has {len(batch)} bytes, over max.message.bytes of "
        raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, f"{message}{config.max_message_bytes}.")
    if len(batch) > config.segment_bytes:
        raise ApiError(ErrorCode.RECORD_LIST_TOO_LARGE, "The batch is larger than segment.bytes.")


def _check_header(header: Header) -> None:
    if header.base_offset != 0:
        raise ApiError(ErrorCode.INVALID_RECORD, "A client's batch must have base offset 0.")
    if header.count < 1 or header.count != header.last_offset_delta + 1:
        raise ApiError(ErrorCode.INVALID_RECORD, "The record count and the offset range differ.")
    if header.attributes & batches.CONTROL:
        raise ApiError(ErrorCode.INVALID_RECORD, "Clients may not write control records.")
    if header.attributes & batches.TRANSACTIONAL and header.producer_id < 0:
        raise ApiError(ErrorCode.INVALID_RECORD, "A transactional batch needs a producer id.")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise ApiError(ErrorCode.INVALID_RECORD, "A batch with a producer id needs a sequence.")


def _check_timestamp(timestamp: int, config: TopicConfig, now: int) -> None:
    earliest = now - config.message_timestamp_before_max_ms
    latest = min(now + config.message_timestamp_after_max_ms, MAX_TIMESTAMP)
    if not earliest <= timestamp <= latest and timestamp != NO_TIMESTAMP:
        message = f"Timestamp {timestamp} is outside the accepted range, {earliest} to {latest}."
        raise ApiError(ErrorCode.INVALID_TIMESTAMP, message)
