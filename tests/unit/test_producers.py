"""How a log tells an idempotent producer's retries and gaps from its next batch."""

import pytest

from floodmark.protocol.batch import build_batch, read_header
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.storage.producers import ProducerStates

NEXT = "next"
GAP = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
LAST_SEQUENCE = 2**31 - 1


def header(sequence, count=2, epoch=1, producer=7, offset=0):
    identity = {"producer_id": producer, "producer_epoch": epoch, "base_sequence": sequence}
    found = read_header(build_batch([b""] * count, 0, **identity))
    found.base_offset = offset
    return found


def table_of(*headers):
    table = ProducerStates()
    for each in headers:
        table.note(each, now=1000)
    return table


def verdict(table, batch):
    try:
        original = table.check(batch)
    except ApiError as api_error:
        return api_error.code
    return NEXT if original is None else original.base_offset


def test_p6_the_last_five_batches_are_recognised():
    table = table_of(*(header(2 * number, offset=100 + number) for number in range(6)))
    verdicts = [verdict(table, header(sequence)) for sequence in range(0, 16, 2)]
    assert verdicts == [GAP, 101, 102, 103, 104, 105, NEXT, GAP]
    assert verdict(table, header(10, count=1)) == GAP


def test_an_older_epoch_is_fenced_and_a_newer_starts_from_zero():
    table = table_of(header(0))
    assert verdict(table, header(2, epoch=0)) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert verdict(table, header(2, epoch=2)) == GAP
    assert verdict(table, header(0, epoch=2)) == NEXT
    table.note(header(0, epoch=2, offset=100), now=1000)
    assert verdict(table, header(0, epoch=2)) == 100


@pytest.mark.parametrize(("count", "due"), [(1, LAST_SEQUENCE), (2, 0), (5, 3)])
def test_sequences_wrap_to_zero(count, due):
    last = header(LAST_SEQUENCE - 1, count, offset=100)
    table = table_of(last)
    assert [verdict(table, each) for each in (header(due), last, header(4))] == [NEXT, 100, GAP]


def test_a_producer_that_is_unknown_or_has_expired_may_start_anywhere():
    table = table_of(header(0))
    assert verdict(table, header(50, producer=8)) == NEXT
    table.expire(seen_before=1000)
    assert verdict(table, header(50)) == GAP
    table.expire(seen_before=1001)
    assert verdict(table, header(50)) == NEXT
