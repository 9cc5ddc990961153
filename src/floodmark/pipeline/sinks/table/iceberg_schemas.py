"""Between Spark's types and Iceberg's. Spark's files lack field ids, so names are mapped."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from pyiceberg import types
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema, assign_fresh_schema_ids, index_name_by_id
from pyiceberg.table.name_mapping import NameMapping, create_mapping_from_schema
from pyiceberg.table.update import AddSchemaUpdate, AssertCurrentSchemaId, SetCurrentSchemaUpdate
from pyiceberg.transforms import IdentityTransform
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DecimalType,
    MapType,
    StructType,
)

from floodmark.errors import FloodmarkError

_NAME_MAPPING = "schema.name-mapping.default"
_FIRST_PARTITION_FIELD = 1000
_SCALARS: dict[str, Any] = {
    "boolean": types.BooleanType(),
    "integer": types.IntegerType(),
    "long": types.LongType(),
    "float": types.FloatType(),
    "double": types.DoubleType(),
    "string": types.StringType(),
    "binary": types.BinaryType(),
    "date": types.DateType(),
    "timestamp": types.TimestamptzType(),
    "timestamp_ntz": types.TimestampType(),
}


def to_spark(schema: Schema) -> StructType:
    def visit(kind: Any) -> Any:
        if isinstance(kind, types.StructType):
            return {
                "type": "struct",
                "fields": [
                    {
                        "name": each.name,
                        "type": visit(each.field_type),
                        "nullable": True,
                        "metadata": {},
                    }
                    for each in kind.fields
                ],
            }
        if isinstance(kind, types.ListType):
            return {"type": "array", "elementType": visit(kind.element_type), "containsNull": True}
        if isinstance(kind, types.MapType) and kind.key_type == _SCALARS["string"]:
            return {
                "type": "map",
                "keyType": "string",
                "valueType": visit(kind.value_type),
                "valueContainsNull": True,
            }
        if isinstance(kind, types.DecimalType):
            return f"decimal({kind.precision},{kind.scale})"
        if (name := next((each for each in _SCALARS if _SCALARS[each] == kind), None)) is None:
            raise FloodmarkError(f"the table has a column of {kind}, which Floodmark cannot write")
        return name

    return StructType.fromJson(visit(schema.as_struct()))


def new_schema(schema: StructType, partition_by: Sequence[str]) -> tuple[Schema, PartitionSpec]:
    made = _numbered(schema)
    ids = {each.name: each.field_id for each in made.fields}
    fields = (
        PartitionField(ids[name], number, IdentityTransform(), name)
        for number, name in enumerate(partition_by, _FIRST_PARTITION_FIELD)
    )
    return made, PartitionSpec(*fields)


def evolve(transaction: Any, old: StructType, new: StructType) -> None:
    if old != new:
        table = transaction.table_metadata
        ids = itertools.count(table.last_column_id + 1)
        fields = _carried_over(table.schema().as_struct(), new, ids).fields
        schema = Schema(
            *fields,
            schema_id=1 + max(each.schema_id for each in table.schemas),
            identifier_field_ids=table.schema().identifier_field_ids,
        )
        _check_names_are_new(schema, table)
        updates = (
            AddSchemaUpdate(schema=schema),
            SetCurrentSchemaUpdate.model_validate({"schema-id": -1}),
        )
        # pyiceberg's own update refuses a change of type, which here comes with new files for all
        # rows.
        transaction._apply(
            updates,
            (AssertCurrentSchemaId.model_validate({"current-schema-id": table.current_schema_id}),),
        )
    table = transaction.table_metadata
    known = table.name_mapping()
    mapping = _with_former_names(
        create_mapping_from_schema(table.schema()).root, known.root if known else []
    )
    if known is None or mapping != known.root:
        transaction.set_properties({_NAME_MAPPING: NameMapping(mapping).model_dump_json()})


def has_renames(current: Schema, schemas: Sequence[Schema]) -> bool:
    names = index_name_by_id(current)
    ids = {name: number for number, name in names.items()}
    pairs = (pair for each in schemas for pair in index_name_by_id(each).items())
    return any(
        names.get(number, name) != name or ids.get(name, number) != number for number, name in pairs
    )


def _check_names_are_new(schema: Schema, table: Any) -> None:
    """Our files know a column by its name alone, so a new one would take an old one's values."""
    former = {name for each in table.schemas for name in index_name_by_id(each).values()}
    for number, name in index_name_by_id(schema).items():
        if number > table.last_column_id and name in former:
            raise FloodmarkError(
                f"the rows have a column {name}, which another writer has renamed or dropped in "
                "the table: rename it back, or have sql rename it or leave it out"
            )


def _numbered(schema: StructType) -> Schema:
    return assign_fresh_schema_ids(Schema(*_carried_over(None, schema, itertools.count(1)).fields))


def _carried_over(old: Any, new: DataType, ids: Iterator[int]) -> Any:
    """Return the new type, with the ids, comments and constraints of what the old one had."""
    if isinstance(new, StructType):
        known = (
            {each.name: each for each in old.fields} if isinstance(old, types.StructType) else {}
        )
        return types.StructType(
            *(
                known[each.name].model_copy(
                    update={
                        "field_type": _carried_over(known[each.name].field_type, each.dataType, ids)
                    }
                )
                if each.name in known
                else types.NestedField(
                    next(ids), each.name, _carried_over(None, each.dataType, ids), required=False
                )
                for each in new
            )
        )
    if isinstance(new, ArrayType):
        if not isinstance(old, types.ListType):
            return types.ListType(next(ids), _carried_over(None, new.elementType, ids), False)
        return types.ListType(
            old.element_id,
            _carried_over(old.element_type, new.elementType, ids),
            old.element_required,
        )
    if isinstance(new, MapType):
        if not isinstance(old, types.MapType):
            return types.MapType(
                next(ids),
                _SCALARS["string"],
                next(ids),
                _carried_over(None, new.valueType, ids),
                False,
            )
        return types.MapType(
            old.key_id,
            old.key_type,
            old.value_id,
            _carried_over(old.value_type, new.valueType, ids),
            old.value_required,
        )
    if isinstance(new, DecimalType):
        return types.DecimalType(new.precision, new.scale)
    if new.typeName() not in _SCALARS:
        raise FloodmarkError(
            f"Iceberg has no type for {new.simpleString().upper()}: cast that column"
        )
    return _SCALARS[new.typeName()]


def _with_former_names(fields: Sequence[Any], known: Sequence[Any]) -> list[Any]:
    """Files from before a rename still have the old name."""
    taken = {name for each in fields for name in each.names}
    earlier = {each.field_id: each for each in known}
    return [
        each.model_copy(
            update={
                "names": [*each.names, *(name for name in old.names if name not in taken)],
                "fields": _with_former_names(each.fields, old.fields),
            }
        )
        if (old := earlier.get(each.field_id)) is not None
        else each
        for each in fields
    ]
