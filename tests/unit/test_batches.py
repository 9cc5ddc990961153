"""The batch format, and what a leader refuses to store."""

import pytest
from kafka.record.default_records import DefaultRecordBatch

from floodmark.config.topic import HOUR, TopicConfig
from floodmark.protocol import batch as batches
from floodmark.protocol.batch import build_batch, is_intact, read_header, read_records
from floodmark.protocol.compression import Decompressor
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.validation import check_content, check_framing
from tests.support.batches import altered, client_batch, timed_batch

NOW = 1_800_000_000_000
GOOD = bytes(timed_batch(NOW, NOW + 5, NOW - 5))


def validate(batch, **settings):
    batch = memoryview(bytearray(batch))
    header = check_framing(batch)
    check_content(header, batch, TopicConfig(**settings), NOW, Decompressor())
    return batch


def refusal(batch, **settings):
    with pytest.raises(ApiError) as raised:
        validate(batch, **settings)
    return raised.value.code


def test_a_clients_records_are_read_back():
    records = [(NOW, b"k", b"v" * 300, [("h", b"x")]), (NOW - 1, None, None, []), (0, b"", b"", [])]
    batch = validate(client_batch(records))
    read = list(read_records(read_header(batch), batch))
    assert read == [(offset, *record[:3]) for offset, record in enumerate(records)]


def test_a_client_reads_a_batch_that_we_built_and_stamped():
    batch = build_batch([b"a", b""], NOW, producer_id=7, producer_epoch=1, base_sequence=3)
    batches.stamp(read_header(batch), batch, base_offset=40, leader_epoch=9)
    theirs = DefaultRecordBatch(bytes(batch))
    assert theirs.validate_crc()
    assert (theirs.leader_epoch, theirs.producer_id, theirs.base_sequence) == (9, 7, 3)
    read = [(each.offset, each.timestamp, each.key, each.value) for each in theirs]
    assert read == [(40, NOW, None, b"a"), (41, NOW, None, b"")]


def test_splitting_yields_only_whole_batches():
    for size in range(2 * len(GOOD) + 1):
        found = [bytes(batch) for _, batch in batches.split_batches((GOOD * 2)[:size])]
        assert found == [GOOD] * (size // len(GOOD))
    for length in (-12, -1, 0, 48):
        assert not list(batches.split_batches(altered(GOOD, length=length)))


def test_a_good_batch_is_stored_as_it_came():
    assert validate(GOOD, max_message_bytes=len(GOOD)) == GOOD


def test_a_flipped_bit_anywhere_under_the_crc_is_corruption():
    for position in range(batches.CHECKSUM_START - 4, len(GOOD)):
        spoilt = bytearray(GOOD)
        spoilt[position] ^= 0x10
        assert refusal(spoilt) == ErrorCode.CORRUPT_MESSAGE


def test_every_truncation_is_refused():
    assert {refusal(GOOD[:size]) for size in range(len(GOOD))} == {ErrorCode.INVALID_RECORD}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"magic": 0}, ErrorCode.INVALID_RECORD),
        ({"magic": 1}, ErrorCode.INVALID_RECORD),
        ({"magic": 3}, ErrorCode.CORRUPT_MESSAGE),
        ({"length": -1}, ErrorCode.CORRUPT_MESSAGE),
        ({"length": 2**31 - 1}, ErrorCode.INVALID_RECORD),
        ({"base_offset": 1}, ErrorCode.INVALID_RECORD),
        ({"last_offset_delta": 5}, ErrorCode.INVALID_RECORD),
        ({"count": 0, "last_offset_delta": -1, "records": b""}, ErrorCode.INVALID_RECORD),
        ({"count": 2, "last_offset_delta": 1}, ErrorCode.INVALID_RECORD),
        ({"count": 2**31 - 1, "last_offset_delta": 2**31 - 2}, ErrorCode.INVALID_RECORD),
        ({"attributes": batches.CONTROL}, ErrorCode.INVALID_RECORD),
        ({"attributes": batches.TRANSACTIONAL}, ErrorCode.INVALID_RECORD),
        ({"attributes": 1}, ErrorCode.INVALID_RECORD),
        ({"attributes": 5}, ErrorCode.INVALID_RECORD),
        ({"producer_id": 7}, ErrorCode.INVALID_RECORD),
        ({"base_timestamp": 2**63 - 1}, ErrorCode.INVALID_TIMESTAMP),
    ],
    ids=str,
)
def test_a_wrong_header_gets_its_code(fields, code):
    assert refusal(altered(GOOD, **fields)) == code


def test_a_partition_takes_one_batch_within_its_limits():
    assert refusal(GOOD * 2) == ErrorCode.INVALID_RECORD
    assert refusal(GOOD, max_message_bytes=len(GOOD) - 1) == ErrorCode.MESSAGE_TOO_LARGE
    assert refusal(GOOD, segment_bytes=len(GOOD) - 1) == ErrorCode.RECORD_LIST_TOO_LARGE


def test_every_records_timestamp_must_lie_in_the_accepted_range():
    limit = {"message_timestamp_before_max_ms": 10}
    for batch in (timed_batch(NOW, NOW - 10, NOW + HOUR), timed_batch(-1)):
        assert validate(batch, **limit) == batch
    for outside in (NOW - 11, NOW + HOUR + 1):
        assert refusal(timed_batch(NOW, outside, NOW), **limit) == ErrorCode.INVALID_TIMESTAMP


@pytest.mark.parametrize("fields", [{"max_timestamp": -1}, {"attributes": batches.LOG_APPEND_TIME}])
def test_what_a_client_misstates_about_time_is_put_right(fields):
    assert validate(altered(GOOD, **fields)) == GOOD


def test_log_append_time_replaces_whatever_the_client_said():
    batch = validate(timed_batch(0, NOW + 2 * HOUR), message_timestamp_type="LogAppendTime")
    assert is_intact(read_header(batch), batch)
    assert [each.timestamp for each in DefaultRecordBatch(bytes(batch))] == [NOW, NOW]
    assert [each.timestamp for each in read_records(read_header(batch), batch)] == [NOW, NOW]
