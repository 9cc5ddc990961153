"""Every message, at every version, in both directions."""

from random import Random
from uuid import UUID

import pytest
from kafka.protocol import admin, consumer, metadata, producer

from floodmark.protocol import messages
from floodmark.protocol.codec import MALFORMED, decoder, encoder
from floodmark.protocol.messages.fetch import FetchableTopicResponse, FetchResponse, PartitionData
from floodmark.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from floodmark.protocol.schema import Message
from floodmark.protocol.varint import read_signed, read_unsigned, write_signed, write_unsigned
from floodmark.runtime.world import FileRange
from tests.support.generated import APIS, generate, mutated, present_fields

KNOWN_TO_KAFKA_PYTHON = {
    messages.PRODUCE: producer,
    messages.INIT_PRODUCER_ID: producer,
    messages.FETCH: consumer,
    messages.LIST_OFFSETS: consumer,
    messages.OFFSET_FOR_LEADER_EPOCH: consumer,
    messages.METADATA: metadata,
    messages.FIND_COORDINATOR: metadata,
    messages.CREATE_TOPICS: admin,
    messages.DELETE_TOPICS: admin,
}
BIT_SETS = ("cluster_authorized_operations", "topic_authorized_operations")
BOTH_DIRECTIONS = pytest.mark.parametrize("is_request", [True, False], ids=["request", "response"])
EVERY_API = pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)


def samples(api, is_request, count):
    random = Random(api.key)
    for version in range(api.oldest, api.newest + 1):
        for _ in range(count):
            message = generate(api.request if is_request else api.response, version, random)
            yield version, message, encode(api, version, message)


def encode(api, version, message):
    return b"".join(encoder(api, version, isinstance(message, api.request))(message, bytearray()))


def decode(api, version, data, is_request=True):
    return decoder(api, version, is_request)(memoryview(data), 0)


def plain(value):
    """Leave out the differences between lists and tuples, and between bytes and views."""
    if isinstance(value, Message):
        return {name: plain(getattr(value, name)) for name in value.__struct_fields__}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return bytes(value) if isinstance(value, memoryview) else value


def assert_same_fields(ours, theirs, version):
    if isinstance(ours, Message):
        for field in present_fields(type(ours), version):
            own = getattr(ours, field.name)
            if field.name in BIT_SETS:
                # kafka-python has these as sets under another name, and the default as None.
                bits = theirs.authorized_operations
                assert own % 2**32 == sum(1 << bit for bit in ({31} if bits is None else bits))
            elif field.wire.tag is None or plain(own) != plain(field.default):
                assert_same_fields(own, getattr(theirs, field.name), version)
    elif isinstance(ours, list):
        for own, other in zip(ours, theirs, strict=True):
            assert_same_fields(own, other, version)
    else:
        assert ours == (theirs.bytes if isinstance(theirs, UUID) else theirs)


@EVERY_API
@BOTH_DIRECTIONS
def test_a_message_survives_a_round_trip(api, is_request):
    for version, message, data in samples(api, is_request, 20):
        assert plain(decode(api, version, data, is_request)) == plain(message)


@pytest.mark.parametrize("api", KNOWN_TO_KAFKA_PYTHON, ids=lambda api: api.name)
@BOTH_DIRECTIONS
def test_kafka_python_reads_and_writes_the_same_fields(api, is_request):
    oracle = getattr(
        KNOWN_TO_KAFKA_PYTHON[api], (api.request if is_request else api.response).__name__
    )
    assert oracle.max_version >= api.newest
    for version, message, data in samples(api, is_request, 10):
        theirs = oracle.decode(data, version=version)
        assert_same_fields(message, theirs, version)
        rebuilt = oracle(**{name: getattr(theirs, name) for name in theirs.to_dict(json=False)})
        assert plain(decode(api, version, rebuilt.encode(version), is_request)) == plain(message)


@EVERY_API
@BOTH_DIRECTIONS
def test_every_truncation_is_malformed(api, is_request):
    for version, _, data in samples(api, is_request, 2):
        for size in range(len(data)):
            with pytest.raises(MALFORMED):
                decode(api, version, data[:size], is_request)


@EVERY_API
@BOTH_DIRECTIONS
def test_mutated_input_gives_a_message_or_is_malformed(api, is_request):
    random, outcomes = Random(0), set()
    for version, _, data in samples(api, is_request, 10):
        for _ in range(30):
            try:
                outcomes.add(type(decode(api, version, mutated(data, random), is_request)))
            except MALFORMED:
                outcomes.add(MALFORMED)
    assert outcomes == {api.request if is_request else api.response, MALFORMED}


@pytest.mark.parametrize(
    ("version", "data"),
    [
        (1, b"\x7f\xff\xff\xff"),
        (1, b"\xff\xff\xff\xfe"),
        (0, b"\xff\xff\xff\xff"),
        (1, b"\x00\x00\x00\x01\x7f\xff"),
        (9, b"\xff\xff\xff\xff\x0f"),
        (9, b"\x02\xff\xff\xff\xff\x0f"),
    ],
)
def test_an_impossible_length_is_refused_before_anything_is_read(version, data):
    with pytest.raises(ValueError, match="impossible"):
        decode(messages.METADATA, version, data + bytes(100))


def test_unknown_tagged_fields_are_skipped():
    request = MetadataRequest(topics=[MetadataRequestTopic(name="orders")])
    data = encode(messages.METADATA, 12, request)[:-1] + b"\x02\x05\x03abc\x90\x01\x00"
    assert plain(decode(messages.METADATA, 12, data)) == plain(request)


def test_a_tagged_field_may_not_read_beyond_its_size():
    # Otherwise each of a request's many tags could have the whole request decoded again.
    untagged = encode(messages.FETCH, 12, messages.FETCH.request())[:-1]
    assert decode(messages.FETCH, 12, untagged + b"\x01\x00\x04\x04abc").cluster_id == "abc"
    with pytest.raises(MALFORMED):
        decode(messages.FETCH, 12, untagged + b"\x01\x00\x01\x04abc")


def test_records_are_decoded_as_a_view_and_encoded_as_a_file_range(host):
    def reply(records):
        partitions = [PartitionData(records=records), PartitionData()]
        return FetchResponse(responses=[FetchableTopicResponse(partitions=partitions)])

    file = host.disk.open("/data/segment")
    file.write(0, b"..records..")
    in_file = FileRange(file, 2, 7)
    before, middle, after = encoder(messages.FETCH, 17, False)(reply(in_file), bytearray())
    data = encode(messages.FETCH, 17, reply(b"records"))
    assert middle is in_file
    assert before + b"records" + after == data
    assert decode(messages.FETCH, 17, data, False).responses[0].partitions[0].records.obj is data


@pytest.mark.parametrize(
    ("number", "data"),
    [
        (0, b"\x00"),
        (-1, b"\x01"),
        (63, b"\x7e"),
        (64, b"\x80\x01"),
        (2**63 - 1, b"\xfe" + b"\xff" * 8 + b"\x01"),
        (-(2**63), b"\xff" * 9 + b"\x01"),
    ],
)
def test_signed_numbers_are_in_zigzag_form(number, data):
    out = bytearray()
    write_signed(out, number)
    assert (out, read_signed(data, 0)) == (data, (number, len(data)))


def test_an_unsigned_number_has_five_bytes_at_most():
    out = bytearray()
    write_unsigned(out, 2**32 - 1)
    assert read_unsigned(out, 0) == (2**32 - 1, 5)
    with pytest.raises(ValueError, match="longer"):
        read_unsigned(b"\x80" * 5 + b"\x00", 0)
