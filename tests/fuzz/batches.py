"""A spoilt batch is refused, or else every reader can read all of it."""

from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch

from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import (
    HEADER_BYTES,
    Header,
    is_intact,
    locate_records,
    read_header,
    read_records,
    record_bytes,
    with_records,
)
from floodmark.protocol.compression import Codec, Decompressor
from floodmark.protocol.errors import ApiError
from floodmark.protocol.validation import check_content, check_framing
from floodmark.protocol.varint import read_signed
from tests.support.batches import altered, client_batch
from tests.support.generated import mutated

NOW = 1_800_000_000_000
CONFIGS = [
    TopicConfig(),
    TopicConfig(cleanup_policy=("compact",)),
    TopicConfig(message_timestamp_type="LogAppendTime"),
    TopicConfig(compression_type="lz4"),
]
DECOMPRESSOR = Decompressor()


def sound(random):
    def cell():
        return random.choice([None, b"", random.randbytes(random.choice([1, 9, 70])), b"a" * 300])

    records = [
        (NOW - random.randrange(10**6), cell(), cell(), [("h", cell())] * random.randrange(3))
        for _ in range(random.randint(1, 5))
    ]
    return client_batch(records)


def spoilt(random):
    batch, way = sound(random), random.randrange(5)
    records = mutated(batch[HEADER_BYTES:], random) if way < 2 else batch[HEADER_BYTES:]
    batch = with_records(read_header(batch), records, random.choice([Codec.NONE, *Codec]))
    if way == 2:
        return altered(batch, mutated(batch[HEADER_BYTES:], random))
    if way == 3:
        name = random.choice([each for each in Header.__struct_fields__ if each != "checksum"])
        wide = [2**63 - 1, -(2**63)] if name.endswith("timestamp") else []
        return altered(batch, **{name: random.choice([-1, 0, 1, 5, 16, 32, 127, *wide])})
    return memoryview(bytearray(mutated(batch, random))) if way == 4 else batch


def check(batch, config=CONFIGS[0]):
    try:
        stored = check_content(check_framing(batch), batch, config, NOW, DECOMPRESSOR)
    except ApiError as api_error:
        return api_error.code.name
    header = read_header(stored)
    records = list(read_records(header, stored))
    assert is_intact(header, stored) and [each.offset for each in records] == list(
        range(header.count)
    )
    assert max(each.timestamp for each in records) == header.max_timestamp
    located = locate_records(header, record_bytes(header, stored, DECOMPRESSOR))
    # kafka-python takes a record's unused byte of attributes for a number that may go on.
    if not header.attributes & 7 and all(
        each[read_signed(each, 0)[1]] < 128 for _, each in located
    ):
        try:
            theirs = [(each.key, each.value) for each in DefaultRecordBatch(bytes(stored))]
        except CorruptRecordError as error:
            # Kafka too stores a header's name that is not UTF-8.
            assert "UnicodeDecodeError" in str(error)
            return "accepted"
        assert theirs == [(each.key, each.value) for each in records]
    return "accepted"


def trial(random):
    return check(spoilt(random), random.choice(CONFIGS))
