"""Avro and Protobuf by Spark's own functions, for the schemas that those read rightly."""

from dataclasses import replace

from pyspark.sql import Column, SparkSession, functions
from pyspark.sql.avro.functions import from_avro
from pyspark.sql.protobuf.functions import from_protobuf

from floodmark.pipeline.spark.modules import has_module
from floodmark.protocol.varint import write_signed
from floodmark.schemas.avro.codec import AvroCodec
from floodmark.schemas.avro.types import Field, Type, write_type
from floodmark.schemas.columns import SOLE_COLUMN
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import Codec, SchemaType

# Spark ignores bytes after a value's end, and gives nulls for a bad one. So a last field is added
# to the schema and to the bytes, and it comes out right only if all before it was read as written.
_END, _END_MARK = "_floodmark_end", 0x0DF1_00D3_A2B7_C4E9
_END_BYTES = bytearray()
write_signed(_END_BYTES, _END_MARK)
_AVRO = {
    "mode": "PERMISSIVE",
    "datetimeRebaseMode": "CORRECTED",
    "enableStableIdentifiersForUnionType": "true",
}
_PROTOBUF = {
    "mode": "PERMISSIVE",
    "emit.default.values": "true",
    "upcast.unsigned.ints": "true",
    "unwrap.primitive.wrapper.types": "true",
}


def can_decode(spark: SparkSession, codec: Codec) -> bool:
    return codec.spark_can_decode and has_module(spark, codec.type.lower())


def decoded(codec: Codec, payload: Column) -> Column:
    """Return a struct that begins with the codec's columns. `is_good` says whether it counts."""
    if isinstance(codec, AvroCodec):
        reader = {"avroSchema": _with_end(codec.reader)}
        marked = functions.concat(payload, functions.lit(bytes(_END_BYTES)))
        return from_avro(marked, _with_end(codec.writer), _AVRO | reader)
    from floodmark.schemas.protobuf.codec import ProtobufCodec

    assert isinstance(codec, ProtobufCodec)
    return from_protobuf(
        payload, codec.descriptor.full_name, None, _PROTOBUF, codec.descriptor_set()
    )


def is_good(codec: Codec, row: Column) -> Column:
    return row[_END].eqNullSafe(_END_MARK) if codec.type is SchemaType.AVRO else row.isNotNull()


def _with_end(avro: Type) -> str:
    if not avro.fields:
        avro = Type("record", "_floodmark.Value", fields=[Field(SOLE_COLUMN, avro, {})])
    return dump(
        write_type(replace(avro, fields=[*avro.fields, Field(_END, Type("long"), {})]), set())
    )
