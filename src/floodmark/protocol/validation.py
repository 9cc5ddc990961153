"""What a leader checks of a client's batch before it stores anything."""

from msgspec import structs

from floodmark.config.topic import TopicConfig
from floodmark.protocol import batch as batches
from floodmark.protocol.batch import Header
from floodmark.protocol.compression import Codec, Decompressor, TooSlow
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.record_errors import BadRecords
from floodmark.protocol.record_walk import RecordWalk

CODECS = {"uncompressed": Codec.NONE} | {each.name.lower(): each for each in Codec if each}
MAGIC_POSITION = 16
COMPRESSION_COST = 16
"""Beside that of decompressing as many bytes."""
MAX_COMPRESSED_ON_THE_LOOP = 64 * 1024
MAX_LEVEL_ON_THE_LOOP = 9
MAX_RECORDS_READ_ON_THE_LOOP = 1000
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
    elif (
        codec
        and decompressor.on_the_loop
        and (
            len(records) > MAX_COMPRESSED_ON_THE_LOOP
            or (level_for(codec, config) or 0) > MAX_LEVEL_ON_THE_LOOP
        )
    ):
        raise TooSlow
    walk = RecordWalk(records)
    try:
        walk.check(header.count)
    except ValueError as error:
        message = f"Record {walk.index} of the batch is malformed: {error}."
        raise ApiError(ErrorCode.INVALID_RECORD, message) from error
    needs_keys, times = "compact" in config.cleanup_policy, None
    if config.message_timestamp_type == "LogAppendTime":
        attributes, largest, is_in_time = header.attributes | batches.LOG_APPEND_TIME, now, True
    else:
        attributes = header.attributes & ~batches.LOG_APPEND_TIME
        smallest = header.base_timestamp + walk.smallest_timestamp_delta
        largest = header.base_timestamp + walk.largest_timestamp_delta
        earliest = now - config.message_timestamp_before_max_ms
        latest = min(now + config.message_timestamp_after_max_ms, MAX_TIMESTAMP)
        is_in_time = earliest <= smallest and largest <= latest
        times = None if is_in_time else range(earliest, latest + 1)
    if not is_in_time or (needs_keys and walk.first_without_key >= 0):
        if decompressor.on_the_loop and header.count > MAX_RECORDS_READ_ON_THE_LOOP:
            raise TooSlow
        located = batches.locate_records(structs.replace(header, attributes=attributes), records)
        if (bad := BadRecords((each for each, _ in located), times, needs_keys)).by_index:
            raise bad
    # Some clients leave the largest timestamp unset, and the time index depends on it.
    if attributes != header.attributes or largest != header.max_timestamp:
        header.attributes, header.max_timestamp = attributes, largest
        batches.seal(header, batch)
    if codec is not None:
        decompressor.work += COMPRESSION_COST * len(records)
        batch = batches.with_records(header, records, codec, level_for(codec, config))
        _check_size(batch, config)
    return batch


def level_for(codec: int, config: TopicConfig) -> int | None:
    """Kafka's defaults for gzip and lz4 stand for each library's usual, fast mode."""
    if codec == Codec.GZIP and config.compression_gzip_level != -1:
        return config.compression_gzip_level
    if codec == Codec.LZ4 and config.compression_lz4_level != 9:
        return config.compression_lz4_level
    return config.compression_zstd_level if codec == Codec.ZSTD else None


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
