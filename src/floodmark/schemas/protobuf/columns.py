"""The columns of a Protobuf message."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field

from floodmark.schemas import columns
from floodmark.schemas.protobuf.compatibility import is_map
from floodmark.schemas.protobuf.well_known import (
    TIMESTAMP,
    WRAPPERS,
    well_known,
)
from floodmark.schemas.schema import ColumnType

SCALARS = {
    Field.CPPTYPE_INT32: "integer",
    Field.CPPTYPE_INT64: "long",
    Field.CPPTYPE_UINT32: "long",
    Field.CPPTYPE_UINT64: "decimal(20,0)",
    Field.CPPTYPE_DOUBLE: "double",
    Field.CPPTYPE_FLOAT: "float",
    Field.CPPTYPE_BOOL: "boolean",
    Field.CPPTYPE_ENUM: "string",
    Field.CPPTYPE_STRING: "string",
}
_MISREAD_BY_SPARK = (Field.TYPE_FIXED32, Field.TYPE_FIXED64, Field.TYPE_GROUP)
"""It takes the first two for signed."""


class ProtobufColumns:
    def __init__(self, message: Any) -> None:
        self.spark_can_decode = True
        self._count = columns.ColumnCount()
        self.type = self._message(message, ())

    def _message(self, message: Any, around: tuple[Any, ...]) -> ColumnType:
        if message in around or not message.fields:
            # A table cannot hold itself, nor have a struct of nothing, so these are JSON text.
            self.spark_can_decode = False
            return "string"
        return columns.struct(
            {each.name: self._field(each, (*around, message)) for each in message.fields}
        )

    def _field(self, field: Any, around: tuple[Any, ...]) -> ColumnType:
        self._count.add()
        if is_map(field):
            return columns.mapping(self._single(field.message_type.fields_by_name["value"], around))
        single = self._single(field, around)
        return columns.array(single) if field.is_repeated else single

    def _single(self, field: Any, around: tuple[Any, ...]) -> ColumnType:
        self.spark_can_decode &= field.type not in _MISREAD_BY_SPARK
        if (message := field.message_type) is None:
            return "binary" if field.type == Field.TYPE_BYTES else SCALARS[field.cpp_type]
        if message.file.name == WRAPPERS:
            return self._single(message.fields[0], around)
        if known := well_known(field):
            self.spark_can_decode &= message.full_name == TIMESTAMP
            return known.column
        return self._message(message, around)
