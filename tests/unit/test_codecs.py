"""Values that a codec could get wrong in silence."""

import json

import pytest

from floodmark.errors import UsageError
from floodmark.schemas.columns import type_of_values
from floodmark.schemas.json_text import dump, load_value
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import BadValue, InvalidSchema, SchemaType, Source
from tests.support.registry import proto, record

DATE = {"type": "int", "logicalType": "date"}
MILLIS, NANOS = (
    {"type": "long", "logicalType": f"timestamp-{each}"} for each in ("millis", "nanos")
)
ENUM = {"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]}


def avro(schema):
    return parse(Source(SchemaType.AVRO, json.dumps(schema)))


def protobuf(body):
    return parse(Source(SchemaType.PROTOBUF, proto(body)))


@pytest.mark.parametrize(
    ("union", "text"),
    [
        ([DATE, MILLIS], '"2026-05-01"'),
        (["int", MILLIS], "7"),
        (["float", "double"], "123456789.123"),
        (["double", "long"], "9007199254740993"),
    ],
)
def test_a_unions_value_comes_back_the_same(union, text):
    codec = avro(union).codec()
    assert dump(codec.decode(codec.encode(load_value(text)))) == text


def test_text_stays_text_though_it_looks_like_base64():
    assert avro(["bytes", "string"]).codec().encode("John") == b"\x02\x08John"


def test_branches_with_one_short_name_get_a_column_each():
    codec = avro([record("a.Part", n="int"), record("b.Part", n="string")]).codec()
    assert codec.row(b"\0\x0e") == {"value": {"member_a_Part": {"n": 7}}}


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        (["null", "string"], b"\x03"),
        (ENUM, b"\x01"),
        ("int", b"\x80\x80\x80\x80\x80\x40"),
        ({"type": "array", "items": "null"}, b"\x80\x80\x80\x80\x80\x40\0"),
    ],
)
def test_avro_bytes_that_no_writer_makes_are_bad(schema, payload):
    with pytest.raises(BadValue, match=r"out of range|more values"):
        avro(schema).codec().decode(payload)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (avro(record(x="float")), "1e40"),
        (avro(record(x="double")), "1e400"),
        (avro(record(x=MILLIS)), "99999999999999999999"),
        (avro(record(x=NANOS)), '"2026-01-01T00:00:00.123456789Z"'),
        (protobuf("message M { float x = 1; }"), "1e40"),
        (protobuf("message M { map<bool, int32> x = 1; }"), '{"True": 1}'),
    ],
)
def test_a_value_that_would_change_is_refused(schema, text):
    with pytest.raises(BadValue, match="field x does not fit"):
        schema.codec().encode({"x": load_value(text)})


@pytest.mark.parametrize("field", [(ENUM, "LOST"), ("int", 2**40), ("bytes", "€"), ("double", "x")])
def test_a_default_that_no_reader_could_use_is_refused(field):
    with pytest.raises(InvalidSchema, match="default of field x"):
        avro(record(x=field)).check_new()


def test_a_protobuf_zero_keeps_the_meaning_that_its_writer_gave_it():
    plain, optional = (
        protobuf(f"message M {{ {each} int32 n = 1; }}") for each in ("", "optional")
    )
    assert plain.codec((0,), optional).row(b"") == {"n": 0}
    assert optional.codec((0,), plain).row(b"") == {"n": None}


def test_a_missing_required_field_is_bad():
    schema = parse(Source(SchemaType.PROTOBUF, "message M { required int32 id = 1; }"))
    with pytest.raises(BadValue, match="field id is required"):
        schema.codec().row(b"")


def test_a_message_named_like_a_maps_entry_is_printed_as_a_message():
    text = """syntax = "proto3"; message TagsEntry { int32 a = 1; }
        message M { map<string, int32> tags = 1; .TagsEntry one = 2; }"""
    assert ".TagsEntry one = 2" in parse(Source(SchemaType.PROTOBUF, text)).canonical()


def test_a_protobuf_error_names_its_line():
    with pytest.raises(InvalidSchema, match=r'^line 2: "Missing" is not defined'):
        parse(Source(SchemaType.PROTOBUF, "message M {\noptional Missing a = 1; }"))


def test_a_json_schema_keeps_its_numbers():
    text = '{"type":"number","maximum":99999999999999999.99}'
    assert parse(Source(SchemaType.JSON, text)).canonical() == text


@pytest.mark.parametrize("values", [[None], [1, "x"], [[]]])
def test_no_type_is_guessed(values):
    with pytest.raises(UsageError, match=r"field x has .* give --schema"):
        type_of_values([{"x": each} for each in values])
