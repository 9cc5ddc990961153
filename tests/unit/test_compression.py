"""The four codecs, with damaged streams and bombs."""

import gzip
import tracemalloc
from random import Random

import cramjam
import pytest

from floodmark.config.topic import TopicConfig
from floodmark.protocol import compression
from floodmark.protocol.batch import HEADER_BYTES, read_header, read_records
from floodmark.protocol.compression import Codec, Decompressor
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.validation import check_content
from floodmark.protocol.varint import write_unsigned
from tests.support.batches import altered, timed_batch
from tests.support.generated import mutated

TEXT = b"".join(b"flight %d was late\n" % number for number in range(60))
XERIAL_BLOCK = 32 * 1024


def xerial(data):
    out = b"\x82SNAPPY\x00" + (1).to_bytes(4) * 2
    for start in range(0, len(data), XERIAL_BLOCK):
        block = bytes(cramjam.snappy.compress_raw(data[start : start + XERIAL_BLOCK]))
        out += len(block).to_bytes(4) + block
    return out


FORMS = {
    "gzip": (Codec.GZIP, lambda data: gzip.compress(data, mtime=0)),
    "snappy": (Codec.SNAPPY, cramjam.snappy.compress_raw),
    "xerial": (Codec.SNAPPY, xerial),
    "lz4": (Codec.LZ4, cramjam.lz4.compress),
    "zstd": (Codec.ZSTD, cramjam.zstd.compress),
}
EVERY_FORM = pytest.mark.parametrize(("codec", "compress"), FORMS.values(), ids=FORMS)


def outcome(codec, data, decompressor=None):
    try:
        return bytes((decompressor or Decompressor()).decompress(codec, memoryview(bytes(data))))
    except ApiError as api_error:
        return api_error.code


@EVERY_FORM
def test_one_decompressor_serves_data_of_any_size(codec, compress):
    decompressor = Decompressor()
    for size in (1, 65_536, 65_537, 5_000_000, 100):
        data = (TEXT * (size // len(TEXT) + 1))[:size]
        assert outcome(codec, compress(data), decompressor) == data


@EVERY_FORM
def test_a_compressed_batch_is_checked_inside_and_stored_as_it_came(codec, compress):
    plain = timed_batch(1, 2, value=TEXT)
    batch = altered(plain, compress(bytes(plain[HEADER_BYTES:])), attributes=codec)
    sent, header = bytes(batch), read_header(batch)
    check_content(header, batch, TopicConfig(), 0, Decompressor())
    assert batch == sent
    assert [record.value for record in read_records(header, batch)] == [TEXT, TEXT]

    miscounted = altered(batch, count=3, last_offset_delta=2)
    with pytest.raises(ApiError, match="Record 2"):
        check_content(read_header(miscounted), miscounted, TopicConfig(), 0, Decompressor())


@EVERY_FORM
def test_a_stream_that_is_cut_short_never_passes_for_the_whole(codec, compress):
    data = bytes(compress(TEXT))
    outcomes = {size: outcome(codec, data[:size]) for size in range(len(data))}
    assert [size for size in outcomes if outcomes[size] == TEXT] == []
    assert ErrorCode.MESSAGE_TOO_LARGE not in outcomes.values()


@EVERY_FORM
def test_a_mutated_stream_gives_bytes_or_an_invalid_record(codec, compress):
    random, data, decompressor = Random(0), bytes(compress(TEXT)), Decompressor()
    outcomes = [outcome(codec, mutated(data, random), decompressor) for _ in range(2000)]
    assert {each for each in outcomes if not isinstance(each, bytes)} == {ErrorCode.INVALID_RECORD}


@EVERY_FORM
def test_a_bomb_is_refused_at_the_limit(monkeypatch, codec, compress):
    monkeypatch.setattr(compression, "MAX_DECOMPRESSED_BYTES", 2**20)
    assert outcome(codec, compress(bytes(2**20))) == bytes(2**20)
    assert outcome(codec, compress(bytes(2**20 + 1))) == ErrorCode.MESSAGE_TOO_LARGE


def test_a_snappy_block_gets_no_memory_for_a_size_that_it_only_claims():
    claim = bytearray()
    write_unsigned(claim, 200_000_000)
    tracemalloc.start()
    try:
        assert outcome(Codec.SNAPPY, claim + b"\x00x") == ErrorCode.INVALID_RECORD
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_xerial_block_may_not_claim_more_bytes_than_follow():
    data = bytearray(xerial(TEXT))
    data[16] += 1
    assert outcome(Codec.SNAPPY, data) == ErrorCode.INVALID_RECORD
